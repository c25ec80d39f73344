"""Letting store work in a thread give up when the async caller that it serves is cancelled.

Work gives up only where the store could have failed anyway: at a wait for a lock or a server, or just
before a commit. It raises StoreError there, so no caller has a new outcome to handle.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from sayso._model.errors import StoreError

T = TypeVar("T")

#: The longest that a dialect blocks without calling `keep_waiting`, in seconds.
INTERVAL = 0.05
CANCELLED = "the call was cancelled while it waited for the store"


class Cancellation:
    """What one piece of work in a thread and its caller know of each other."""

    #: Set by the caller, to make the work give up.
    requested = False
    #: Set by the work, when it begins and when it has had to wait for the store.
    has_started = has_waited = False

    def is_requested(self) -> bool:
        return self.requested

    def note_wait(self) -> None:
        self.has_waited = True

    def run(self, work: Callable[[], T]) -> T:
        self.has_started = True
        token = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(token)


_current: ContextVar[Cancellation | None] = ContextVar("sayso_cancellation", default=None)


def is_requested() -> bool:
    current = _current.get()
    return current is not None and current.is_requested()


def check() -> None:
    """Raise StoreError if this thread's work should give up."""
    if is_requested():
        raise StoreError(CANCELLED)


def note_wait() -> None:
    if (current := _current.get()) is not None:
        current.note_wait()


def keep_waiting() -> None:
    """Note that the store keeps this thread's work waiting, and raise StoreError if it should give up."""
    note_wait()
    check()
