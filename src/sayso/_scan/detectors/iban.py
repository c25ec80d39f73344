"""International bank account numbers: the country's length, and the mod-97 checksum."""

from __future__ import annotations

from typing import Any

from sayso._scan.detector import START, WIDE_SPACES, Detector, Span

_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_LENGTHS = {code.encode(): length for length, codes in _COUNTRIES.items() for code in codes.split()}
#: For the checksum, A stands for 10 and Z for 35.
_AS_DIGITS = [str(int(chr(code), 36)) if chr(code).isalnum() else "" for code in range(128)]
_GAPS = f" -{WIDE_SPACES}".encode()
_CODES = "|".join(" ".join(_COUNTRIES.values()).split())


def _confirm(match: Any, before: bytes) -> Span | None:
    start, end = match.span(1)
    data = match.string
    written = data[start:end].upper()
    # Part of a UUID.
    if b"-" in written and data[start:end].islower():
        return None
    length = _LENGTHS[written[:2]]
    # The pattern may have taken words that follow the number.
    while len(number := written.translate(None, _GAPS)) > length:
        written = written[: length - len(number)].rstrip(_GAPS)
    end = start + len(written)
    if len(number) < length or data[end : end + 1].isalnum():
        return None
    return (start, end) if int((number[4:] + number[:4]).decode().translate(_AS_DIGITS)) % 97 == 1 else None


IBAN = Detector(
    "iban",
    START + rf"((?:{_CODES}|{_CODES.lower()})\d\d(?:[ {WIDE_SPACES}-]?[A-Za-z0-9]){{11,29}})",
    _confirm,
)
