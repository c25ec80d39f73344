"""Checking a policy: rules that can never decide, and its [[test]] tables."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from sayso._model.call import Call, Scope
from sayso._model.decision import Decision
from sayso._model.text import visible
from sayso._model.values import decode
from sayso._policy import ceilings, conditions, globs, index, paths, patterns, ranking, urls
from sayso._policy.entries import Entry
from sayso._policy.patterns import NAME
from sayso._policy.policy import Policy
from sayso._policy.words import UNKNOWN

if TYPE_CHECKING:
    from sayso._policy.patterns import Pattern

_SYSTEM_FOLDERS = {"Users", "etc", "home", "opt", "private", "root", "tmp", "usr", "var"}


class Result(NamedTuple):
    origin: str
    call: Call
    expected: str
    decision: Decision

    @property
    def passed(self) -> bool:
        return self.decision.effect == self.expected


def run_tests(policy: Policy) -> list[Result]:
    """Decide each [[test]] in the policy's folder. A policy that only observes is tested as if enforced."""
    results = []
    for test in policy.tests:
        call = Call(test["tool"], decode(test["args"]), Scope(**test["scope"]), cwd=policy.root)
        # A test's `after` names earlier calls: by a rule's own pattern, or by a tool that one matches.
        earlier = [patterns.cached(text) for text in test["after"]]
        seen = {text for text in policy.after if any(_contains(patterns.cached(text), e) for e in earlier)}
        decision = policy.decide(call, seen=seen)
        decision = ceilings.hold_to_agent(policy, call, decision)
        if policy.observe and decision.observed:
            decision = decision.observed
        results.append(Result(test["origin"], call, test["expect"], decision))
    return results


def warnings(policy: Policy) -> list[str]:
    """Each starts with a file and line. What a preset holds is never warned of."""
    entries = policy.rulebook.all()
    live = [entry for entry in entries if not entry.observe and entry.expires is None]
    # One rule for each pattern, effect and file is enough, and keeps the search linear.
    alike: dict[Any, dict[tuple[int, int], Entry]] = {}
    for entry in live:
        alike.setdefault(_meaning(entry), {}).setdefault((entry.strictness, entry.layer), entry)
    plain = [entry for group in alike.values() for entry in group.values() if not entry.conditional]
    filed: dict[str, list[tuple[globs.Glob, int]]] = {}
    for number, entry in enumerate(plain):
        filed.setdefault(entry.pattern[1], []).append((index.glob_of(entry.pattern), number))
    indexes = {form: globs.build(items) for form, items in filed.items()}

    found = []
    for entry in entries:
        if policy.layers[entry.layer][2]:
            continue
        rivals = list(alike.get(_meaning(entry), {}).values())
        texts = {entry.pattern[1]: UNKNOWN.join(index.glob_of(entry.pattern))}
        texts.setdefault(NAME, patterns.built_in(entry.pattern) or "")
        for form in texts.keys() & indexes.keys():
            near = (plain[number] for number in sorted(globs.candidates(indexes[form], texts[form])))
            rivals += [other for other in near if _takes_in(other, entry)]
        fault = next(_faults(entry, rivals, policy), None)
        if fault:
            found.append(visible(f'{entry.rule.origin}: {entry.rule.effect} "{entry.rule.pattern}" {fault}'))
    return found


def _meaning(entry: Entry) -> tuple[Any, ...]:
    terms = entry.when, entry.facts, entry.excepts, entry.scope, entry.after, entry.hours
    return entry.pattern[1:], repr(terms)


def _identity(entry: Entry) -> tuple[Any, ...]:
    return entry.rule.id, entry.rule.pattern, entry.layer


