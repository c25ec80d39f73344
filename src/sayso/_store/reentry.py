"""Deferring store work that arises while its own thread is inside a transaction.

The garbage collector can close an abandoned stream at any moment, even during a transaction. Recording
the stream's end right then would deadlock on locks that the same thread has taken, so that work is put
off until the transaction is over.
"""

from __future__ import annotations

from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeVar

T = TypeVar("T")

#: The work that has been put off, for each thread that is now using a store.
_inside: dict[int, list[Callable[[], object]]] = {}


def without_reentry(action: Callable[..., T], *args: Any) -> T:
    """Run `action`, and then any work that `put_off` deferred while it ran.

    A dialect wraps everything that takes its locks in this, so that a finalizer can't deadlock on them.
    """
    thread = get_ident()
    if thread in _inside:
        return action(*args)
    later = _inside[thread] = []
    try:
        return action(*args)
    finally:
        del _inside[thread]
        for work in later:
            work()


def put_off(work: Callable[[], object]) -> bool:
    """Defer `work` if this thread is using a store. Otherwise return False, and the caller runs it.

    `work` must not raise.
    """
    later = _inside.get(get_ident())
    if later is not None:
        later.append(work)
    return later is not None
