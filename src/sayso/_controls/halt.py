"""Halts.

The store's halts are read in the admission transaction, so an allowed call pays for no extra read. A call
that waits or streams also looks for them every `INTERVAL`.
"""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from sayso._call.state import CallState, Next
from sayso._call.store_failure import go_on_if_observing
from sayso._controls import deadline
from sayso._model.errors import Halted, Refused, StoreError
from sayso._store import halts
from sayso._store.database import Transaction

#: In seconds.
INTERVAL = 0.25


async def watch(state: CallState, next: Next) -> Any:
    """The stage that asks the user's `halt_when`, and stops a stream between two items."""
    await _ask_predicate(state)
    if state.tool.streams:
        _look_around_items(state)
    try:
        return await next(state)
    except Refused as refusal:
        # If a halt covers the call too, report that: it tells the agent to stop, while other refusals
        # invite another try.
        if not state.phase.is_recorded and not isinstance(refusal, Halted):
            with suppress(StoreError):
                await state.io.run(state.database.read, lambda tx: check(state, tx))
        raise


def check(state: CallState, tx: Transaction) -> None:
    """An admission step. It raises Halted if a halt in the store covers the call."""
    for found in halts.near(tx, state.call.scope):
        if found.scope != "tool" or state.policy.matches(found.name or "", state.call):
            what = "Everything" if found.scope == "all" else f"The {found.scope} {found.name}"
            why = f": {found.reason}" if found.reason else ""
            raise Halted(f"{what} is halted by {found.by}{why}. Stop here; only a person can resume it.")


async def look(state: CallState) -> None:
    """Raise Halted if a halt now covers a call that is waiting or streaming."""
    deadline.check(state)
    await _ask_predicate(state)
    try:
        with go_on_if_observing(state.policy):
            await state.io.run(state.database.read, lambda tx: check(state, tx))
    except StoreError as error:
        raise Halted(f"Stopped, because halts can't be read: {error}") from error


async def sleep(state: CallState, seconds: float) -> None:
    """Sleep, unless a halt comes first. On a test's fake clock, a finite sleep takes no time."""
    if state.database.advance is not None and seconds < float("inf"):
        state.database.advance(max(seconds, 0))
        await look(state)
        return
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        await state.io.sleep(min(left, INTERVAL))
        await look(state)


class Poller:
    """Lets a busy loop look for halts no more often than every `INTERVAL`."""

    def __init__(self, state: CallState) -> None:
        self._state = state
        self._due = time.monotonic() + INTERVAL

    async def look_if_due(self) -> None:
        if time.monotonic() >= self._due:
            await look(self._state)
            self._due = time.monotonic() + INTERVAL


async def _ask_predicate(state: CallState) -> None:
    halt_when = state.options.halt_when or state.settings.halt_when
    if not halt_when:
        return
    try:
        answer = await state.io.call(halt_when, state.call)
    except Exception as error:
        raise Halted(f"Stopped, because halt_when raised {type(error).__name__}: {error}") from error
    if answer:
        raise Halted(f"Halted: {answer}" if isinstance(answer, str) else "Halted by the program. Stop here.")


def _look_around_items(state: CallState) -> None:
    """`_run/async_stream.py` also looks while an async producer is silent."""
    deliver, poller = state.emit, Poller(state)

    async def emit(item: Any) -> Any:
        await poller.look_if_due()
        sent = await deliver(item)
        await poller.look_if_due()
        return sent

    state.emit = emit