def _faults(entry: Entry, rivals: list[Entry], policy: Policy) -> Iterator[str]:
    text, form, spec = entry.pattern
    if entry.expired(None):
        yield "has expired; remove it, or move its date"
    if entry.observe and not entry.strict:
        yield "allows nothing, as it only observes"
    for pattern in entry.excepts:
        if _contains(pattern, entry.pattern):
            yield f'can never match: its exception "{pattern[0]}" takes in all of it'
    if name := _contradiction(entry):
        yield f'has conditions on "{name}" that no value meets'
    for other in sorted(rivals, key=lambda other: (other.rank, other.rule.origin), reverse=True):
        where = f'{other.rule.effect} "{other.rule.pattern}" ({other.rule.origin})'
        if other.strictness != entry.strictness and ranking.winner([entry, other], policy.layers) is other:
            outranked = other.strictness < entry.strictness and other.pattern[1] == NAME and form != NAME
            hint = f'; write "{other.rule.pattern}(*)" there to rank it lower' if outranked else ""
            yield f"can never decide: {where} always wins{hint}"
        elif other is not entry and _identity(other) == _identity(entry):
            yield f"repeats {where}"
    meant = patterns.HOSTS_NAMES.get(text.lower(), text.lower())
    if form == NAME and text[0].isupper() and meant in patterns.BUILT_IN:
        yield f'does not match the built-in tool; did you mean "{meant}"?'
    if form in ("read", "write") and "(/" in text and spec[0] == paths.WORKSPACE and spec[1]:
        first = spec[1][0]
        if first in _SYSTEM_FOLDERS and not os.path.exists(os.path.join(policy.root, first)):
            yield 'starts at the workspace root; start an absolute path with "//"'


def _contradiction(entry: Entry) -> str | None:
    tests: dict[str, list[tuple[str, Any]]] = {name: list(found) for name, found in entry.facts.items()}
    for path, operator, operand in entry.when:
        tests.setdefault(".".join(path), []).append((operator, operand))
    for name, found in tests.items():
        lists = [operand for operator, operand in found if operator == "in"]
        lows = [(operand, operator == "gt") for operator, operand in found if operator in ("gt", "gte")]
        highs = [(operand, operator == "lt") for operator, operand in found if operator in ("lt", "lte")]
        sorts = {conditions.operand_sort(bound) for bound, _ in lows + highs}
        sorts |= {"text" for operator, _ in found if operator in ("glob", "regex")}
        if len(sorts) > 1:
            return name
        if lists:
            values = [conditions.comparable(choice, None) for some in lists[0].values() for choice in some]
            if not any(all(conditions.holds(*test, value) for test in found) for value in values):
                return name
        for low, above in lows:
            for high, below in highs:
                start, end = conditions.comparable(low, None), conditions.comparable(high, None)
                if start > end or (start == end and (above or below)):
                    return name
    return None


def _takes_in(other: Entry, entry: Entry) -> bool:
    """Whether `other` matches wherever `entry` does. An ask or deny rule reaches further than an allow."""
    if entry.strict and not other.strict and other.pattern[1] != NAME:
        return False
    return _contains(other.pattern, entry.pattern, in_workspace=not entry.strict)


def _contains(outer: Pattern, inner: Pattern, *, in_workspace: bool = False) -> bool:
    """Whether `outer` surely matches all that `inner` does: it fits with each wildcard taken as a letter."""
    if outer[1:] == inner[1:]:
        return True
    if outer[1] == NAME and inner[1] != NAME:
        return patterns.names_tool(outer, (patterns.built_in(inner) or "",))
    if outer[1] != inner[1]:
        return False
    if outer[1] in ("read", "write"):
        return _contains_paths(outer[2], inner[2], in_workspace)
    if outer[1] == "fetch":
        scheme, hosts, port, path = inner[2]
        address = scheme or UNKNOWN, UNKNOWN.join(hosts), port, UNKNOWN.join(path or ("/", ""))
        return urls.fits(outer[2], address, bool(scheme))
    return globs.fits(outer[2], UNKNOWN.join(inner[2]))


def _contains_paths(outer: paths.PathPattern, inner: paths.PathPattern, in_workspace: bool) -> bool:
    anchors = outer[0], inner[0]
    if outer[0] not in (inner[0], paths.ANYWHERE) and not (
        in_workspace and anchors == (paths.WORKSPACE, paths.ANYWHERE)
    ):
        return False
    tokens = [token for segment in outer[1] if isinstance(segment, tuple) for token in segment]
    if not all(token == "*" or paths.is_literal(token) for token in tokens):
        return False
    for depth in (0, 1, len(outer[1]) + 1):
        names: list[str] = []
        for segment in inner[1]:
            if isinstance(segment, tuple):
                names.append("".join(token[0] if paths.is_literal(token) else UNKNOWN for token in segment))
            else:
                names += [UNKNOWN] * depth if segment is None else [segment]
        if not paths.fits(outer[1], tuple(names), False):
            return False
    return True
