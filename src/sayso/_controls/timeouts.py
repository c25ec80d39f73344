"""Time-outs: for each attempt of a call, and for each item of a stream.

An async tool is cancelled. Python can't stop a sync one, so it runs in a thread of its own, and
only the wait for it ends: the tool goes on until it returns, and what it returns is dropped.
"""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from functools import partial
from typing import Any

from sayso._call.state import Flight

Invoke = Callable[[Mapping[str, Any]], Any]
Late = Callable[[], TimeoutError]


def timed(flight: Flight, seconds: float) -> Invoke:
    """The tool's `invoke`, raising TimeoutError when it takes too long."""
    kind, invoke = flight.tool.kind, flight.tool.invoke

    def late() -> TimeoutError:
        flight.cut_short = True
        still = "" if kind in ("coroutine", "async generator") else ", and may still be running"
        return TimeoutError(f"{flight.call.tool} gave no answer within {seconds:g} s{still}")

    if kind == "coroutine":
        return lambda args: _within(invoke(args), seconds, late)
    if kind == "async generator":
        return lambda args: _async_items(invoke(args), seconds, late)
    if kind == "generator":
        return lambda args: _items(invoke(args), seconds, late)

    def call(args: Mapping[str, Any]) -> Any:
        thread = _Thread(seconds, late)
        try:
            return thread.do(partial(invoke, args))
        finally:
            thread.end()

    return call


class _Thread:
    """Does jobs in turn, in the caller's context. A daemon, so that a hung tool can't keep the process."""

    def __init__(self, seconds: float, late: Late) -> None:
        self._seconds, self._late = min(seconds, threading.TIMEOUT_MAX), late
        self._jobs: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._busy = False
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._work,), name="sayso-timed", daemon=True).start()

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            try:
                self._answers.put((job(), None))
            except BaseException as error:
                self._answers.put((None, error))

    def do(self, job: Callable[[], Any]) -> Any:
        """While an earlier job overruns, this one is left to follow it, with no wait."""
        self._jobs.put(job)
        if self._busy:
            return None
        self._busy = True
        try:
            result, error = self._answers.get(timeout=self._seconds)
        except queue.Empty:
            raise self._late() from None
        self._busy = False
        if error is not None:
            raise error
        return result

    def end(self) -> None:
        self._jobs.put(None)


def _items(stream: Generator[Any, Any, Any], seconds: float, late: Late) -> Generator[Any, Any, Any]:
    thread, step = _Thread(seconds, late), partial(stream.send, None)
    try:
        while True:
            try:
                item = thread.do(step)
            except StopIteration as end:
                return end.value
            try:
                step = partial(stream.send, (yield item))
            except GeneratorExit:
                raise
            except BaseException as error:
                step = partial(stream.throw, error)
    finally:
        try:
            thread.do(stream.close)
        finally:
            thread.end()


async def _within(work: Awaitable[Any], seconds: float, late: Late) -> Any:
    import asyncio

    try:
        async with asyncio.timeout(seconds) as limit:
            return await work
    except TimeoutError:
        if limit.expired():
            raise late() from None
        raise


async def _async_items(
    stream: AsyncGenerator[Any, Any], seconds: float, late: Late
) -> AsyncGenerator[Any, Any]:
    step: Awaitable[Any] = stream.asend(None)
    try:
        while True:
            try:
                item = await _within(step, seconds, late)
            except StopAsyncIteration:
                return
            try:
                step = stream.asend((yield item))
            except GeneratorExit:
                raise
            except BaseException as error:
                step = stream.athrow(error)
    finally:
        await stream.aclose()
