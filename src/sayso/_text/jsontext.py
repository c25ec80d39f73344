"""JSON text: strict parsing, compact writing, and the canonical form of RFC 8785."""

from __future__ import annotations

import json
import math
from typing import Any, NoReturn

from sayso._model.errors import InputError
from sayso._text.json_errors import cause_of


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key[:60]!r} is given twice")
            seen.add(key)
    return mapping


def _not_finite(text: str) -> NoReturn:
    raise ValueError(f"{text[:60]} is not a finite number")


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _not_finite(text)


def _not_data(value: object) -> NoReturn:
    raise TypeError(f"a {type(value).__name__} is not JSON data")


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_not_finite)
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False, default=_not_data)
_quote = json.JSONEncoder(ensure_ascii=False).encode


def parse(text: str) -> Any:
    """Parse one JSON value. Trailing values, duplicate keys and non-finite numbers raise InputError."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise InputError("JSON that is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {cause_of(error)}") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def dump(data: Any) -> str:
    """Write JSON data as one line of ASCII, which any database, pipe or terminal accepts.

    The record's hashes are computed over this text, so its format must never change.
    """
    return _ENCODER.encode(data)


def canonical(data: Any) -> bytes:
    """Write JSON data in the one form that RFC 8785 allows, except that a lone surrogate is kept.

    `json.dumps` can't do this: the RFC sorts keys by UTF-16 code units, and formats floats differently.
    """
    return _canonical(data).encode("utf-8", "surrogatepass")


def _canonical(data: Any) -> str:
    if isinstance(data, str):
        return _quote(data)
    if isinstance(data, dict):
        keys = sorted(data) if "".join(data).isascii() else sorted(data, key=_utf16)
        return "{" + ",".join([f"{_quote(key)}:{_canonical(data[key])}" for key in keys]) + "}"
    if isinstance(data, list):
        return "[" + ",".join(map(_canonical, data)) + "]"
    return _number(data) if isinstance(data, float) else dump(data)


def _utf16(key: str) -> bytes:
    return key.encode("utf-16-be", "surrogatepass")


def _number(number: float) -> str:
    """Format a float as ECMAScript does: with Python's digits, but switching to an exponent later."""
    if number == 0:
        return "0"
    mantissa, _, exponent = dump(number).partition("e")
    if not exponent:
        return mantissa.removesuffix(".0")
    power = int(exponent)
    sign, digits = "-" * (number < 0), mantissa.lstrip("-").replace(".", "")
    if 0 < power < 21:
        return sign + digits.ljust(power + 1, "0")
    if -7 < power < 0:
        return f"{sign}0.{'0' * (-power - 1)}{digits}"
    return f"{mantissa}e{power:+d}"
