"""What a detector is: a linear-time pattern that proposes, and a function that confirms."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Span = tuple[int, int]
    #: Given a match on UTF-8 bytes and the text before it, the span to mask, or None for a false alarm.
    Confirm = Callable[[Any, bytes], Span | None]

#: How many bytes before a match `confirm` is shown. A stream keeps as many of those it has released.
LOOK_BACK = 96
#: Where a number or token can start: `\b` alone misses `card_4111…`, and a line start in escaped text.
START = r"(?:\b|_|\\[nrt]|%[23][0-9A-D])"
MASK_OPENING = "[masked:"
_WORDS = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))


class Detector:
    """One kind of match.

    `confirm` may read one byte past the match, or past `after` where that follows it. Reading
    further would make a stream's result depend on its chunks.

    `needle` is a cheaper pattern that every match contains. `hint` says without any pattern whether
    some bytes could hold a match; it may err only towards yes. `field` says whether a string is a
    match as a whole, because of the key that it stands under.
    """

    __slots__ = ("kind", "pattern", "confirm", "after", "needle", "hint", "field")

    def __init__(
        self,
        kind: str,
        pattern: str,
        confirm: Confirm | None = None,
        *,
        after: str = "",
        needle: str | None = None,
        hint: Callable[[bytes], bool] | None = None,
        field: Callable[[str, str], bool] | None = None,
    ) -> None:
        self.kind = kind
        self.pattern = pattern
        self.confirm = confirm
        self.after = after
        self.needle = needle or pattern
        self.hint = hint
        self.field = field


def mask_of(kind: str) -> str:
    return f"{MASK_OPENING}{kind}]"


def utf8(text: str) -> bytes:
    return str.encode(text, "utf-8", "surrogatepass")


def words(text: bytes) -> list[bytes]:
    """The runs of letters in `text`, in lower case, with camelCase taken apart."""
    if not (text.islower() or text.isupper()):
        spaced = bytearray()
        previous = 0
        for byte in text:
            if 65 <= byte <= 90 and 97 <= previous <= 122:
                spaced.append(32)
            spaced.append(byte)
            previous = byte
        text = bytes(spaced)
    return text.lower().translate(_WORDS).split()


def is_fragment(data: bytes, start: int, end: int, joints: bytes = b".-") -> bool:
    """Whether a number is part of a longer one, such as a fraction, a version or a serial number."""
    return (start > 1 and data[start - 1] in joints and data[start - 2 : start - 1].isdigit()) or (
        data[end + 1 : end + 2].isdigit() and data[end] in joints
    )
