"""Exact amounts of money, tokens and other units.

An amount is an integer count of 10⁻¹⁸ units, so adding amounts never rounds.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from sayso._model.errors import InputError
from sayso._model.text import shorten

PLACES = 18
ONE: int = 10**PLACES
_DIGITS = 30


def amount_of(value: Any, name: str) -> int:
    """Convert an int, float or Decimal of 0 or more to an amount. `name` is for the error message.

    A float is taken as the digits that it prints as, so 0.1 is exactly one tenth.
    """
    if isinstance(value, int) and not isinstance(value, bool):
        if 0 <= value < 10**_DIGITS:
            return int(value) * ONE
        shown = str(value) if value.bit_length() < 256 else "a number so large"
    elif isinstance(value, float | Decimal):
        shown = repr(float(value)) if isinstance(value, float) else str(value)
        if shown.lstrip("-")[:1].isdigit() and 0 <= value < 10**_DIGITS:
            return _rounded_up(shown.lstrip("-").lower())
    else:
        shown = (
            "text" if isinstance(value, str) else "nothing" if value is None else f"a {type(value).__name__}"
        )
    raise InputError(f"{name} must be a finite number from 0 to 1e{_DIGITS}, not {shorten(shown, 40)}")


def whole_number(value: object, name: str, least: int = 0) -> int:
    """Return `value` if it is an int of at least `least`, and raise InputError otherwise."""
    if type(value) is not int or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r:.60}")
    return value


def _rounded_up(number: str) -> int:
    """Convert a number such as "1.5e-3" to an amount, rounding up past the last decimal place."""
    mantissa, _, exponent = number.partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    if not digits:
        return 0
    kept = max(0, len(digits) + int(exponent or 0) - len(fraction) + PLACES)
    return int(digits[:kept].ljust(kept, "0") or 0) + bool(digits[kept:].strip("0"))


def write(amount: int) -> str:
    """Format an amount as a decimal number, for people and for the store."""
    whole, fraction = divmod(amount, ONE)
    return f"{whole}.{fraction:0{PLACES}}".rstrip("0") if fraction else str(whole)


def read(text: str) -> int:
    """Parse what `write` returned."""
    whole, _, fraction = text.partition(".")
    return int(whole + fraction.ljust(PLACES, "0"))


def as_decimal(amount: int) -> Decimal:
    return Decimal(write(amount))


def divide_up(amount: int, by: int) -> int:
    return -(-amount // by)


def figure(amount: Decimal, unit: str) -> str:
    """Write an amount for people. It is never rounded, or a limit with room left could look used up."""
    whole, _, fraction = f"{amount:,f}".partition(".")
    fraction = fraction.rstrip("0")
    return f"${whole}.{fraction:0<2}" if unit == "usd" else f"{whole}.{fraction}".rstrip(".")
