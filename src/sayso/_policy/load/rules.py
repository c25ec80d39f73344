"""Compiling a [[rule]] table, or an item of `allow`, `ask` or `deny`: one rule for each pattern."""

from __future__ import annotations

import datetime
import re
from typing import Any

import msgspec

from sayso._model.decision import Rule
from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._policy import decide, patterns, selectors
from sayso._policy.conditions import Hours, Moment
from sayso._policy.document import Fault, show
from sayso._policy.kinds import KINDS
from sayso._policy.match.pattern import Pattern
from sayso._policy.match.rules import NO_TERMS, CompiledRule, Terms
from sayso._policy.schema import Effect, RuleTable, Strings, listed
from sayso._policy.when import compile_when
from sayso._policy.zones import zone_named

RESERVED_IDS = {
    rule.id
    for rule in (decide.DEFAULT, decide.UNKNOWN, decide.LARGE, decide.UNREADABLE, decide.SELF_PROTECTION)
}
_HOURS = r"(\d\d?):([0-5]\d)\s*[-\u2013\u2014]\s*(\d\d?):([0-5]\d)\s+(\S+)"


def parse_all(texts: Strings | None, key: str, *, allow: bool = False) -> list[Pattern]:
    found = []
    for number, text in enumerate(listed(texts)):
        try:
            found.append(patterns.parse(text, allow=allow))
            # An allow that never matches loosens nothing, so it is left to `lint` to warn of.
            if not allow:
                patterns.check_can_match(found[-1])
        except InputError as error:
            raise Fault(str(error), key, number) from None
    return found


def compile_item(pattern: Pattern, effect: Effect, origin: str, file: int, observe: bool) -> CompiledRule:
    """Compile an item of `allow`, `ask` or `deny`."""
    rule = Rule(
        _rule_id(pattern, effect, NO_TERMS, (), True), pattern.text, effect, origin, pattern.specificity()
    )
    return CompiledRule(rule, pattern, file, observe=observe and effect != "allow")


def compile_table(table: RuleTable, origin: str, file: int, observe: bool) -> list[CompiledRule]:
    selectors.refuse_empty(table, "match", "after", "approvers", *selectors.SCOPE_FIELDS)
    if table.id is not None and (
        table.id in RESERVED_IDS or not table.id.strip() or not table.id.isprintable()
    ):
        raise Fault(f"the id {show(table.id)} can't be used; choose another", "id")
    of_asks = {
        "approvers": table.approvers,
        "self_approve": not table.self_approve,
        "always": not table.always,
    }
    for key, given in of_asks.items():
        if given and table.effect != "ask":
            raise Fault(f'"{key}" needs effect = "ask"', key)
    approvers = tuple(name.strip() for name in listed(table.approvers))
    tests = compile_when(table.when or {})
    excepts = tuple(sorted(parse_all(table.except_, "except"), key=lambda pattern: pattern.text))
    after = tuple(sorted(pattern.text for pattern in parse_all(table.after, "after")))
    hours = _hours(table.hours) if table.hours is not None else None
    expires = _expiry(table.expires) if table.expires is not None else None
    observe = (observe and table.effect != "allow") or table.mode == "observe"
    compiled = []
    for pattern in parse_all(table.match, "match", allow=table.effect == "allow"):
        selected = selectors.terms_for(table, tests, pattern)
        terms = msgspec.structs.replace(selected, excepts=excepts, after=after, hours=hours, expires=expires)
        rule_id = table.id or _rule_id(
            pattern, table.effect, terms, approvers, table.self_approve, table.always
        )
        terms = selectors.with_branch_resolved(terms, pattern)
        rule = Rule(
            rule_id,
            pattern.text,
            table.effect,
            origin,
            pattern.specificity(),
            approvers,
            table.self_approve,
            table.always,
        )
        compiled.append(CompiledRule(rule, pattern, file, terms, reason=table.reason, observe=observe))
    return compiled


def as_catch_all(compiled: CompiledRule) -> CompiledRule:
    """Lower the specificity of a preset's rule that allows a whole built-in tool, such as `shell`.

    A pattern with no wildcard normally ranks highest. The preset's `shell` would then outrank the user's
    `shell(make *)` under "specific" precedence.
    """
    old, pattern = compiled.rule, compiled.pattern
    if compiled.strict or pattern.text not in KINDS:
        return compiled
    return compiled.reported_as(Rule(old.id, old.pattern, old.effect, old.origin, len(pattern.text)))


def _stable(value: Any) -> Any:
    """Return the value in a form whose `ascii` is the same in every process."""
    if isinstance(value, dict):
        return sorted((key, _stable(item)) for key, item in value.items())
    if isinstance(value, frozenset):
        return sorted(ascii(tuple(item) if isinstance(item, Moment) else item) for item in value)
    return [_stable(item) for item in value] if isinstance(value, tuple) else value


def _rule_id(
    pattern: Pattern,
    effect: str,
    terms: Terms,
    approvers: tuple[str, ...],
    self_approve: bool,
    always: bool = True,
) -> str:
    """Return a digest of what the rule means. It leaves out its reason, mode and expiry.

    Stores keep these ids, so what goes into them, the names of the fields of Terms included, must not
    change between releases.
    """
    fields = msgspec.structs.asdict(terms)
    fields.update(excepts=tuple(excepted.text for excepted in terms.excepts), expires=None)
    given = {name: value for name, value in fields.items() if value}
    spelt = ascii(
        [pattern.text, effect, _stable(given), sorted(approvers), self_approve, *["once"] * (not always)]
    )
    return digest(spelt.encode())[:16]


def rule_label(rule: Rule) -> str:
    """Name a rule by the id that its author gave it, or else by its pattern, since a digest says nothing."""
    derived = re.fullmatch(r"[0-9a-f]{16}(@.*)?", rule.id)
    return f"{rule.pattern if derived else rule.id} ({rule.origin})"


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
