"""Compiling a rule's `when` table into conditions."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from typing import Any

from sayso._analysis.resolve_path import FOLDERS
from sayso._analysis.shell import catalog, parts
from sayso._policy import conditions, patterns
from sayso._policy.conditions import NESTING, Condition, Moment, Test
from sayso._policy.document import Fault, show, suggest
from sayso._policy.kinds import KINDS
from sayso._policy.match import globs, words
from sayso._policy.match.commands import CommandPattern
from sayso._policy.match.pattern import Pattern
from sayso._text.toml_lines import Key

OPERATORS = ("eq", "in", "gt", "gte", "lt", "lte", "glob", "regex", "exists", *NESTING)
_FACT_WORDS = {
    "kind": tuple(parts.KINDS),
    "hazard": tuple(parts.HAZARDS),
    "folder": FOLDERS,
    "routine": catalog.ROUTINES,
}
#: Other languages' words for combining tests, in lower case and without punctuation. Taken for the name
#: of a field, such a word would make a rule that never holds, or one that always does.
_LOGIC_WORDS = frozenset(
    {*NESTING, "and", "or", "nor", "none", "some", "every", "each", "anyof", "allof", "oneof", "noneof"}
    | {"ne", "neq", "nin", "notin", "isnot", "contains"}
)
#: A name in a path that is written as a wildcard or a subscript.
_NOT_A_NAME = re.compile(r"\*+|.*\[(\*|-?\d+)\]")


def compile_when(table: dict[str, Any]) -> list[tuple[Condition, Key]]:
    """Return the conditions in a `when` table, each with its key in the file."""
    found: list[tuple[Condition, Key]] = []
    for name, value in table.items():
        key = ("when", name)
        if isinstance(value, dict) and _is_logic_word(name) and not value.keys() <= set(OPERATORS):
            raise Fault(
                f"{show(name)} can't combine arguments; write a rule for each case, with tests such as "
                f'{{ to = {{ not = "x" }} }}. For a field of an argument of that name, write "{name}.FIELD"',
                *key,
            )
        found += _tests(value, _path(name, key), key)
    return found


def _is_logic_word(name: str) -> bool:
    return name.lower().strip("$").replace("_", "").replace("-", "") in _LOGIC_WORDS


def _incomplete(key: Key) -> Fault:
    return Fault(f"the condition on {show(key[-1])} is incomplete; write {{ amount = {{ lte = 50 }} }}", *key)


def _path(name: str, key: Key) -> tuple[str, ...]:
    path = tuple(name.split("."))
    if "" in path:
        raise _incomplete(key)
    if any(map(_NOT_A_NAME.fullmatch, path)):
        raise Fault(f'{show(name)} is not a path; write "to.0" for one item, or use "all" or "any"', *key)
    return path


def _tests(given: Any, path: tuple[str, ...], key: Key) -> Iterator[tuple[Condition, Key]]:
    """Yield the conditions on the value at `path`, from a bare value or a table of operators and fields."""
    if not isinstance(given, dict):
        yield Condition(path, *_operation("in" if isinstance(given, list) else "eq", given, key)), key
        return
    if not given:
        raise _incomplete(key)
    for name, value in given.items():
        here = (*key, name)
        if name in NESTING:
            inner = sorted((test for test, _ in _tests(value, (), here)), key=lambda test: test[:2])
            yield Condition(path, name, tuple(inner)), here
        elif name in OPERATORS and not isinstance(value, dict):
            yield Condition(path, *_operation(name, value, here)), here
        elif not isinstance(value, dict):
            raise Fault(f"unknown operator {show(name)}; {suggest(name, OPERATORS)}", *here)
        elif _is_logic_word(name):
            field = f"for a field of that name, write {show('.'.join((*path, name)))}"
            raise Fault(f"unknown operator {show(name)}; use all, any or not, or {field}", *here)
        elif name in OPERATORS and not value.keys() <= set(OPERATORS):
            raise Fault(f'"{name}" takes a value, not a table', *here)
        else:
            yield from _tests(value, (*path, *_path(name, here)), here)


def _operand(value: Any, key: Key) -> Any:
    sort = conditions.sort_of(value)
    if sort is None:
        raise Fault(
            f"{show(value)} can't be compared; use a string, finite number, true, false or date", *key
        )
    return Moment(sort, value.isoformat()) if isinstance(value, datetime.date) else value


def _operation(operator: str, value: Any, key: Key) -> tuple[str, Any]:
    if operator == "exists":
        if not isinstance(value, bool):
            raise Fault(f'"exists" takes true or false, not {show(value)}', *key)
        return operator, value
    if operator in ("eq", "in"):
        if operator == "in" and not (isinstance(value, list) and value):
            raise Fault('"in" takes a list with at least one value', *key)
        sorts: dict[Any, set[Any]] = {}
        for choice in value if operator == "in" else [value]:
            operand = _operand(choice, key)
            sorts.setdefault(conditions.operand_sort(operand), set()).add(operand)
        return "in", {sort: frozenset(choices) for sort, choices in sorts.items()}
    if operator not in ("glob", "regex"):
        if isinstance(value, str | bool):
            raise Fault(f'"{operator}" takes a number or a date, with no quotes, not {show(value)}', *key)
        return operator, _operand(value, key)
    if not isinstance(value, str) or len(value) > patterns.MAX_PATTERN:
        raise Fault(f'"{operator}" takes a string of at most {patterns.MAX_PATTERN:,} characters', *key)
    if operator == "glob":
        return operator, globs.parse(value)
    try:
        conditions.regex(value)
    except conditions.RegexError as error:
        raise Fault(f"bad regex {show(value)}: {show(error)}; the syntax is RE2's", *key) from None
    return operator, value


def separate_facts(
    tests: list[tuple[Condition, Key]], tool: str
) -> tuple[tuple[Condition, ...], dict[str, tuple[Test, ...]]]:
    """Separate tests of arguments from tests of facts, so that an argument can't pose as a fact."""
    names = KINDS[tool].facts if tool in KINDS else ()
    when = []
    facts: dict[str, tuple[Test, ...]] = {}
    for (path, operator, operand), key in sorted(tests, key=lambda test: test[0][:2]):
        name = path[0]
        if name in names:
            _check_fact(name, Condition(path[1:], operator, operand), key)
            facts[name] = (*facts.get(name, ()), Test(operator, operand))
        elif (
            names
            and KINDS[tool].needs_folder
            and len(path) == 1
            and any(name in kind.facts for kind in KINDS.values())
        ):
            raise Fault(f'a {tool} rule can\'t test "{name}"; it has {", ".join(names)}', *key)
        else:
            when.append(Condition(path, operator, operand))
    if "folder" in facts:
        # Test the folder last, because it reads the disk.
        facts["folder"] = facts.pop("folder")
    return tuple(when), facts


