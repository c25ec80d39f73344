"""Deciding whether shell arithmetic is harmless.

Bash evaluates a variable's value as an expression in turn, and runs any command substitution that it meets
in an array subscript there. So an expression is harmless only if every value in it is known.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from sayso._analysis.shell.values import HOLE, Content, origin_of


def is_harmless(expression: str, values: Iterable[str]) -> bool:
    """Say whether an expression can't run a command, given the values of the variables that it names."""
    if not _is_known(expression) or "[" in expression:
        return False
    return all(_is_known(value) and not value.strip("0123456789 -" + HOLE) for value in values)


def may_assign(expression: str) -> bool:
    for comparison in ("==", "!=", " <=", " >="):
        expression = expression.replace(comparison, " ")
    return "=" in expression or "++" in expression or "--" in expression


def _is_known(value: str) -> bool:
    if HOLE in value:
        origin = origin_of(value)
        if origin.content not in (Content.TOKEN, Content.INHERITED) or origin.secret or origin.hints:
            return False
    return "$" not in value and "`" not in value


def variable_names(expression: str) -> list[str]:
    return [name for name in dict.fromkeys(re.findall(r"\w+", expression)) if not name[0].isdigit()]
