"""How a stage waits: for the store, for a user's function, or for time to pass.

Stages are coroutines, so that they are written once for sync and async callers. For a sync caller they
wait through `BLOCKING`, which never suspends, so they run without an event loop. `async_io.py` has the
kind for async callers.
"""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from sayso._store.database import Database
from sayso._store.writer import WRITER, Write

T = TypeVar("T")


class IO:
    """Waits by blocking the calling thread."""

    is_async = False

    async def run(self, work: Callable[..., T], *args: Any, **options: Any) -> T:
        """Do sayso's own blocking work, such as a transaction. It has ended when this returns or raises.

        If the caller is cancelled, the work stops waiting for the store, as if the store had failed.
        """
        return work(*args, **options)

    async def finish(self, work: Callable[..., T], *args: Any) -> T | None:
        """Do work that cancellation must not cut short, such as recording the end of a call.

        A cancelled caller doesn't wait for a store that is blocked. It gets None, and the work goes on.
        """
        return work(*args)

    async def commit(self, write: Write) -> Any:
        """As `run`, for a write that may share its transaction with those of other calls."""
        return WRITER.commit(write)

    async def finish_commit(self, write: Write) -> Any:
        """As `finish`, for a write that may share its transaction with those of other calls."""
        return WRITER.commit(write)

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a user's function, which may be sync or async, and slow."""
        result = function(*args)
        return _await_in_thread(result) if hasattr(result, "__await__") else result

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def pause(self, database: Database, seconds: float) -> None:
        """Sleep, but wake early if the store announces a change."""
        changed = threading.Event()
        unsubscribe = database.subscribe(changed.set)
        try:
            changed.wait(seconds)
        finally:
            unsubscribe()


BLOCKING = IO()


def async_io() -> IO:
    """The kind for async callers."""
    from sayso._call.async_io import ASYNC  # It imports asyncio, which is slow to import.  # noqa: PLC0415

    return ASYNC


def result_of(work: Any) -> Any:
    """Run a coroutine that waits only through `BLOCKING`, and return its result."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("blocking I/O never suspends")


def _await_in_thread(awaitable: Any) -> Any:
    """Await from sync code. That takes another thread, since this one may already be running a loop."""
    # A hook never gets here, and these are slow to import.
    import asyncio  # noqa: PLC0415
    from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415

    async def wait() -> Any:
        return await awaitable

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, wait()).result()
