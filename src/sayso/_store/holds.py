"""Holds as file locks, which the system frees the moment that their holder dies."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from sayso._model import system
from sayso._model.digest import digest
from sayso._model.errors import StoreError

_held: dict[object, int] = {}
_turn = threading.RLock()


def take(folder: str, name: str) -> Callable[[], None] | None:
    """The function that lets the hold go, or None if another has it."""
    path, token = os.path.join(folder, "hold-" + digest(name.encode())[:32]), object()

    def release() -> None:
        with _turn:
            if token in _held:
                with suppress(OSError):
                    os.unlink(path)
                os.close(_held.pop(token))

    try:
        with _turn:
            descriptor = _lock(path)
            if descriptor is None:
                return None
            _held[token] = descriptor
    except OSError as error:
        raise StoreError(f"{path} can't be locked ({error.strerror}); check its owner and mode") from error
    return release


def _lock(path: str) -> int | None:
    while True:
        descriptor = system.open_private(path)
        if not system.try_lock(descriptor):
            os.close(descriptor)
            return None
        # The last holder may have removed the file after it was opened here.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        os.close(descriptor)


def _in_child() -> None:
    """A child that kept the descriptors would keep the holds of a dead parent."""
    while _held:
        os.close(_held.popitem()[1])
    _turn.release()


def _before_fork() -> None:
    _turn.acquire()


system.around_fork(_before_fork, _turn.release, _in_child)
