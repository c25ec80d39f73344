"""Proposing conditions on the arguments of a tool whose meaning sayso can only guess from their names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from sayso._model.text import name_words

#: Words that, in the name of a tool or of an argument, say that it runs what it is given.
_RUNS_CODE = re.compile(
    r"\b(bash|sh|shell|powershell|terminal|cmd|commands?|exec|eval|evaluate|repl|script|sql|python|javascript"
    r"|js|interpreter|(run|execute) (code|query|cell))\b"
)
_CODE_ARGUMENT = re.compile(rf"{_RUNS_CODE.pattern}|^(source )?code$|^(argv|program|expression|statement)$")
#: Words that, ending the name of an argument, say where a call's effect goes.
_TARGET = re.compile(
    r"\b(to|cc|bcc|recipient|payee|email|address|phone|account|iban|wallet|url|uri|host|domain|endpoint"
    r"|destination|dest|target|channel|owner|repo|repository|branch|bucket|database|table|path|file"
    r"|filename|folder|directory|env|environment)(e?s)?$"
)
#: Words that, in the name of a tool, a subcommand or a flag, say that something is lost.
_DESTROYS = re.compile(
    r"\b(delete|del|rm|rmi|rmdir|rb|remove|destroy|drop|dropdb|down|teardown|prune|purge|clean|cleanup|clear|wipe"
    r"|erase|nuke|flush(all|db)?|truncate|reset|rollback|rewind|revoke|terminate|p?kill(all)?|uninstall|unpublish"
    r"|drain|force|hard|overwrite|abort)\b"
)
_MOST_CHOICES, _MOST_TARGETS = 3, 10
_LONGEST_CHOICE, _LONGEST_TARGET = 60, 200


def is_destructive(name: str) -> bool:
    """Whether a name such as `deleteRepo`, `db:reset` or `--force` says that something is lost."""
    return _DESTROYS.search(name_words(name)) is not None


def _leaves(args: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value with the dotted path that a condition would name."""
    for name, value in args.items():
        if isinstance(name, str) and name.isidentifier():
            if isinstance(value, dict):
                yield from _leaves(value, f"{prefix}{name}.")
            elif value is not None:
                yield prefix + name, value


def _choices(values: list[Any], most: int, longest: int) -> list[Any]:
    """Return the distinct values, or an empty list if a condition can't list them all."""
    if not all(type(it) in (str, bool, int) and len(str(it)) <= longest for it in values):
        return []
    choices = list(dict.fromkeys(values))
    return choices if len(choices) <= most else []


def terms_for_tool(tool: str, calls: list[dict[str, Any]], allow: bool) -> dict[str, Any] | None:
    """Return a rule that all the calls meet. It limits amounts to their range, and choices to those seen.

    The result is None if an allow rule would destroy something, or leave open what code is run or where
    the effect goes.
    """
    if allow and is_destructive(tool.rpartition(".")[2]):
        return None
    flat = [dict(_leaves(call)) for call in calls]
    runs_code = _RUNS_CODE.search(name_words(tool.rpartition(".")[2]))
    when: dict[str, Any] = {}
    for path in dict.fromkeys(path for call in flat for path in call):
        name, values = name_words(path.rpartition(".")[2]), [call.get(path) for call in flat]
        given = [it for it in values if it is not None]
        is_text = any(isinstance(it, str | bytes | list | tuple) for it in given)
        if allow and is_text and (runs_code or _CODE_ARGUMENT.search(name)):
            return None
        if allow and _TARGET.search(name) and not all(type(it) is bool for it in given):
            if not (targets := _choices(given, _MOST_TARGETS, _LONGEST_TARGET)):
                return None
            when[path] = {"in": targets}
        elif all(type(it) in (int, float, Decimal) for it in given) and not re.search(r"\bid$", name):
            numbers = [float(it) if isinstance(it, Decimal) else it for it in given]
            low, high = min(numbers), max(numbers)
            when[path] = {"gte": min(low, 0), "lte": high} if allow else {"gte": low}
        elif (choices := _choices(values, _MOST_CHOICES, _LONGEST_CHOICE)) and (
            not allow or 2 * len(choices) <= len(values)
        ):
            when[path] = {"in": choices}
    return {"match": tool, **({"when": when} if when else {})}
