"""A rule's `when` and `hours`. A test gives True, False, or None where it can't be evaluated."""

from __future__ import annotations

from sayso._model.values import is_a, plain
from sayso._policy import globs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    #: The path to an argument, an operator and its operand. `eq` is compiled to `in`. A date is kept
    #: as its sort and its ISO text, since marshal has no dates.
    Condition = tuple[tuple[str, ...], str, Any]

#: What `when` can test besides arguments, on a pattern that names the built-in tool.
FACTS = {
    "shell": ("kind", "hazard", "branch", "folder"),
    "read": ("folder", "recursive", "delete"),
    "write": ("folder", "recursive", "delete"),
}
_SORTS = {str: "text", bool: "truth", int: "number"}
_INFINITY = float("inf")
_regexes: dict[str, Any] = {}


def argument(args: Any, path: tuple[str, ...]) -> Any:
    """The value at a dotted path, or None."""
    value = args
    for name in path:
        if type(value) is dict:
            value = plain(value.get(name))
        elif type(value) is list and name.isdecimal() and int(name) < len(value):
            value = plain(value[int(name)])
        else:
            return None
    return value


def sort_of(value: Any) -> str | None:
    """Only values of one sort can be compared."""
    kind = type(value)
    if kind in _SORTS:
        return _SORTS[kind]
    if kind is float:
        return "number" if abs(value) < _INFINITY else None
    if is_a(value, "decimal", "Decimal"):
        return "number" if value.is_finite() else None
    if is_a(value, "datetime", "datetime"):
        return "local time" if value.utcoffset() is None else "instant"
    return "date" if is_a(value, "datetime", "date") else None


def operand_sort(operand: Any) -> str | None:
    return operand[0] if type(operand) is tuple else sort_of(operand)


def comparable(operand: Any, value: Any) -> Any:
    if type(operand) is tuple:
        import datetime

        return (datetime.date if operand[0] == "date" else datetime.datetime).fromisoformat(operand[1])
    # 0.1 in the file means a tenth, which the float nearest to it is not.
    if type(operand) is float and is_a(value, "decimal", "Decimal"):
        from decimal import Decimal

        return Decimal(repr(operand))
    return operand


def regex(source: str) -> Any:
    compiled = _regexes.get(source)
    if compiled is None:
        import re2

        options = re2.Options()
        options.log_errors = False
        if len(_regexes) > 20_000:
            _regexes.clear()
        compiled = _regexes[source] = re2.compile(source.encode(), options)
    return compiled


def holds(operator: str, operand: Any, value: Any) -> bool | None:
    sort = "text" if type(value) is str else sort_of(value)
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


def fact_holds(tests: tuple[tuple[str, Any], ...], values: tuple[Any, ...], strict: bool) -> bool:
    """A fact can have several values, as a push has branches. An allow needs all, and others need one."""
    for value in values:
        for operator, operand in tests:
            result = holds(operator, operand, value)
            if result is False or (result is None and not strict):
                if strict:
                    break
                return False
        else:
            if strict:
                return True
    return bool(values) and not strict


def within_hours(hours: tuple[int, int, str], now: float) -> bool:
    from sayso._model.windows import wall_clock

    start, end, zone = hours
    clock = wall_clock(now, zone)
    minute = clock.hour * 60 + clock.minute
    return start <= minute < end if start < end else minute >= start or minute < end
