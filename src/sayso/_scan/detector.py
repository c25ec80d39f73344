"""The `Detector` type, and the functions that detectors and masking share."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, AnyStr

from msgspec import Struct

Span = tuple[int, int]
#: Given a match on UTF-8 bytes and the text before it, the span or spans to mask, or None for a false alarm.
Confirm = Callable[[Any, bytes], Span | list[Span] | None]


#: How many bytes before a match `confirm` is shown. A stream keeps as many of those it has released.
LOOK_BACK = 96
PIVOT_REACH = 160
#: Where a number or token can start. `\b` alone misses `card_4111…`, escaped text and coloured output.
START = r"(?:\b|_|\\[nrt]|%[23][0-9A-D]|\x1b\[[0-9;]*[mK])"
#: Pages and documents group digits with spaces that don't break.
WIDE_SPACES = "\u00a0\u2009\u202f"
MASK_OPENING = "[masked:"


_WORD = re.compile(rb"[A-Z]+[a-z]*|[a-z]+")


class Detector(Struct, frozen=True, eq=False):
    """Finds one kind of sensitive text. The RE2 `pattern` finds candidates, and `confirm` checks each.

    `confirm` may read one byte past the match, or one byte past the pattern `after` where that follows the
    match. If it read further, a stream's result would depend on how it is cut into chunks. With `retry`, a
    match may start inside a candidate that `confirm` rejected.

    `field` is given a key and a string, and says whether the key makes the whole string a match.

    The rest only save time. `needle` is a cheaper pattern that every match contains. `signs` and `hint`
    rule out a text without loading RE2: a text with a match contains one of the `signs`, if there are any,
    and `hint` returns true for its bytes. `opening` is a pattern with which every match starts, and serves
    as the needle too. A long pattern needs one, or looking for unfinished matches is slow on every text.
    `pivot` is a text that every match has within its first `PIVOT_REACH` bytes, so a search can skip to it.
    """

    kind: str
    pattern: str
    confirm: Confirm | None = None
    after: str = ""
    retry: bool = True
    needle: str = ""
    opening: str = ""
    pivot: bytes = b""
    signs: tuple[str, ...] = ()
    hint: Callable[[bytes], bool] = bool
    field: Callable[[str, str], bool] | None = None

    def may_match(self, text: str, data: bytes) -> bool:
        return (not self.signs or any(sign in text for sign in self.signs)) and self.hint(data)


def mask_of(kind: str) -> str:
    return f"{MASK_OPENING}{kind}]"


def with_masks(text: AnyStr, spans: list[tuple[int, int, str]]) -> AnyStr:
    """Replace each span, given as start, end and kind, by a mask. Overlapping spans share the first's."""
    if not spans:
        return text
    pieces: list[AnyStr] = []
    done = 0
    for start, end, kind in sorted(spans):
        if start >= done:
            pieces += [text[done:start], mask_of(kind) if isinstance(text, str) else mask_of(kind).encode()]
        done = max(done, end)
    pieces.append(text[done:])
    return text[:0].join(pieces)


def utf8(text: str) -> bytes:
    return str.encode(text, "utf-8", "surrogatepass")


def label_of(key: str) -> bytes:
    """Return the text that detectors see in front of a string that is stored under `key`."""
    return utf8(key[-40:]) + b": " if key else b""


def words(text: bytes) -> list[bytes]:
    """Return the runs of letters in `text`, in lower case, with camelCase split into words."""
    return [word.lower() for word in _WORD.findall(text)]


def is_fragment(data: bytes, start: int, end: int, joints: bytes = b".-") -> bool:
    """Say whether a number is part of a longer one, such as a fraction, a version or a serial number."""
    return (start > 1 and data[start - 1] in joints and data[start - 2 : start - 1].isdigit()) or (
        data[end + 1 : end + 2].isdigit() and data[end] in joints
    )


def is_in_a_row(data: bytes, end: int, before: bytes) -> bool:
    """Say whether a number with spaces in it has more numbers beside it, as in a table."""
    return before.rstrip(b" ")[-1:].isdigit() or is_fragment(data, 0, end, b" ")
