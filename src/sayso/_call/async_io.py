"""How stages wait for an async caller, whose event loop must never be blocked."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from sayso._call.io import IO
from sayso._model.system import around_fork
from sayso._store.cancellation import Cancellation
from sayso._store.database import Database, WouldWait
from sayso._store.writer import WRITER, Write

T = TypeVar("T")
#: After inline work that takes more seconds than this, all work goes to threads for as long again.
_SLOW = 0.02
#: The seconds for which a cancelled caller waits for a blocked store to record how its call ended.
_GRACE = 0.2


class AsyncIO(IO):
    """Moves blocking work to threads."""

    is_async = True

    def __init__(self) -> None:
        self._start()
        around_fork(lambda: None, lambda: None, self._start)

    def _start(self) -> None:
        # The loop's own executor may be full of slow tools, which must not delay a halt or a settlement.
        self._threads = ThreadPoolExecutor(32, "sayso")
        self._spare_threads = ThreadPoolExecutor(32, "sayso-cancelled")

    async def run(self, work: Callable[..., T], *args: Any, **options: Any) -> T:
        cancellation = Cancellation()
        job = partial(cancellation.run, partial(work, *args, **options))
        try:
            queued = self._threads.submit(job)
        except RuntimeError:
            return job()  # The interpreter is shutting down.
        future, cancelled = asyncio.wrap_future(queued), None
        while not future.done():
            try:
                await asyncio.wait((future,))
            except asyncio.CancelledError as error:
                cancellation.requested = True
                if cancelled is None and queued.cancel():
                    # Every thread is busy, perhaps with a blocked store, which this work no longer waits for.
                    future = asyncio.wrap_future(self._spare_threads.submit(job))
                cancelled = error
        if cancelled is not None:
            future.exception()
            raise cancelled
        return future.result()

    async def finish(self, work: Callable[..., T], *args: Any) -> T | None:
        progress = Cancellation()
        try:
            queued = self._threads.submit(progress.run, partial(work, *args))
        except RuntimeError:
            return work(*args)  # The interpreter is shutting down.
        future = asyncio.wrap_future(queued)
        future.add_done_callback(asyncio.Future.exception)  # Nobody may be left to hear of a failure.
        await _stay_for(progress, future.done, lambda seconds: asyncio.wait((future,), timeout=seconds))
        return future.result() if future.done() else None

    async def commit(self, write: Write) -> Any:
        cancelled, waker = None, _queue(write)
        while not write.is_done:
            try:
                await waker.wait(write, None)
            except asyncio.CancelledError as error:
                WRITER.cancel(write)
                cancelled = error
        if cancelled is not None:
            raise cancelled
        return write.outcome()

    async def finish_commit(self, write: Write) -> Any:
        await _stay_for(write, lambda: write.is_done, partial(_queue(write).wait, write))
        return write.outcome() if write.is_done else None

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*args)
        result = await asyncio.to_thread(_without_stop_iteration, function, *args)
        return await result if inspect.isawaitable(result) else result

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def pause(self, database: Database, seconds: float) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        unsubscribe = database.subscribe(lambda: loop.call_soon_threadsafe(changed.set))
        timer = loop.call_later(seconds, changed.set)
        try:
            await changed.wait()
        finally:
            timer.cancel()
            unsubscribe()


async def _stay_for(
    progress: Cancellation, is_done: Callable[[], bool], wait: Callable[[float | None], Awaitable[object]]
) -> None:
    """Wait for work that must not be cut short. A cancelled caller leaves it only if it is blocked."""
    task, cancelled = asyncio.current_task(), None
    leave_at = time.monotonic() + _GRACE
    while not is_done():
        hurried = cancelled is not None or (task is not None and task.cancelling() > 0)
        if hurried and time.monotonic() >= leave_at and (progress.has_waited or not progress.has_started):
            break
        try:
            await wait(_GRACE / 4 if hurried else None)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled


@dataclass(frozen=True)
class _Waker:
    """Wakes the tasks of one event loop whose writes are done. A whole group costs one switch of threads."""

    loop: asyncio.AbstractEventLoop

    def __call__(self, writes: list[Write]) -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            self.loop.call_soon_threadsafe(_resume, writes)

    async def wait(self, write: Write, seconds: float | None) -> None:
        future = write.waiter = self.loop.create_future()
        await (future if seconds is None else asyncio.wait((future,), timeout=seconds))


def _resume(writes: list[Write]) -> None:
    for write in writes:
        if write.waiter is not None and not write.waiter.done():
            write.waiter.set_result(None)


def _queue(write: Write) -> _Waker:
    waker = write.wake = _Waker(asyncio.get_running_loop())
    WRITER.add(write)
    # The tasks that are ready to run get to queue their writes first. None is waited for.
    waker.loop.call_soon(WRITER.call, write.database)
    return waker


def _without_stop_iteration(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except StopIteration as error:
        # A future can't hold a StopIteration, and would never finish.
        raise RuntimeError("StopIteration") from error


class InlineIO(AsyncIO):
    """Does store work on the event loop itself, for as long as that is quick and meets no lock.

    On a local store, handing a transaction to a thread costs more than the transaction does. This is only
    for a loop of sayso's own, such as the MCP proxy's, on which no user's code runs.
    """

    _threaded_until = 0.0
    _in_threads = 0

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    async def run(self, work: Callable[..., T], *args: Any, **options: Any) -> T:
        return await self._inline_or(super().run, partial(work, *args, **options))  # type: ignore[no-any-return]

    async def finish(self, work: Callable[..., T], *args: Any) -> T | None:
        return await self._inline_or(super().finish, partial(work, *args))  # type: ignore[no-any-return]

    async def commit(self, write: Write) -> Any:
        return await self._inline_or(lambda _: AsyncIO.commit(self, write), write.alone)

    async def finish_commit(self, write: Write) -> Any:
        return await self._inline_or(lambda _: AsyncIO.finish_commit(self, write), write.alone)

    async def _inline_or(self, in_thread: Callable[..., Awaitable[Any]], work: Callable[[], Any]) -> Any:
        start = time.monotonic()
        threaded = self._in_threads > 0 or start < self._threaded_until
        try:
            if not threaded:
                try:
                    return self._database.at_once(work)
                except WouldWait:
                    threaded = True
            self._in_threads += 1
            return await in_thread(work)
        finally:
            self._in_threads -= threaded
            if (end := time.monotonic()) - start > _SLOW:
                self._threaded_until = end + (end - start)
                # A cancellation that came meanwhile must be read before the call goes on.
                await asyncio.sleep(0 if threaded else _SLOW / 4)


ASYNC = AsyncIO()
