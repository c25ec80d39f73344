"""What a detector is: a linear-time pattern that proposes, and a function that confirms."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, AnyStr

    Span = tuple[int, int]
    #: Given a match on UTF-8 bytes and the text before it, the span to mask, or None for a false alarm.
    Confirm = Callable[[Any, bytes], Span | None]

#: How many bytes before a match `confirm` is shown. A stream keeps as many of those it has released.
LOOK_BACK = 96
#: Where a number or token can start. `\b` alone misses `card_4111…`, escaped text and coloured output.
START = r"(?:\b|_|\\[nrt]|%[23][0-9A-D]|\x1b\[[0-9;]*[mK])"
#: Pages and documents group digits with spaces that don't break.
WIDE_SPACES = "\u00a0\u2009\u202f"
VALUE_KEYS = ("value", "Value")
MASK_OPENING = "[masked:"
_WORDS = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))


class Detector:
    """One kind of match.

    `confirm` may read one byte past the match, or past `after` where that follows it. Reading
    further would make a stream's result depend on its chunks. With `retry`, a match may start inside
    one that `confirm` turned down.

    `needle` is a cheaper pattern that every match contains. `field` says whether a string is a match
    as a whole, because of the key that it stands under.

    A text can be ruled out with no pattern at all: a text with a match holds one of
    `signs`, if there are any, and `hint` is true of its bytes.
    """

    __slots__ = ("kind", "pattern", "confirm", "after", "retry", "needle", "signs", "hint", "field")

    def __init__(
        self,
        kind: str,
        pattern: str,
        confirm: Confirm | None = None,
        *,
        after: str = "",
        retry: bool = True,
        needle: str | None = None,
        signs: tuple[str, ...] = (),
        hint: Callable[[bytes], bool] = bool,
        field: Callable[[str, str], bool] | None = None,
    ) -> None:
        self.kind = kind
        self.pattern = pattern
        self.confirm = confirm
        self.after = after
        self.retry = retry
        self.needle = needle or pattern
        self.signs = signs
        self.hint = hint
        self.field = field

    def may_match(self, text: str, data: bytes) -> bool:
        return (not self.signs or any(sign in text for sign in self.signs)) and self.hint(data)


def mask_of(kind: str) -> str:
    return f"{MASK_OPENING}{kind}]"


def with_masks(text: AnyStr, spans: list[tuple[int, int, str]]) -> AnyStr:
    """`text` with a mask for each start, end and kind. Spans that overlap share the mask of the first."""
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
    """What detectors see before a string that stands under `key`."""
    return utf8(key[-40:]) + b": " if key else b""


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


def spaced(number: bytes) -> bytes:
    """`number` with a plain space for each wide one."""
    for space in "" if number.isascii() else WIDE_SPACES:
        number = number.replace(space.encode(), b" ")
    return number


def is_in_a_row(data: bytes, end: int, before: bytes) -> bool:
    """Whether numbers with spaces between them have more beside them, as in a table."""
    return before.rstrip(b" ")[-1:].isdigit() or is_fragment(data, 0, end, b" ")


def item_key(items: list[Any], index: int) -> str:
    """The flag or header's name that an item stands under, as in `["--password", "…"]`; else nothing."""
    name = items[index - 1] if index else None
    if type(name) is not str or len(name) > 40:
        return ""
    if name[:2] == "--":
        return name if name.replace("-", "_").isidentifier() else ""
    return name if len(items) == 2 and name.lower() in ("authorization", "cookie", "x-api-key") else ""


def entry_key(mapping: dict[Any, Any], key: str) -> str:
    """The name that a setting's value stands under, as in `{"name": "DB_PASSWORD", "value": "…"}`."""
    for label in ("name", "Name", "key", "Key"):
        if type(name := mapping.get(label)) is str and len(name) <= 80:
            return name
    return key


def with_unique_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Two keys may have the same mask, and neither entry may be lost."""
    mapping: dict[Any, Any] = {}
    for index, (key, item) in enumerate(pairs):
        while key in mapping:
            key = f"{key}#{index}"
        mapping[key] = item
    return mapping
