"""JSON text: strict reading, compact writing, and the canonical form of RFC 8785.

This goes straight to the standard library's C accelerator, since `import json` brings in `re`,
which alone is a quarter of a hook's time. Its constructors are private and do change, so where a
Python doesn't take them, the `json` package does the same work.
"""

from __future__ import annotations

import _json

from sayso._model.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_SPACE = " \t\r\n"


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
    return number if abs(number) != float("inf") else _not_finite(text)


class _Strict:
    strict = True
    object_hook = array_hook = None
    object_pairs_hook = staticmethod(_unique)
    parse_float = staticmethod(_finite)
    parse_int = int
    parse_constant = staticmethod(_not_finite)


try:
    _scan: Any = _json.make_scanner(_Strict)  # type: ignore[arg-type]
except (AttributeError, TypeError):
    _scan = None  # `parse` then goes the slow way.


def parse(text: str) -> Any:
    """One JSON value. Trailing values, duplicate keys and non-finite numbers are refused."""
    bare = text.strip(_SPACE)
    try:
        value, end = _scan(bare, 0)
        if end == len(bare):
            return value
    except Exception:
        pass  # The accelerator can only describe a fault with the `json` package loaded.
    import json

    try:
        return json.loads(text, object_pairs_hook=_unique, parse_float=_finite, parse_constant=_not_finite)
    except RecursionError:
        raise InputError("JSON that is nested too deeply") from None
    except json.JSONDecodeError as error:
        from sayso._text.json_errors import cause_of

        raise InputError(f"not valid JSON: {cause_of(error)}") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _not_data(value: object) -> NoReturn:
    raise TypeError(f"a {type(value).__name__} is not JSON data")


def _write_slowly(data: Any, indent: int) -> list[str]:
    import json

    return [json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False, default=_not_data)]


try:
    _write: Any = _json.make_encoder(
        None, _not_data, _json.encode_basestring_ascii, None, ":", ",", False, False, False
    )
except (AttributeError, TypeError):
    _write = _write_slowly


def dump(data: Any) -> str:
    """JSON data as one line of ASCII, which any database, pipe or terminal can take."""
    return "".join(_write(data, 0))


def canonical(data: Any) -> bytes:
    """JSON data in the one spelling that RFC 8785 allows. A lone surrogate is kept, not refused."""
    return _canonical(data).encode("utf-8", "surrogatepass")


def _canonical(data: Any) -> str:
    if isinstance(data, str):
        return _json.encode_basestring(data)
    if isinstance(data, dict):
        keys = sorted(data) if "".join(data).isascii() else sorted(data, key=_utf16)
        return (
            "{" + ",".join([f"{_json.encode_basestring(key)}:{_canonical(data[key])}" for key in keys]) + "}"
        )
    if isinstance(data, list):
        return "[" + ",".join(map(_canonical, data)) + "]"
    return _number(data) if isinstance(data, float) else dump(data)


def _utf16(key: str) -> bytes:
    return key.encode("utf-16-be", "surrogatepass")


def _number(number: float) -> str:
    """A float as ECMAScript prints it: Python's shortest digits, with other bounds for exponents."""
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
