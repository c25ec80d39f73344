"""One pattern of one rule, ready to be matched and ranked."""

from __future__ import annotations

import time
from collections.abc import Collection
from functools import cached_property

import msgspec

from sayso._model.call import Scope
from sayso._model.decision import STRICTNESS, Rule
from sayso._policy import conditions, patterns
from sayso._policy.match import globs
from sayso._policy.match.pattern import Pattern
from sayso._policy.subjects import Subject
from sayso._scan.record import mask_text

ALLOW, ASK, DENY = range(3)
#: The file's number for rules that come from no file.
NO_FILE = -1


class Terms(msgspec.Struct, frozen=True):
    """What must be true, besides its pattern, for a rule to apply.

    when     Tests of the call's arguments.
    facts    Tests of what sayso works out about a subject, by the name of the fact.
    excepts  Patterns to which the rule doesn't apply.
    scope    For each field of the call's scope, the names of which one must fit.
    after    Patterns of which an earlier call in the session must have matched one.
    """

    when: tuple[conditions.Condition, ...] = ()
    facts: dict[str, tuple[conditions.Test, ...]] = {}
    excepts: tuple[Pattern, ...] = ()
    scope: dict[str, tuple[globs.Glob, ...]] = {}
    after: tuple[str, ...] = ()
    hours: conditions.Hours | None = None
    expires: float | None = None


NO_TERMS = Terms()


class CompiledRule:
    """A rule with one pattern. A [[rule]] with several patterns gives one of these for each.

    rule     How a decision reports it.
    file     The number of the file that it is from.
    strict   Whether it asks or denies.
    firm     Whether it beats an allow under either precedence.
    """

    def __init__(
        self,
        rule: Rule,
        pattern: Pattern,
        file: int,
        terms: Terms = NO_TERMS,
        *,
        reason: str = "",
        observe: bool = False,
    ) -> None:
        self.rule = rule
        self.pattern = pattern
        self.file = file
        self.terms = terms
        self.reason = reason
        self.observe = observe
        self.strictness = STRICTNESS[rule.effect]
        self.strict = self.strictness > ALLOW
        self.firm = self.strict and bool(terms.after)
        self.conditional = terms != NO_TERMS
        # The id breaks ties, so that the order of the rules never affects a decision.
        self.rank = (self.strictness, rule.specificity, rule.id)

    @cached_property
    def _required_texts(self) -> list[str]:
        return [excepted.required_text() for excepted in self.terms.excepts]

    @classmethod
    def for_run(cls, text: str) -> CompiledRule:
        """Make the rule for one pattern of a run's allow list."""
        pattern = patterns.cached(text)
        rule = Rule(f"run:{mask_text(text)}", text, "allow", "the run's allow list", pattern.specificity())
        return cls(rule, pattern, NO_FILE)

    @classmethod
    def for_function(cls, rule: Rule, reason: str) -> CompiledRule:
        """Make a rule from a Python function's verdict on the whole call."""
        compiled = cls(rule, patterns.cached("*"), NO_FILE, reason=reason)
        # Its pattern `*` ranks lowest, so without this any allow rule could outrank the function's refusal.
        compiled.firm = compiled.strict
        return compiled

    def reported_as(self, rule: Rule) -> CompiledRule:
        """Return the same rule with another id or specificity."""
        return CompiledRule(
            rule, self.pattern, self.file, self.terms, reason=self.reason, observe=self.observe
        )

    def in_scope(self, scope: Scope) -> bool:
        for field, choices in self.terms.scope.items():
            values = scope_values(scope, field)
            if not any(globs.fits(choice, value) for value in values for choice in choices):
                return False
        return True

    def has_facts(self, subject: Subject) -> bool:
        for name, tests in self.terms.facts.items():
            if not conditions.fact_holds(tests, subject.fact(name), self.strict):
                return False
        return True

    def expired(self, now: float | None) -> bool:
        return self.terms.expires is not None and (time.time() if now is None else now) >= self.terms.expires

    def applies(self, subject: Subject, scope: Scope, seen: Collection[str], now: float | None) -> bool:
        """Whether the rule's terms are met. In doubt, an ask or deny rule applies and an allow does not."""
        if self.terms.scope and not self.in_scope(scope):
            return False
        if self.terms.after and not any(pattern in seen for pattern in self.terms.after):
            return False
        if self.terms.when:
            result = conditions.all_hold(self.terms.when, subject.args)
            if result is False or (result is None and not self.strict):
                return False
        if self.terms.facts and not self.has_facts(subject):
            return False
        for pattern in self.terms.excepts and self._likely_excepts(subject):
            if pattern.exempts(subject) if self.strict else pattern.touches(subject):
                return False
        if self.expired(now):
            return False
        return not self.terms.hours or conditions.within_hours(
            self.terms.hours, time.time() if now is None else now
        )

    def _likely_excepts(self, subject: Subject) -> Collection[Pattern]:
        """Return the exceptions that may match. A cheap substring test drops most of a long list."""
        resolved = subject.resolved
        if resolved is None or resolved.sweeps:
            return self.terms.excepts
        text = " ".join(resolved.texts)
        return [
            pattern
            for pattern, required in zip(self.terms.excepts, self._required_texts, strict=True)
            if required in text
        ]


def scope_values(scope: Scope, field: str) -> list[str]:
    value = getattr(scope, field)
    if field == "roles" and not isinstance(value, str):
        return [str(role) for role in value or ()]
    return [] if value is None else [str(value)]
