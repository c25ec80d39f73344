"""The one way in which a stage waits.

For a sync caller it blocks and never suspends, so a single `send(None)` runs a whole chain of
stages with no event loop. `_guard/looping.py` has the kind for async callers.
"""

from __future__ import annotations

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from sayso._store.database import Database

    T = TypeVar("T")


class IO:
    """The blocking kind."""

    looping = False

    async def run(self, work: Callable[..., T], *args: Any, **options: Any) -> T:
        """Do sayso's own blocking work, such as a transaction. Cancellation never cuts it short."""
        return work(*args, **options)

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a user's function, sync or async, that may be slow."""
        result = function(*args)
        return _await_in_thread(result) if hasattr(result, "__await__") else result

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def pause(self, database: Database, seconds: float) -> None:
        """Wait that long, or until the store announces a change."""
        import threading

        changed = threading.Event()
        unsubscribe = database.subscribe(changed.set)
        try:
            changed.wait(seconds)
        finally:
            unsubscribe()


def finished(work: Any) -> Any:
    """The result of a coroutine that waits only through the blocking I/O object."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("blocking I/O never suspends")


def _await_in_thread(awaitable: Any) -> Any:
    """Await from sync code, in a thread, since this one may already be running a loop."""
    import asyncio
    import contextvars
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await awaitable

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, wait()).result()


BLOCKING = IO()
