"""Running an async generator as a tool."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from typing import Any, TypeVar

from sayso._call.io import BLOCKING
from sayso._call.signals import Thrown
from sayso._call.state import CallState
from sayso._controls import halt
from sayso._model.errors import Halted

T = TypeVar("T")


async def pump(state: CallState, stream: AsyncGenerator[Any, Any]) -> None:
    """Pass each item to the consumer, and what the consumer sends or throws back to the stream."""
    sent: Any = None
    watch = _HaltWatch(state)
    try:
        while True:
            try:
                item = await watch.during(
                    stream.athrow(sent.error) if type(sent) is Thrown else stream.asend(sent)
                )
            except StopAsyncIteration:
                return
            sent = await state.emit(item)
    except GeneratorExit:
        # The garbage collector is closing a stream that was dropped. Nothing may suspend from here on,
        # and the event loop closes the tool's own generator.
        state.io = BLOCKING
        raise
    finally:
        watch.stop()
        if state.io.is_async:
            await stream.aclose()


class _HaltWatch:
    """Interrupts the wait for a stream's next item when a halt comes, so that a silent stream stops too."""

    def __init__(self, state: CallState) -> None:
        self._state = state
        self._waiting: asyncio.Task[Any] | None = None
        self._halted: Halted | None = None
        self._watcher = asyncio.ensure_future(self._watch())

    async def _watch(self) -> None:
        try:
            await halt.sleep(self._state, float("inf"))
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
