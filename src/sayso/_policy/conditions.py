"""Evaluating a rule's `when` and `hours`."""

from __future__ import annotations

import datetime
import functools
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from sayso._model.values import plain
from sayso._model.windows import wall_clock
from sayso._policy.match import globs

#: The operators whose operand is a tuple of further conditions, with paths that start at the tested value.
NESTING = ("all", "any", "not")
_SORTS = {str: "text", bool: "truth", int: "number"}


class RegexError(ValueError):
    """RE2 refused an expression."""


class Test(NamedTuple):
    """An operator and its operand. `eq` is compiled to `in`, whose operand has the choices of each sort."""

    operator: str
    operand: Any


class Condition(NamedTuple):
    """A test of the argument at a dotted path."""

    path: tuple[str, ...]
    operator: str
    operand: Any


class Moment(NamedTuple):
    """A date or time as an operand. It is kept as ISO text, since rule ids are made from that."""

    sort: str
    text: str


class Hours(NamedTuple):
    """A daily period, in minutes after midnight. It runs past midnight if it ends before it starts."""

    start: int
    end: int
    zone: str


def argument(args: Any, path: tuple[str, ...], unreachable: Any = None) -> Any:
    """Return the value at a dotted path, or None if there is none.

    If the path meets a value that it can't look into, such as a string, return `unreachable`.
    """
    value = args
    for name in path:
        if type(value) is dict:
            value = plain(value.get(name))
        elif type(value) is list and name.isdecimal():
            value = plain(value[int(name)]) if int(name) < len(value) else None
        else:
            return None if value is None else unreachable
    return value


def sort_of(value: Any) -> str | None:
    """Return the value's sort, such as "text" or "number". Only values of one sort can be compared."""
    kind = type(value)
    if kind in _SORTS:
        return _SORTS[kind]
    if kind is float:
        return "number" if math.isfinite(value) else None
    if isinstance(value, Decimal):
        return "number" if value.is_finite() else None
    if isinstance(value, datetime.datetime):
        return "local time" if value.utcoffset() is None else "instant"
    return "date" if isinstance(value, datetime.date) else None


def operand_sort(operand: Any) -> str | None:
    return operand.sort if isinstance(operand, Moment) else sort_of(operand)


def comparable(operand: Any, value: Any) -> Any:
    """Convert the operand to a type in which it can be compared with `value`."""
    if isinstance(operand, Moment):
        return (datetime.date if operand.sort == "date" else datetime.datetime).fromisoformat(operand.text)
    # 0.1 in the file means exactly a tenth, so convert the float by its text and not by its binary value.
    if type(operand) is float and isinstance(value, Decimal):
        return Decimal(repr(operand))
    return operand


@functools.lru_cache(maxsize=20_000)
def regex(source: str) -> Any:
    """Compile an RE2 expression. Raises RegexError with the cause if it is malformed."""
    # re2 is slow to import, and few policies have a regex.
    import re2  # noqa: PLC0415

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(source.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise RegexError(cause) from None


def all_hold(tests: Iterable[Condition], value: Any) -> bool | None:
    """Whether the value meets every condition, or None if that depends on one that can't be evaluated."""
    return _every(holds(operator, operand, argument(value, path, ...)) for path, operator, operand in tests)


def _every(results: Iterable[bool | None]) -> bool | None:
    found: bool | None = True
    for result in results:
        if result is False:
            return False
        found = found and result
    return found


def _opposite(result: bool | None) -> bool | None:
    return None if result is None else not result


def holds(operator: str, operand: Any, value: Any) -> bool | None:
    """Whether the value passes the test, or None if it is missing or of a sort that can't be compared.

    An ellipsis stands for a value that is out of reach, of which even `exists` can't tell.
    """
    if operator == "exists":
        return None if value is ... else (value is not None) is operand
    if operator == "not":
        return _opposite(all_hold(operand, value))
    if operator in ("all", "any"):
        if type(value) is not list:
            return None
        results = (all_hold(operand, plain(item)) for item in value)
        return _every(results) if operator == "all" else _opposite(_every(map(_opposite, results)))
    sort = sort_of(value)
    if operator == "in":
        if sort not in operand:
            return None
        if type(value) in _SORTS or type(value) is float:
            return value in operand[sort]
        return any(value == comparable(choice, value) for choice in operand[sort])
    if operator == "glob":
        return globs.fits(operand, value) if sort == "text" else None
    if operator == "regex":
        return regex(operand).search(value.encode(errors="replace")) is not None if sort == "text" else None
    if sort != operand_sort(operand):
        return None
    bound = comparable(operand, value)
    if operator == "lte":
        return bool(value <= bound)
    if operator == "lt":
        return bool(value < bound)
    return bool(value > bound if operator == "gt" else value >= bound)


def fact_holds(tests: tuple[Test, ...], values: tuple[Any, ...], strict: bool) -> bool:
    """Test a fact that can have several values, such as the branches of a push.

    For an allow rule, every value must pass. For an ask or deny rule (`strict`), one is enough, and a value
    that can't be compared counts as passing.
    """
    if not values:
        return all(test == ("exists", False) for test in tests)
    results = (_every(holds(*test, ... if value is None else value) for test in tests) for value in values)
    return any(result is not False for result in results) if strict else all(results)


def within_hours(hours: Hours, now: float) -> bool:
    start, end, zone = hours
    clock = wall_clock(now, zone)
    minute = clock.hour * 60 + clock.minute
    return start <= minute < end if start < end else minute >= start or minute < end
