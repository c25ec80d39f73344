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

from sayso._call.state import CallState
from sayso._call.submission import Invoke

#: Makes the error for a time-out.
Late = Callable[[], TimeoutError]


def timed(state: CallState, seconds: float) -> Invoke:
    """The tool's `invoke`, raising TimeoutError when it takes too long."""
    kind, invoke = state.tool.kind, state.invoke

    def late() -> TimeoutError:
        state.attempts.interrupted = True
        still = "" if kind in ("coroutine", "async generator") else ", and may still be running"
        return TimeoutError(f"{state.call.tool} gave no answer within {seconds:g} s{still}")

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
    """Runs jobs in turn, in the caller's context. It is a daemon thread, so a hung tool can't block exit."""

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
        """Run a job and wait for it. If an earlier job is still running, only queue this one."""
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
    import asyncio  # It is slow to import, and a hook never gets here.  # noqa: PLC0415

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
