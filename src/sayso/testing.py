"""Test a policy with your own guarded tools, on a throwaway store, with a fake clock and scripted approvals.

with Trial(guard, now="2026-03-02T09:00Z") as trial:
    trial.will_approve(by="dana")
    refund("A1", 80)
    trial.clock.advance("1d")
"""

from __future__ import annotations

import math
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Self

from sayso._api.guard import Guard
from sayso._api.run import names
from sayso._api.store import Store
from sayso._gateway import Request
from sayso._model.errors import InputError, NotAllowed
from sayso._model.text import name_of, warn
from sayso._model.times import duration, instant, moment

__all__ = ["Clock", "Trial"]


class Clock:
    """A time that moves only when it is told to, or when a call waits for a rate or a retry."""

    def __init__(self, now: datetime | str | None = None) -> None:
        self._lock = threading.Lock()
        self.set(moment(time.time()) if now is None else now)

    @property
    def now(self) -> datetime:
        """The time that it shows."""
        return moment(self._seconds())

    def set(self, now: datetime | str) -> None:
        """Go to a datetime or an ISO 8601 time, also an earlier one. One without an offset is local."""
        # Whole microseconds, so that many small steps add up exactly.
        self._microseconds = round(instant(now, "now") * 1e6)

    def advance(self, length: float | timedelta | str) -> None:
        """Go forward by seconds, a timedelta, or a length such as "90s", "12h" or "1d"."""
        if isinstance(length, timedelta):
            length = length.total_seconds()
        seconds = duration(length) if isinstance(length, str) else length
        if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
            raise InputError(f"a clock advances by 0 or more seconds, not {length!r}; `set` can turn it back")
        with self._lock:
            self._microseconds += round(seconds * 1e6)

    def _seconds(self) -> float:
        return self._microseconds / 1e6


class Trial:
    """Inside its `with` block, `guard` has an empty store, `clock` for its time, and a scripted approver.

    The tools themselves do run. Each request for approval takes the next scripted answer; with none
    left it stays pending, and the call raises ApprovalRequired. An answer that nobody asked for
    raises AssertionError at the end of the block.

    asked  The requests that were put to the approver, in order.
    store  The throwaway store, which is also `guard.store` inside the block.
    """

    store: Store
    clock: Clock
    asked: list[Request]

    def __init__(self, guard: Guard, *, now: datetime | str | None = None) -> None:
        if not isinstance(guard, Guard):
            raise InputError(f"Trial takes a Guard; write Trial(Guard({guard!r}))")
        self.clock = Clock(now)
        self.asked = []
        self._guard = guard
        self._script: deque[Callable[[str], object]] = deque()
        self._undo = ExitStack()

    def will_approve(self, *, by: str | None = None, roles: Iterable[str] = ()) -> None:
        """Approve the next request as `by`. If the policy doesn't let them, it stays pending."""
        name, own_roles = _person(by, roles)
        self._script.append(lambda id: self.store.approve(id, by=name, roles=own_roles))

    def will_reject(self, reason: str = "", *, by: str | None = None, roles: Iterable[str] = ()) -> None:
        """Reject the next request as `by`. The call raises Denied, with `reason`."""
        name, own_roles = _person(by, roles)
        self._script.append(lambda id: self.store.reject(id, reason, by=name, roles=own_roles))

    def _answer(self, request: Request) -> None:
        self.asked.append(request)
        try:
            answer = self._script.popleft()
        except IndexError:
            return
        try:
            answer(request.id)
        except NotAllowed as error:
            warn(f"the scripted answer was not taken: {error}")

    def __enter__(self) -> Self:
        guard, gateway, undo = self._guard, self._guard._gateway, self._undo
        folder = undo.enter_context(tempfile.TemporaryDirectory(prefix="sayso-trial-"))
        self.store = undo.enter_context(Store(os.path.join(folder, "store.db")))
        database = self.store._database
        database.throwaway = True
        database.clock, database.advance = self.clock._seconds, self.clock.advance
        undo.callback(setattr, guard, "store", guard.store)
        undo.callback(setattr, gateway, "settings", gateway.settings)
        guard.store = self.store
        gateway.settings = replace(gateway.settings, database=database, approver=self._answer, wait=0)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._undo.close()
        if self._script and error is None:
            raise AssertionError(
                f"{len(self._script)} of the scripted answers went unused: fewer calls asked than expected"
            )


def _person(by: str | None, roles: Iterable[str]) -> tuple[str | None, tuple[str, ...]]:
    return None if by is None else name_of(by, "by"), names(roles, "roles")
