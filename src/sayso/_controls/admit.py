"""The last stages before the tool: the approval, and the one transaction that lets a call go."""

from __future__ import annotations

import time

from sayso._call.state import Rejudge
from sayso._model.errors import StoreError
from sayso._model.text import warn
from sayso._store import corrections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next
    from sayso._store.database import Transaction


async def approve(flight: Flight, next: Next) -> Any:
    if flight.decision is not None and flight.decision.effect == "ask" and not _approved_before(flight):
        from sayso._controls.approval import obtain

        await obtain(flight, flight.decision)
    else:
        flight.request = None
    return await next(flight)


def _approved_before(flight: Flight) -> bool:
    """A limit that asks is about this attempt's own usage, which no earlier answer covers."""
    return flight.repeated and "over" not in flight.carried


def use_approval(flight: Flight, tx: Transaction) -> None:
    """An admit step. Whoever loses the race for an approval starts over, and so asks anew."""
    if flight.request is not None and flight.approver is not None:
        from sayso._store import requests

        if not requests.use(tx, flight.request):
            raise Rejudge


async def admit(flight: Flight, next: Next) -> Any:
    try:
        await flight.io.run(_commit, flight)
    except StoreError as error:
        if not flight.policy.observe:
            raise
        warn(f"{flight.call.tool} runs unrecorded, since the policy only observes: {error}")
    flight.ran = True
    flight.tell("started")
    flight.announce()
    return await next(flight)


def _commit(flight: Flight) -> None:
    flight.database.write(_steps, flight, durable=flight.durable)
    # Set here, in the thread that committed, so that a caller cancelled meanwhile still settles.
    flight.admitted, flight.started = True, time.monotonic()
    flight.settings.recorded_policy = flight.policy.digest


def _steps(tx: Transaction, flight: Flight) -> None:
    corrections.expect_holding(tx, flight.call.scope.agent)
    tx.expect_append()
    for step in flight.admission:
        step(flight, tx)


async def stop_short(flight: Flight, next: Next) -> Any:
    """In place of `admit`, to learn only whether a person must be asked. A limit may be what asks."""
    if flight.plan is not None and not flight.policy.observe:
        await flight.io.run(rehearse, flight)


class _Rehearsed(BaseException):
    pass


def rehearse(flight: Flight) -> None:
    """Raise what admission would, and change nothing: nobody is asked about a call that can't run."""

    def attempt(tx: Transaction) -> None:
        _steps(tx, flight)
        raise _Rehearsed

    notes, carried = dict(flight.notes), dict(flight.carried)
    try:
        flight.database.write(attempt)
    except _Rehearsed:
        flight.notes, flight.carried = notes, carried