def _check_fact(name: str, test: Condition, key: Key) -> None:
    fields, operator, operand = test
    if fields:
        raise Fault(f"unknown operator {show(fields[0])}; {suggest(fields[0], OPERATORS)}", *key)
    if operator == "exists" and key[-1] == "exists" and name in ("hazard", "branch", "routine"):
        return
    if operator == "not":
        if name in ("hazard", "routine"):
            raise Fault(f'most commands have no "{name}"; test that with {{ exists = false }}', *key)
        for inner in operand:
            _check_fact(name, inner, key)
    elif name in ("recursive", "delete", "public_key"):
        if operator != "in" or list(operand) != ["truth"]:
            raise Fault(f'"{name}" is true or false', *key)
    elif operator not in ("glob", "regex") and (operator != "in" or list(operand) != ["text"]):
        raise Fault(f'"{name}" is a string; test it with eq, in, glob, regex or not', *key)
    elif operator == "in" and name in _FACT_WORDS:
        for word in sorted(operand["text"] - set(_FACT_WORDS[name])):
            raise Fault(f"unknown {name} {show(word)}; {suggest(word, _FACT_WORDS[name])}", *key)


def means_current_branch(pattern: Pattern, facts: dict[str, tuple[Test, ...]]) -> bool:
    """Whether a rule that tests `branch` picks out other commands than a push, by `kind` or by its pattern.

    A rule that doesn't is about pushes alone. Otherwise "deny on main" would deny every command there.
    """
    if "branch" not in facts:
        return False
    if "kind" in facts:
        return any(conditions.fact_holds(facts["kind"], (it,), False) for it in parts.KINDS if it != "push")
    if not isinstance(pattern, CommandPattern):
        return False
    start, push = pattern.glob[0], words.spell(("git", "push"))
    if push.startswith(start) and len(pattern.glob) > 1:
        # A wildcard stands where the subcommand may be, so the rest decides: `git * commit *`.
        return words.spell(("commit",)) in "".join(pattern.glob)
    return "push" not in "".join(pattern.glob)
