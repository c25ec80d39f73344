"""Replay, retry and time-outs, as the pipeline sees them. Their code is imported only when it is used."""

from __future__ import annotations

from sayso._store import reentry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next, Stage, Step
    from sayso._store.database import Transaction


async def keep_run(flight: Flight, next: Next) -> Any:
    """Outside even the settlement: a replayable run stays held until its last call's end is recorded."""
    try:
        return await next(flight)
    finally:
        if flight.step is not None and flight.step.journal.give_back(flight.step):
            release = flight.step.journal.release
            if not reentry.put_off(release):
                await flight.io.run(release)


async def replay(flight: Flight, next: Next) -> Any:
    journal = flight.run.journal
    if journal is None:
        return await next(flight)
    from sayso._controls.replay.serving import serve_or_run

    return await serve_or_run(flight, next, journal)


def check_holder(flight: Flight, tx: Transaction) -> None:
    """An admit step, for each attempt."""
    if flight.step is not None:
        flight.step.check_holder(tx)


def start_step(flight: Flight, tx: Transaction) -> None:
    """An admit step."""
    if flight.step is not None:
        flight.step.start(flight, tx)


def end_step(flight: Flight, tx: Transaction) -> None:
    """A settle step, before the end is recorded."""
    if flight.step is not None:
        flight.step.end(flight, tx)


def retry(readmission: tuple[Step, ...]) -> Stage:
    """The stage, given the steps of the transaction that admits each further attempt."""

    async def stage(flight: Flight, next: Next) -> Any:
        tool = flight.tool
        if tool.timeout is not None:
            from sayso._controls.timeouts import timed

            tool.invoke = timed(flight, tool.timeout)
        if tool.retry is None:
            return await next(flight)
        from sayso._controls.retry import attempts

        return await attempts(flight, next, tool.retry, readmission)

    return stage
