"""US Social Security numbers, in the ranges that are issued."""

from __future__ import annotations

from typing import Any

from sayso._scan.detector import START, Detector, Span, is_fragment, is_in_a_row, utf8, words


def _is_issued(digits: bytes) -> bool:
    area, group, serial = int(digits[:3]), int(digits[3:5]), int(digits[5:])
    return 0 < area < 900 and area != 666 and group > 0 and serial > 0


def _is_named(before: bytes) -> bool:
    near = words(before[-48:])
    return b"ssn" in near or b"ssns" in near or (b"social" in near and b"security" in near)


def _confirm(match: Any, before: bytes) -> Span | None:
    start, end = match.span(1)
    number = match.string[start:end]
    if is_fragment(match.string, start, end) or not _is_issued(number.translate(None, b" .-")):
        return None
    # Any nine digits are in range, so without the usual grouping a word such as SSN must come first.
    usual = b"-" in number or (b" " in number and not is_in_a_row(match.string, end, before))
    return (start, end) if usual or _is_named(before) else None


def _field(key: str, text: str) -> bool:
    return len(text) == 9 and utf8(text).isdigit() and _is_named(utf8(key)) and _is_issued(utf8(text))


SSN = Detector(
    "ssn",
    START + r"(\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}|\d{3}\.\d\d\.\d{4}|\d{9})\b",
    _confirm,
    after="[ .-]",
    field=_field,
)
