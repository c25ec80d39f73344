"""Telephone numbers: international ones, North American ones, and others after a word for a telephone."""

from __future__ import annotations

from typing import Any

from sayso._scan.detector import Detector, Span, is_fragment, is_in_a_row, utf8, words

#: Country codes, by the least and most digits that follow them. No code is the start of another.
_COUNTRIES = {
    (10, 10): "1 7 52 57 90 91",
    (9, 9): "27 31 33 34 40 48 51 56 61 94 380 420 421",
    (9, 10): "20 30 44 58 81 84 92 98",
    (8, 8): "45 47 65",
    (8, 9): "32 36 41 53 66",
    (10, 11): "54 55 86",
    (7, 12): "39 43 46 49 60 62 63 64 82 93 95",
}
_LENGTHS = {code.encode(): lengths for lengths, codes in _COUNTRIES.items() for code in codes.split()}
#: How the codes of three digits start.
_ZONES = frozenset(b"21 22 23 24 25 26 29 35 37 38 42 50 59 67 68 69 85 88 96 97 99".split())
_PHONE_WORDS = frozenset(b"phone phones telephone tel mobile cell cellphone fax whatsapp sms".split())
_DIGITS_ONLY = bytes(byte for byte in range(256) if not 48 <= byte <= 57)


def _is_international(number: bytes) -> bool:
    digits = number.replace(b"(0)", b"").translate(None, _DIGITS_ONLY)
    for size in (1, 2):
        if digits[:size] in _LENGTHS:
            least, most = _LENGTHS[digits[:size]]
            return least <= len(digits) - size <= most and not digits.startswith((b"10", b"11"))
    return digits[:2] in _ZONES and 10 <= len(digits) <= 13


def _is_named(before: bytes) -> bool:
    near = words(before[-32:])[-4:]
    return not _PHONE_WORDS.isdisjoint(near) or (b"call" in near and near[-1] in (b"call", b"at", b"on"))


def _confirm(match: Any, before: bytes) -> Span | None:
    data = match.string
    if match.start(1) >= 0:
        return _international(data, match.start(1), match.end(1), before)
    group = 2 if match.start(2) >= 0 else 3
    start, end = match.span(group)
    if data[end : end + 1].isalnum() or is_fragment(data, start, end):
        return None
    if group == 2:
        return start, end
    digits = data[start:end].translate(None, _DIGITS_ONLY)
    groups = data[start:end].split()
    # North America's codes and exchanges start with 2 to 9.
    american = list(map(len, groups)) == [3, 3, 4] and min(groups[:2]) >= b"200"
    if american and not is_in_a_row(data, end, before):
        return start, end
    return (start, end) if 9 <= len(digits) <= 12 and _is_named(before) else None


def _international(data: bytes, start: int, end: int, before: bytes) -> Span | None:
    if before[-1:].isalnum() and before[-2:-1] != b"\\":
        return None
    number = data[start:end].partition(b"x")[0]
    if number.count(b".") == 1 and number.index(b".") != 2 and b" " not in number:
        return None
    # The pattern may have taken a number that follows.
    while not _is_international(number):
        number = number.rpartition(b" ")[0]
        end = start + len(number)
        if not number:
            return None
    # A row of single digits is a table's or a diff's.
    return None if data[end : end + 1].isalnum() or number.count(b" ") > 6 else (start, end)


def _field(key: str, text: str) -> bool:
    return 9 <= len(text) <= 12 and text.isdigit() and not _PHONE_WORDS.isdisjoint(words(utf8(key))[-2:])


_EXTENSION = r"(?:x\d{1,5})?"
_AMERICAN = r"(?:(?:00)?1[ .-])?[2-9]\d\d(?:-\d{3}-|\.\d{3}\.| \d{3}-)\d{4}"

PHONE = Detector(
    "phone",
    rf"(\+[1-9]\d{{0,2}}[ .-]?(?:\(\d{{1,4}}\)[ .-]?)?\d(?:[ .-]?\d){{5,12}}{_EXTENSION})"
    rf"|((?:\([2-9]\d\d\) ?\d{{3}}[ .-]\d{{4}}|\b{_AMERICAN}){_EXTENSION})"
    r"|(\(0\d{1,4}\) ?\d{3,4}[ -]?\d{3,4}|\b0\d{1,4}(?:[ -]\d{2,8}){1,4}|\b\d{3} \d{3} \d{4}|\b\d{10,11})",
    _confirm,
    after="[ .-]",
    field=_field,
)
