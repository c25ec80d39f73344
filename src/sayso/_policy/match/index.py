"""Finding the rules that match a subject, in a time that doesn't grow with the number of rules.

Rules with the same pattern form a group, and a glob index finds the groups. Within a large group each
rule is indexed again, by the test of an argument or of the scope that the fewest others share. The
indexes may return too much but never too little, and `RuleIndex.find` checks each candidate.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection
from typing import Any, Literal

import msgspec

from sayso._model.call import Scope
from sayso._policy import conditions
from sayso._policy.match import globs
from sayso._policy.match.commands import PIPELINE
from sayso._policy.match.globs import GlobIndex
from sayso._policy.match.pattern import NAME, Match
from sayso._policy.match.rules import CompiledRule, Terms, scope_values
from sayso._policy.subjects import Command, Subject

#: A group with this many rules is indexed by its rules' tests.
_LARGE_GROUP = 3

#: What a test looks at: the path to an argument, or the name of a field of the scope.
Source = tuple[str, ...] | str


class Matches(msgspec.Struct):
    """A subject, the rules that match it, and the ask and deny rules that might match at run time.

    For a write that replaces a file, `unreadable` has the rules that keep that file from being read.
    """

    subject: Subject
    sure: list[CompiledRule]
    possible: list[CompiledRule]
    unreadable: list[CompiledRule] = []


class RuleIndex:
    """All the rules of a policy."""

    def __init__(self, rules: list[CompiledRule]) -> None:
        self.rules = rules
        alike: dict[object, list[CompiledRule]] = {}
        for rule in rules:
            alike.setdefault((rule.pattern.meaning(), rule.strict), []).append(rule)
        self._groups = [_Group(members) for members in alike.values()]
        by_form: dict[str, list[tuple[globs.Glob, int]]] = {NAME: []}
        #: The groups of ask and deny rules, by the form of their pattern.
        self._strict: dict[str, list[int]] = {}
        for number, group in enumerate(self._groups):
            form = group.pattern.form
            if form != PIPELINE:
                by_form.setdefault(form, []).append((group.pattern.index_glob(), number))
            if group.strict:
                self._strict.setdefault(form, []).append(number)
        self._forms = {form: GlobIndex(numbered) for form, numbered in by_form.items()}

    def named(self, name: str) -> list[CompiledRule]:
        """Return every rule whose pattern may be this tool's name, whatever its other terms."""
        return [rule for number in self._forms[NAME].candidates(name) for rule in self._groups[number].rules]

    def find(self, subject: Subject, scope: Scope, seen: Collection[str], now: float | None) -> Matches:
        matches = Matches(subject, [], [])
        for number in self._candidates(subject):
            group = self._groups[number]
            result = group.pattern.touches(subject) if group.strict else group.pattern.covers(subject)
            if not result:
                continue
            found = matches.possible if result is Match.MAYBE else matches.sure
            for rule in group.candidates(subject.args, scope):
                if not rule.conditional or rule.applies(subject, scope, seen, now):
                    found.append(rule)
        if subject.replaces:
            matches.unreadable = self._against_reading(subject.replaces, scope, seen, now)
        return matches

    def _against_reading(
        self, file: Subject, scope: Scope, seen: Collection[str], now: float | None
    ) -> list[CompiledRule]:
        """Return the rules that name a file, if one of them asks or denies.

        If no rule matches at all, return the allow rules that name the file as an exception.
        """
        if sure := self.find(file, scope, seen, now).sure:
            named = [rule for rule in sure if rule.pattern.is_narrow()]
            return named if any(rule.strict for rule in named) else []
        return [
            rule
            for rule in self.named("read")
            if not rule.strict and any(it.is_narrow() and it.touches(file) for it in rule.terms.excepts)
        ]

    def _candidates(self, subject: Subject) -> set[int]:
        found: set[int] = set()
        for name in subject.names:
            found.update(self._forms[NAME].candidates(name))
        if isinstance(subject, Command):
            found.update(self._strict.get(PIPELINE, ()))
        if subject.vague:
            found.update(self._strict.get(subject.kind, ()))
        if subject.kind in self._forms:
            for text in subject.index_texts():
                found.update(self._forms[subject.kind].candidates(text))
        return found


class _Lookup(msgspec.Struct):
    """One way to index a rule: `keys` are values, globs or one range, for values of the given `sorts`."""

    source: Source
    how: Literal["in", "glob", "range"]
    sorts: tuple[str, ...]
    keys: tuple[Any, ...]


