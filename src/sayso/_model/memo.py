"""Remembering what was worked out for each message of a conversation, and for other large values.

An agent sends its whole conversation with every request. Scanning and hashing all of it each time would
make a call's cost grow with the conversation's length, at many times the cost of sending it.

A result is found by a digest of the value and of a `context`, which must name all else that the result
depends on. The values themselves are not kept. The memory is bounded, and is only this process's.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, TypeVar

T = TypeVar("T")

#: A value of about this many bytes is worth remembering, and worth storing only once.
LARGE = 1024
#: A list's items are looked up this many at a time, and singly only if that fails.
_BLOCK = 32
#: The bytes that one generation of results may take, and about what each takes besides its own text.
_BUDGET, _OVERHEAD = 16 * 1024 * 1024, 160
_MISSING: Any = object()


def _serialised(value: Any) -> bytes:
    """Raise ValueError unless the value is made of built-in types. Version 2 ignores objects' identities.

    The value must not contain itself, which takes `marshal` exponential time to find out.
    """
    return marshal.dumps(value, 2)


def is_large(data: Any) -> bool:
    """Whether JSON data is large. A long list among its values settles that without being read."""
    for part in data.values() if type(data) is dict else (data,):
        if type(part) is list and len(part) > 2 * _BLOCK:
            return True
    return len(_serialised(data)) >= LARGE


class _Results:
    """Two generations of results. When the young one is full the old one is dropped, but for what was used.

    Threads share this without a lock. A race can only lose a result.
    """

    def __init__(self) -> None:
        self._young: dict[bytes, Any] = {}
        self._old: dict[bytes, Any] = {}
        self._size = 0

    def get(self, key: bytes) -> Any:
        result = self._young.get(key, _MISSING)
        if result is _MISSING and (result := self._old.get(key, _MISSING)) is not _MISSING:
            self.put(key, result)
        return result

    def put(self, key: bytes, result: Any) -> None:
        size = _OVERHEAD + len(_serialised(result))
        if size > _BUDGET:
            return
        if self._size + size > _BUDGET:
            self._young, self._old, self._size = {}, self._young, 0
        self._young[key] = result
        self._size += size


_results = _Results()


class Memo:
    """The results of one kind of work. `context` and the results are made of built-in types."""

    def __init__(self, *context: Any) -> None:
        self._context = context
        self._start = sha256(_serialised(context))

    def within(self, *more: Any) -> Memo:
        return Memo(*self._context, *more)

    def _key(self, kind: bytes, value: Any) -> bytes | None:
        hasher = self._start.copy()
        hasher.update(kind)
        try:
            hasher.update(_serialised(value))
        except ValueError:
            return None
        return hasher.digest()

    def get(self, value: Any) -> Any:
        """Return what `put` was given for this value, or None."""
        key = self._key(b"one", value)
        return None if key is None or (result := _results.get(key)) is _MISSING else result

    def put(self, value: Any, result: Any) -> None:
        if (key := self._key(b"one", value)) is not None:
            _results.put(key, result)

    def one(self, value: Any, work: Callable[[Any], T]) -> T:
        """Return `work(value)`. Others may get the same object, so nobody may change it."""
        return self._recall(b"one", value, work)

    def each(self, items: Sequence[Any], work: Callable[[Any], T]) -> list[T]:
        """Return `one` of each item."""

        def singly(block: Sequence[Any]) -> list[T]:
            return [self.one(item, work) for item in block]

        results: list[T] = []
        for start in range(0, len(items), _BLOCK):
            block = items[start : start + _BLOCK]
            results += self._recall(b"all", block, singly) if len(block) == _BLOCK else singly(block)
        return results

    def _recall(self, kind: bytes, value: Any, work: Callable[[Any], T]) -> T:
        if (key := self._key(kind, value)) is None:
            return work(value)
        result: T = _results.get(key)
        if result is _MISSING:
            _results.put(key, result := work(value))
        return result
