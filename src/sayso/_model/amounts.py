"""Exact amounts, as whole numbers of 10⁻¹⁸: money never meets a float, and no hook loads `decimal`."""

from __future__ import annotations

from sayso._model.errors import InputError
from sayso._model.text import shorten
from sayso._model.values import is_a

TYPE_CHECKING = False
if TYPE_CHECKING:
    from decimal import Decimal
    from typing import Any

PLACES = 18
ONE: int = 10**PLACES
_DIGITS = 30


def amount_of(value: Any, name: str) -> int:
    """An int, float or Decimal of 0 or more. A float counts as the digits that it prints as."""
    if isinstance(value, int) and not isinstance(value, bool):
        if 0 <= value < 10**_DIGITS:
            return int(value) * ONE
        shown = str(value) if value.bit_length() < 256 else "a number so large"
    elif isinstance(value, float) or is_a(value, "decimal", "Decimal"):
        shown = repr(float(value)) if isinstance(value, float) else str(value)
        if shown.lstrip("-")[:1].isdigit() and 0 <= value < 10**_DIGITS:
            return _rounded_up(shown.lstrip("-").lower())
    else:
        shown = (
            "text" if isinstance(value, str) else "nothing" if value is None else f"a {type(value).__name__}"
        )
    raise InputError(f"{name} must be a finite number from 0 to 1e{_DIGITS}, not {shorten(shown, 40)}")


def whole_number(value: object, name: str, least: int = 0) -> int:
    if type(value) is not int or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r:.60}")
    return value


def _rounded_up(number: str) -> int:
    mantissa, _, exponent = number.partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    if not digits:
        return 0
    kept = max(0, len(digits) + int(exponent or 0) - len(fraction) + PLACES)
    return int(digits[:kept].ljust(kept, "0") or 0) + bool(digits[kept:].strip("0"))


def write(amount: int) -> str:
    """As people write it, and as the store keeps it."""
    whole, fraction = divmod(amount, ONE)
    return f"{whole}.{fraction:0{PLACES}}".rstrip("0") if fraction else str(whole)


def read(text: str) -> int:
    whole, _, fraction = text.partition(".")
    return int(whole + fraction.ljust(PLACES, "0"))


def as_decimal(amount: int) -> Decimal:
    from decimal import Decimal

    return Decimal(write(amount))


def divide_up(amount: int, by: int) -> int:
    return -(-amount // by)
