"""Compiling a [[rule]] table, or an item of `allow`, `ask` or `deny`: one rule for each pattern."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from sayso._analysis.resolve_path import FOLDERS
from sayso._analysis.shell import parts
from sayso._model.decision import Rule
from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._policy import conditions, decide, patterns
from sayso._policy.conditions import Condition, Hours, Moment, Test
from sayso._policy.document import Fault, show, suggest
from sayso._policy.kinds import KINDS
from sayso._policy.match import globs
from sayso._policy.match.pattern import Pattern
from sayso._policy.match.rules import NO_TERMS, CompiledRule, Terms
from sayso._policy.schema import Effect, RuleTable, Strings, listed
from sayso._policy.zones import zone_named
from sayso._text.toml_lines import Key

OPERATORS = ("eq", "in", "gt", "gte", "lt", "lte", "glob", "regex")
RESERVED_IDS = {rule.id for rule in (decide.DEFAULT, decide.UNKNOWN, decide.LARGE, decide.SELF_PROTECTION)}
_SCOPE_FIELDS = {"agent": "agent", "user": "user", "role": "roles", "tenant": "tenant"}
_FACT_WORDS = {"kind": tuple(parts.KINDS), "hazard": tuple(parts.HAZARDS), "folder": FOLDERS}
_HOURS = r"(\d\d?):([0-5]\d)\s*[-\u2013\u2014]\s*(\d\d?):([0-5]\d)\s+(\S+)"


def parse_all(texts: Strings | None, key: str, *, allow: bool = False) -> list[Pattern]:
    found = []
    for number, text in enumerate(listed(texts)):
        try:
            found.append(patterns.parse(text, allow=allow))
        except InputError as error:
            raise Fault(str(error), key, number) from None
    return found


def compile_item(pattern: Pattern, effect: Effect, origin: str, layer: int, observe: bool) -> CompiledRule:
    """Compile an item of `allow`, `ask` or `deny`."""
    rule = Rule(
        _rule_id(pattern, effect, NO_TERMS, (), True), pattern.text, effect, origin, pattern.specificity()
    )
    return CompiledRule(rule, pattern, layer, observe=observe and effect != "allow")


def compile_table(table: RuleTable, origin: str, layer: int, observe: bool) -> list[CompiledRule]:
    for key in ("match", "after", "approvers", *_SCOPE_FIELDS):
        value = getattr(table, key)
        if value is not None and not (listed(value) and all(item.strip() for item in listed(value))):
            raise Fault(f'"{key}" is empty', key)
    if table.id is not None and (
        table.id in RESERVED_IDS or not table.id.strip() or not table.id.isprintable()
    ):
        raise Fault(f"the id {show(table.id)} can't be used; choose another", "id")
    for key, given in (("approvers", table.approvers), ("self_approve", not table.self_approve)):
        if given and table.effect != "ask":
            raise Fault(f'"{key}" needs effect = "ask"', key)
    approvers = tuple(name.strip() for name in listed(table.approvers))
    tests = list(_tests(table.when or {}, (), ("when",)))
    excepts = tuple(sorted(parse_all(table.except_, "except"), key=lambda pattern: pattern.text))
    after = tuple(sorted(pattern.text for pattern in parse_all(table.after, "after")))
    scope = {
        field: tuple(sorted({globs.parse(name.strip()) for name in listed(getattr(table, key))}))
        for key, field in _SCOPE_FIELDS.items()
        if getattr(table, key)
    }
    hours = _hours(table.hours) if table.hours is not None else None
    expires = _expiry(table.expires) if table.expires is not None else None
    observe = (observe and table.effect != "allow") or table.mode == "observe"
    compiled = []
    for pattern in parse_all(table.match, "match", allow=table.effect == "allow"):
        when, facts = _separate_facts(tests, pattern.tool())
        terms = Terms(when, facts, excepts, scope, after, hours, expires)
        rule_id = table.id or _rule_id(pattern, table.effect, terms, approvers, table.self_approve)
        rule = Rule(
            rule_id, pattern.text, table.effect, origin, pattern.specificity(), approvers, table.self_approve
        )
        compiled.append(CompiledRule(rule, pattern, layer, terms, reason=table.reason, observe=observe))
    return compiled


def as_catch_all(compiled: CompiledRule) -> CompiledRule:
    """Lower the specificity of a preset's rule that allows a whole built-in tool, such as `shell`.

    A pattern with no wildcard normally ranks highest. The preset's `shell` would then outrank the user's
    `shell(make *)` under "specific" precedence.
    """
    old, pattern = compiled.rule, compiled.pattern
    if compiled.strict or pattern.text not in KINDS:
        return compiled
    rule = Rule(old.id, old.pattern, old.effect, old.origin, len(pattern.text))
    return CompiledRule(
        rule, pattern, compiled.layer, compiled.terms, reason=compiled.reason, observe=compiled.observe
    )


def _stable(value: Any) -> Any:
    """Return the value in a form whose `ascii` is the same in every process."""
    if isinstance(value, dict):
        return sorted((key, _stable(item)) for key, item in value.items())
    if isinstance(value, frozenset):
        return sorted(ascii(tuple(item) if isinstance(item, Moment) else item) for item in value)
    return [_stable(item) for item in value] if isinstance(value, tuple) else value


def _rule_id(
    pattern: Pattern, effect: str, terms: Terms, approvers: tuple[str, ...], self_approve: bool
) -> str:
    """Return a digest of what the rule means. It leaves out its reason, mode and expiry.

    Stores keep these ids, so what goes into them, the names of the fields of Terms included, must not
    change between releases.
    """
    fields = msgspec.structs.asdict(terms)
    fields.update(excepts=tuple(excepted.text for excepted in terms.excepts), expires=None)
    given = {name: value for name, value in fields.items() if value}
    spelt = ascii([pattern.text, effect, _stable(given), sorted(approvers), self_approve])
    return digest(spelt.encode())[:16]


def _tests(table: dict[str, Any], path: tuple[str, ...], key: Key) -> Iterator[tuple[Condition, Key]]:
    """Yield the conditions in a `when` table, each with its key in the file."""
    for name, value in table.items():
        here = (*key, name)
        if path and name in OPERATORS and not isinstance(value, dict):
            yield Condition(path, *_operation(name, value, here)), here
        elif path and not isinstance(value, dict):
            raise Fault(f"unknown operator {show(name)}; {suggest(name, OPERATORS)}", *here)
        elif "" in name.split(".") or value == {}:
            raise Fault(
                f"the condition on {show(name)} is incomplete; write {{ amount = {{ lte = 50 }} }}", *here
            )
        elif isinstance(value, dict):
            if path and name in OPERATORS and not value.keys() <= set(OPERATORS):
                raise Fault(f'"{name}" takes a value, not a table', *here)
            yield from _tests(value, (*path, *name.split(".")), here)
        else:
            operator = "in" if isinstance(value, list) else "eq"
            yield Condition(tuple(name.split(".")), *_operation(operator, value, here)), here


def _operand(value: Any, key: Key) -> Any:
    sort = conditions.sort_of(value)
    if sort is None:
        raise Fault(
            f"{show(value)} can't be compared; use a string, finite number, true, false or date", *key
        )
    return Moment(sort, value.isoformat()) if isinstance(value, datetime.date) else value


def _operation(operator: str, value: Any, key: Key) -> tuple[str, Any]:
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


def _separate_facts(
    tests: list[tuple[Condition, Key]], tool: str
) -> tuple[tuple[Condition, ...], dict[str, tuple[Test, ...]]]:
    """Separate tests of arguments from tests of facts, so that an argument can't pose as a fact."""
    names = KINDS[tool].facts if tool in KINDS else ()
    when = []
    facts: dict[str, tuple[Test, ...]] = {}
    for (path, operator, operand), key in sorted(tests, key=lambda test: test[0][:2]):
        name = ".".join(path)
        if name in names:
            _check_fact(name, operator, operand, key)
            facts[name] = (*facts.get(name, ()), Test(operator, operand))
        elif names and any(name in kind.facts for kind in KINDS.values()):
            raise Fault(f'a {tool} rule can\'t test "{name}"; it has {", ".join(names)}', *key)
        else:
            when.append(Condition(path, operator, operand))
    if "folder" in facts:
        # Test the folder last, because it is the only fact that reads the disk.
        facts["folder"] = facts.pop("folder")
    return tuple(when), facts


