"""Masking the exact values of known secrets, whatever they look like. This needs no RE2 pattern."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Iterable
from typing import AnyStr
from urllib.parse import quote, quote_plus

from sayso._scan.detector import utf8, with_masks

#: A shorter value would also match ordinary text, so it is masked only in the call that uses it.
SHORTEST = 8
_MAX_REMEMBERED = 256


def spellings(value: str) -> set[str]:
    """Return a value as it is, and as JSON, Python's `repr` and a URL would escape it."""
    if re.fullmatch(r"[A-Za-z0-9_.-]+", value):
        return {value}

    return {
        value,
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        repr(utf8(value))[2:-1],
        quote(utf8(value), safe=""),
        quote(utf8(value)),
        quote_plus(utf8(value)),
    }


class Values:
    """An immutable set of values to mask. `needles` are their spellings, in UTF-8."""

    def __init__(self, needles: Iterable[bytes] = ()) -> None:
        self.needles = frozenset(needles)
        #: Tells this set from any other, without showing what is in it.
        self.token = os.urandom(16)

    def plus(self, values: Iterable[str | bytes]) -> Values:
        more = [needle for value in values if value for needle in _needles(value)]
        return Values((*self.needles, *more)) if more else self

    def spans(self, data: bytes) -> list[tuple[int, int, str]]:
        found = []
        for needle in self.needles:
            start = data.find(needle)
            while start >= 0:
                found.append((start, start + len(needle), "secret"))
                start = data.find(needle, start + len(needle))
        return found

    def unfinished_from(self, data: bytes) -> int:
        """Return where `data` ends in what may be the beginning of a value, or its length if it doesn't."""
        first = len(data)
        for needle in self.needles:
            start = data.find(needle[:1], max(len(data) - len(needle) + 1, 0), first)
            while start >= 0 and not needle.startswith(data[start:]):
                start = data.find(needle[:1], start + 1, first)
            first = first if start < 0 else start
        return first

    def mask(self, text: AnyStr) -> AnyStr:
        """Mask the values in `text`. Return the same object if it has none."""
        data = utf8(text) if isinstance(text, str) else text
        spans = self.spans(data)
        if not spans:
            return text
        masked = with_masks(data, spans)
        return masked.decode("utf-8", "surrogatepass") if isinstance(text, str) else masked


def _needles(value: str | bytes) -> Iterable[bytes]:
    if isinstance(value, str):
        return map(utf8, spellings(value))
    spelled = repr(value)[2:-1].encode()
    # Bytes that aren't text could match half a character.
    return (value, spelled) if value.decode("utf-8", "ignore").encode() == value else (spelled,)


#: The latest values of listed secrets that this process has read. The record masks them everywhere.
listed = Values()
_latest: dict[str, Values] = {}
_lock = threading.Lock()


def remember(value: str) -> None:
    """Add a secret's value to `listed`, dropping the least recently read one if there are too many."""
    global listed
    if len(value) < SHORTEST:
        return
    with _lock:
        own = _latest.pop(value, None)
        _latest[value] = own or Values().plus([value])
        if own is None:
            if len(_latest) > _MAX_REMEMBERED:
                del _latest[next(iter(_latest))]
            listed = Values(needle for each in _latest.values() for needle in each.needles)
