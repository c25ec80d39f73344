"""`Database.try_lock` for SQLite. It uses file locks, which the system frees when their process dies."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from sayso._model import system
from sayso._model.digest import digest
from sayso._model.errors import StoreError

_descriptors: dict[object, int] = {}
_mutex = threading.RLock()


def take(folder: str, name: str) -> Callable[[], None] | None:
    """Take a lock and return the function that releases it, or return None if it is taken."""
    # Released versions lock the same file name, and may be using the store at the same time.
    path, token = os.path.join(folder, "hold-" + digest(name.encode())[:32]), object()

    def release() -> None:
        with _mutex:
            if token in _descriptors:
                with suppress(OSError):
                    os.unlink(path)
                os.close(_descriptors.pop(token))

    try:
        with _mutex:
            descriptor = _lock(path)
            if descriptor is None:
                return None
            _descriptors[token] = descriptor
    except OSError as error:
        raise StoreError(f"{path} can't be locked ({error.strerror}); check its owner and mode") from error
    return release


def _lock(path: str) -> int | None:
    while True:
        descriptor = system.open_private(path)
        if not system.try_lock(descriptor):
            os.close(descriptor)
            return None
        # The previous owner may have removed the file after it was opened here. If so, try again.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        os.close(descriptor)


def _in_child() -> None:
    """Close the inherited descriptors after a fork, or the locks would outlive the parent."""
    while _descriptors:
        os.close(_descriptors.popitem()[1])
    _mutex.release()


def _before_fork() -> None:
    _mutex.acquire()


system.around_fork(_before_fork, _mutex.release, _in_child)
