"""Halts. The store's are checked in the admit transaction, so an allowed call pays for no read of its own."""

from __future__ import annotations

import time

from sayso._model.errors import Halted, Refused, StoreError
from sayso._store import halts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next
    from sayso._store.database import Transaction

#: How often a stream or a wait looks for a halt, in seconds.
PULSE = 0.25


async def halt(flight: Flight, next: Next) -> Any:
    if flight.settings.halt_when:
        await _ask_predicate(flight)
    try:
        return await (_watch_stream(flight, next) if flight.tool.streams else next(flight))
    except Refused as refusal:
        # A halt is the refusal to report: it tells the agent to stop, where a denial invites another try.
        if not flight.admitted and not isinstance(refusal, Halted):
            try:
                await flight.io.run(flight.database.read, lambda tx: check(flight, tx))
            except StoreError:
                pass
        raise


def check(flight: Flight, tx: Transaction) -> None:
    """An admit step."""
    for found in halts.near(tx, flight.call.scope):
        if found.scope != "tool" or flight.policy.matches(found.name or "", flight.call):
            what = "Everything" if found.scope == "all" else f"The {found.scope} {found.name}"
            why = f": {found.reason}" if found.reason else ""
            raise Halted(f"{what} is halted by {found.by}{why}. Stop here; only a person can resume it.")


async def look(flight: Flight) -> None:
    """Raise Halted if a halt now covers a call that is waiting or streaming."""
    if flight.settings.halt_when:
        await _ask_predicate(flight)
    try:
        await flight.io.run(flight.database.read, lambda tx: check(flight, tx))
    except StoreError as error:
        if not flight.policy.observe:
            raise Halted(f"Stopped, because halts can't be read: {error}") from error


async def sleep(flight: Flight, seconds: float) -> None:
    """A wait that a halt ends. On a fake clock, one that has an end takes no time."""
    if flight.database.advance is not None and seconds < float("inf"):
        flight.database.advance(max(seconds, 0))
        await look(flight)
        return
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        await flight.io.sleep(min(left, PULSE))
        await look(flight)


async def _ask_predicate(flight: Flight) -> None:
    assert flight.settings.halt_when is not None
    try:
        answer = await flight.io.call(flight.settings.halt_when, flight.call)
    except Exception as error:
        raise Halted(f"Stopped, because halt_when raised {type(error).__name__}: {error}") from error
    if answer:
        raise Halted(f"Halted: {answer}" if isinstance(answer, str) else "Halted by the program. Stop here.")


async def _watch_stream(flight: Flight, next: Next) -> Any:
    """Look for a halt around each item. `_guard/tools.py` also looks while a producer is silent."""
    deliver, due = flight.emit, time.monotonic() + PULSE

    async def pulse() -> None:
        nonlocal due
        if time.monotonic() >= due:
            await look(flight)
            due = time.monotonic() + PULSE

    async def emit(item: Any) -> Any:
        await pulse()
        sent = await deliver(item)
        await pulse()
        return sent

    flight.emit = emit
    return await next(flight)