def _check_fact(name: str, operator: str, operand: Any, key: Key) -> None:
    if name in ("recursive", "delete"):
        if operator != "in" or list(operand) != ["truth"]:
            raise Fault(f'"{name}" is true or false', *key)
    elif operator not in ("glob", "regex") and (operator != "in" or list(operand) != ["text"]):
        raise Fault(f'"{name}" is a string; test it with eq, in, glob or regex', *key)
    elif operator == "in" and name in _FACT_WORDS:
        for word in sorted(operand["text"] - set(_FACT_WORDS[name])):
            raise Fault(f"unknown {name} {show(word)}; {suggest(word, _FACT_WORDS[name])}", *key)


def _hours(text: str) -> Hours:
    found = re.fullmatch(_HOURS, text.strip(), re.ASCII)
    if not found:
        raise Fault('write "hours" with a time zone, as in "09:00-17:00 Europe/Berlin"', "hours")
    start, end = int(found[1]) * 60 + int(found[2]), int(found[3]) * 60 + int(found[4])
    if start >= 24 * 60 or end > 24 * 60 or start == end:
        raise Fault('"hours" needs two different times from 00:00 to 24:00', "hours")
    return Hours(start, end, zone_named(found[5], "hours"))


def _expiry(value: Any) -> float:
    try:
        moment = (
            datetime.datetime.fromisoformat(str(value)) if isinstance(value, str | datetime.date) else None
        )
    except ValueError:
        moment = None
    if moment is None:
        raise Fault('write "expires" as 2030-01-31 or 2030-01-31T18:00:00+01:00', "expires")
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
