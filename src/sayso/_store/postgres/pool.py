"""A pool of connections, which are opened when needed and kept for the next call.

The pool has no background thread. So it works at once after a fork or an outage, and a failure to
connect is raised to the caller that needed the connection.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from sayso._store import cancellation
from sayso._store.postgres.connection import Connection, ConnectionLost, StatementRejected


class Pool:
    def __init__(self, connect: Callable[[float], Connection], size: int) -> None:
        self._connect, self._size = connect, size
        self._idle: list[Connection] = []
        self._reset()

    def _reset(self) -> None:
        self._process, self._free = os.getpid(), threading.Semaphore(self._size)
        # After a fork, keep the parent's connections open and unused. Closing them would end its sessions.
        _inherited.extend(self._idle)
        self._idle = []

    def take(self, seconds: float) -> Connection:
        if self._process != os.getpid():
            self._reset()
        deadline = time.monotonic() + seconds
        while not self._free.acquire(timeout=cancellation.INTERVAL):
            cancellation.keep_waiting()
            if time.monotonic() >= deadline:
                raise ConnectionLost(f"all {self._size} of this process's connections are busy")
        try:
            with suppress(IndexError):
                return self._idle.pop()
            cancellation.note_wait()
            return self._connect(seconds)
        except BaseException:
            self._free.release()
            raise

    def give_back(self, connection: Connection, reusable: bool) -> None:
        if reusable and not connection.was_cancelled:
            self._idle.append(connection)
        else:
            connection.close()
        self._free.release()

    def close(self) -> None:
        """Close the idle connections."""
        if self._process != os.getpid():
            self._reset()
        while True:
            try:
                self._idle.pop().close()
            except IndexError:
                return


_inherited: list[Connection] = []


class Listener:
    """Wakes waiting calls when the server sends a notification. Its thread runs only while calls wait."""

    def __init__(self, connect: Callable[[float], Connection]) -> None:
        self._connect = connect
        self._wakers: set[Callable[[], object]] = set()
        self._thread: threading.Thread | None = None
        self._wanted_until = 0.0

    def subscribe(self, wake: Callable[[], object]) -> Callable[[], None]:
        self._wakers.add(wake)
        self._wanted_until = time.monotonic() + 5
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=self._listen, name="sayso-listener", daemon=True)
            self._thread.start()
        return lambda: self._wakers.discard(wake)

    def _listen(self) -> None:
        connection = None
        try:
            connection = self._connect(5)
            # LISTEN doesn't work behind a pooler, so waiting calls there rely on polling.
            if connection.direct:
                connection.exchange([("LISTEN sayso", ())], 5)
            while time.monotonic() < self._wanted_until:
                if connection.wait_for_notification(1):
                    for wake in list(self._wakers):
                        wake()
        except (ConnectionLost, StatementRejected, RuntimeError):
            time.sleep(1)
        finally:
            if connection is not None:
                connection.close()
