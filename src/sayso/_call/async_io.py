"""Waiting for async callers, whose event loop is never blocked."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from sayso._call.io import IO
from sayso._call.state import Flight
from sayso._controls import halt
from sayso._model.errors import Halted
from sayso._model.system import around_fork
from sayso._store.database import Database

T = TypeVar("T")


class Looping(IO):
    looping = True

    def __init__(self) -> None:
        self._start()
        around_fork(lambda: None, lambda: None, self._start)

    def _start(self) -> None:
        # Not the loop's own executor: tools that fill it must not keep a halt or a settlement waiting.
        self._threads = ThreadPoolExecutor(32, "sayso")

    async def run(self, work: Callable[..., T], *args: Any, **options: Any) -> T:
        try:
            future = asyncio.get_running_loop().run_in_executor(
                self._threads, partial(work, *args, **options)
            )
        except RuntimeError:
            return work(*args, **options)  # The loop or the interpreter is shutting down.
        cancelled = None
        while not future.done():
            try:
                await asyncio.wait((future,))
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled is not None:
            future.exception()
            raise cancelled
        return future.result()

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


def _without_stop_iteration(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except StopIteration as error:
        # A future can't hold one, and would never finish.
        raise RuntimeError("StopIteration") from error


class Watch:
    """Stops an async stream whose producer is silent when a halt comes."""

    def __init__(self, flight: Flight) -> None:
        self._flight = flight
        self._waiting: asyncio.Task[Any] | None = None
        self._halted: Halted | None = None
        self._watcher = asyncio.ensure_future(self._watch())

    async def _watch(self) -> None:
        try:
            await halt.sleep(self._flight, float("inf"))
        except Halted as halted:
            self._halted = halted
            if self._waiting is not None:
                self._waiting.cancel()

    async def during(self, step: Awaitable[T]) -> T:
        task = self._waiting = asyncio.current_task()
        try:
            return await step
        except asyncio.CancelledError:
            if self._halted is not None and task is not None and task.uncancel() == 0:
                raise self._halted from None
            raise
        finally:
            self._waiting = None

    def stop(self) -> None:
        self._watcher.cancel()


LOOPING = Looping()
