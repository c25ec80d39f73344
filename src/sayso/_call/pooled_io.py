"""How stages wait in a server: they work in a pool's threads, and give the thread back while they sleep.

Judging a large input on the event loop would hold up every other request, and sleeping in a thread would
let held calls fill the pool. So the coroutine is advanced in a thread, and hands each sleep to the loop.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from sayso._call.async_io import ASYNC
from sayso._call.io import IO
from sayso._store.database import Database

T = TypeVar("T")


@dataclass
class _Sleep:
    """What a coroutine yields to `run_in_pool`. `start` is called on the event loop."""

    start: Callable[[], Awaitable[None]]

    def __await__(self) -> Generator[_Sleep, None, None]:
        yield self


class _PooledIO(IO):
    async def sleep(self, seconds: float) -> None:
        await _Sleep(partial(ASYNC.sleep, seconds))

    async def pause(self, database: Database, seconds: float) -> None:
        await _Sleep(partial(ASYNC.pause, database, seconds))


POOLED = _PooledIO()


async def run_in_pool(threads: Executor, work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that may block, and that suspends only through `POOLED`."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()

    def advance() -> _Sleep | T:
        try:
            sleep: _Sleep = context.run(work.send, None)
        except StopIteration as end:
            result: T = end.value
            return result
        return sleep

    while isinstance(step := await loop.run_in_executor(threads, advance), _Sleep):
        try:
            await step.start()
        except BaseException:
            context.run(work.close)
            raise
    return step
