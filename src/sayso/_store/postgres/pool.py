"""Connections that are opened when needed and kept for the next call.

There is no background thread, so it works at once after a fork or an outage, and whoever can't
connect is the one who learns why.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable

from sayso._store.postgres.link import Link, Lost, Rejected


class Pool:
    def __init__(self, connect: Callable[[float], Link], size: int) -> None:
        self._connect, self._size = connect, size
        self._idle: list[Link] = []
        self._reset()

    def _reset(self) -> None:
        self._process, self._free = os.getpid(), threading.Semaphore(self._size)
        # Closing a parent's connections would end its sessions too.
        _inherited.extend(self._idle)
        self._idle = []

    def take(self, seconds: float) -> Link:
        if self._process != os.getpid():
            self._reset()
        if not self._free.acquire(timeout=max(seconds, 0)):
            raise Lost(f"all {self._size} of this process's connections are busy")
        try:
            try:
                return self._idle.pop()
            except IndexError:
                pass
            return self._connect(seconds)
        except BaseException:
            self._free.release()
            raise

    def give_back(self, link: Link, sound: bool) -> None:
        if sound:
            self._idle.append(link)
        else:
            link.close()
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


_inherited: list[Link] = []


class Listener:
    """Wakes waiting calls on a notification. Its thread lives only while there are some."""

    def __init__(self, connect: Callable[[float], Link]) -> None:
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
        link = None
        try:
            link = self._connect(5)
            # Behind a pooler nothing would be heard, and waits go by polling alone.
            if link.direct:
                link.exchange([("LISTEN sayso", ())], 5)
            while time.monotonic() < self._wanted_until:
                if link.heard(1):
                    for wake in list(self._wakers):
                        wake()
        except (Lost, Rejected, RuntimeError):
            time.sleep(1)
        finally:
            if link is not None:
                link.close()
