"""How the proxy's flights wait.

Handing a transaction to a thread costs more than the transaction does, so on a local store it is done
in the loop for as long as that stays quick, and meets no lock. The loop is the proxy's own, and no
user's code runs on it.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from sayso._call.async_io import Looping
from sayso._store.database import Database, WouldWait

T = TypeVar("T")
#: Work that takes longer, in seconds, sends all work to threads for as long again.
SLOW = 0.02


class Hasty(Looping):
    _threaded_until = 0.0
    _in_threads = 0

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    async def run(self, work: Callable[..., T], *args: Any, **options: Any) -> T:
        start = time.monotonic()
        threaded = self._in_threads > 0 or start < self._threaded_until
        try:
            if not threaded:
                try:
                    return self._database.at_once(partial(work, *args, **options))
                except WouldWait:
                    threaded = True
            self._in_threads += 1
            return await super().run(work, *args, **options)
        finally:
            self._in_threads -= threaded
            if (end := time.monotonic()) - start > SLOW:
                self._threaded_until = end + (end - start)
                # A cancellation that came meanwhile must be read before the call goes on.
                await asyncio.sleep(0 if threaded else SLOW / 4)