class _Group:
    """The allow rules, or the ask and deny rules, that have one pattern."""

    def __init__(self, rules: list[CompiledRule]) -> None:
        self.rules = rules
        self.pattern, self.strict = rules[0].pattern, rules[0].strict
        options = [_lookups(rule.terms) if len(rules) >= _LARGE_GROUP else [] for rule in rules]
        shared = Counter((it.source, key) for lookups in options for it in lookups for key in it.keys)

        def rivals(lookup: _Lookup) -> float:
            if lookup.how == "range" and lookup.keys[0][1] - lookup.keys[0][0] == math.inf:
                return len(rules) / 2
            return max(shared[lookup.source, key] for key in lookup.keys)

        self._unindexed = [rule for rule, lookups in zip(rules, options, strict=True) if not lookups]
        chosen: dict[Source, dict[int, _Lookup]] = {}
        for number, lookups in enumerate(options):
            if lookups:
                best = min(lookups, key=rivals)
                chosen.setdefault(best.source, {})[number] = best
        self._indexes = [_ValueIndex(source, lookups, self.strict) for source, lookups in chosen.items()]

    def candidates(self, args: dict[str, Any], scope: Scope) -> list[CompiledRule]:
        if not self._indexes:
            return self._unindexed
        numbers = {number for index in self._indexes for number in index.candidates(args, scope)}
        return self._unindexed + [self.rules[number] for number in sorted(numbers)]


class _ValueIndex:
    """Finds a group's rules by the value of one argument, or of one field of the scope."""

    def __init__(self, source: Source, lookups: dict[int, _Lookup], strict: bool) -> None:
        self._source = source
        self._exact: dict[Any, list[int]] = {}
        #: An ask or deny rule also applies when the value is of a sort that it can't compare.
        self._unless_sorts: dict[tuple[str, ...], list[int]] = {}
        wild: list[tuple[globs.Glob, int]] = []
        ranges: list[tuple[tuple[float, float], int]] = []
        for number, lookup in lookups.items():
            for key in lookup.keys:
                if lookup.how == "in":
                    self._exact.setdefault(key, []).append(number)
                else:
                    (wild if lookup.how == "glob" else ranges).append((key, number))
            if strict and lookup.sorts:
                self._unless_sorts.setdefault(lookup.sorts, []).append(number)
        self._globs = GlobIndex(wild)
        self._rows = _in_rows(ranges)

    def candidates(self, args: dict[str, Any], scope: Scope) -> list[int]:
        if isinstance(self._source, str):
            return [
                number
                for text in scope_values(scope, self._source)
                for number in self._globs.candidates(text)
            ]
        value = conditions.argument(args, self._source)
        sort = conditions.sort_of(value)
        key = _key(sort, value)
        found = list(self._exact.get(key, ()))
        if sort == "text":
            found += self._globs.candidates(value)
        elif sort == "number":
            for row in self._rows:
                found += row.numbers[bisect_left(row.highs, key) : bisect_right(row.lows, key)]
        for sorts, numbers in self._unless_sorts.items():
            if sort not in sorts:
                found += numbers
        return found


class _Row(msgspec.Struct):
    """Ranges whose low and high ends are both sorted, so two bisections find those containing a number."""

    lows: list[float] = []
    highs: list[float] = []
    numbers: list[int] = []


def _in_rows(ranges: list[tuple[tuple[float, float], int]]) -> list[_Row]:
    rows: list[_Row] = []
    for (low, high), number in sorted(ranges):
        at = bisect_left(rows, -high, key=lambda row: -row.highs[-1])
        if at == len(rows):
            rows.append(_Row())
        rows[at].lows.append(low)
        rows[at].highs.append(high)
        rows[at].numbers.append(number)
    return rows


def _as_float(value: Any) -> float:
    """Convert a number to a float. Rounding keeps equal numbers equal, and never reverses their order."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _key(sort: str | None, value: Any) -> Any:
    return _as_float(value) if sort == "number" else value if sort in ("text", "truth") else sort


def _regex_glob(source: str) -> globs.Glob | None:
    """Return a glob for the literal text that a regular expression starts with."""
    if "|" in source:
        return None
    body = source.removeprefix("^")
    end = next((at for at, char in enumerate(body) if char in "\\.^$*+?()[]{}"), len(body))
    # Drop the last character if a quantifier could make it optional, as in `ab?` or `ab(?i)?`.
    text = body[:end] if body[end : end + 1] in ("", "$", ".", "[", "+") else body[: max(end - 1, 0)]
    if not text:
        return None
    return (text, "") if body != source else ("", text, "")


def _lookups(terms: Terms) -> list[_Lookup]:
    """Return every way in which a rule with these terms could be indexed."""
    found = [_Lookup(field, "glob", (), choices) for field, choices in terms.scope.items()]
    bounds: dict[Any, list[float]] = {}
    for path, operator, operand in terms.when:
        if operator == "in":
            keys = {_key(sort, choice) for sort, choices in operand.items() for choice in choices}
            found.append(_Lookup(path, "in", tuple(sorted(operand)), tuple(keys)))
        elif operator in ("glob", "regex"):
            glob = operand if operator == "glob" else _regex_glob(operand)
            if glob:
                found.append(_Lookup(path, "glob", ("text",), (glob,)))
        elif conditions.operand_sort(operand) == "number":
            bounds.setdefault(path, [-math.inf, math.inf])[operator[0] == "l"] = _as_float(operand)
    return found + [_Lookup(path, "range", ("number",), (tuple(ends),)) for path, ends in bounds.items()]
