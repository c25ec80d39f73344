"""One pattern of one rule, ready to be matched and ranked."""

from __future__ import annotations

import time

from sayso._model.decision import STRICTNESS, Decision, Rule
from sayso._policy import conditions, globs, patterns
from sayso._scan.record import mask_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

    from sayso._model.call import Scope
    from sayso._policy.patterns import Pattern
    from sayso._policy.subjects import Subject

ALLOW, ASK, DENY = range(3)
#: The layer of rules that come from no file.
NO_FILE = -1


class Entry:
    """`terms` holds what a rule has beyond its pattern and effect, under the names of the attributes.

    layer   Which file of the chain it is from.
    strict  Whether it asks or denies.
    firm    Whether it beats an allow under either precedence.
    alone   For a rule that names one tool, how it words its decision where no other rule matches.
    """

    __slots__ = (
        "rule",
        "pattern",
        "layer",
        "strictness",
        "strict",
        "rank",
        "firm",
        "reason",
        "observe",
        "when",
        "facts",
        "excepts",
        "clues",
        "scope",
        "after",
        "hours",
        "expires",
        "conditional",
        "alone",
    )

    def __init__(self, rule: Rule, pattern: Pattern, layer: int, terms: dict[str, Any]) -> None:
        self.rule = rule
        self.pattern = pattern
        self.layer = layer
        self.strictness = STRICTNESS[rule.effect]
        self.strict = self.strictness > ALLOW
        # The id breaks ties, so that the order of the rules never shows.
        self.rank = (self.strictness, rule.specificity, rule.id)
        self.reason: str = terms.get("reason", "")
        self.observe: bool = terms.get("observe", False)
        self.when: tuple[conditions.Condition, ...] = terms.get("when", ())
        self.facts: dict[str, tuple[tuple[str, Any], ...]] = terms.get("facts", {})
        self.excepts: tuple[Pattern, ...] = terms.get("excepts", ())
        self.clues: tuple[str, ...] = terms.get("clues", ())
        self.scope: dict[str, tuple[globs.Glob, ...]] = terms.get("scope", {})
        self.after: tuple[str, ...] = terms.get("after", ())
        self.hours: tuple[int, int, str] | None = terms.get("hours")
        self.expires: float | None = terms.get("expires")
        self.firm = self.strict and bool(self.after)
        self.conditional = bool(terms.keys() - {"reason", "observe"})
        self.alone: Decision | None = None

    @classmethod
    def for_run(cls, text: str) -> Entry:
        pattern = patterns.cached(text)
        rule = Rule(
            f"run:{mask_text(text)}", text, "allow", "the run's allow list", patterns.specificity(pattern)
        )
        return cls(rule, pattern, NO_FILE, {})

    @classmethod
    def for_function(cls, rule: Rule, reason: str) -> Entry:
        entry = cls(rule, patterns.cached("*"), NO_FILE, {"reason": reason})
        # A function has no pattern to be specific with, and its refusal must not be outranked for that.
        entry.firm = entry.strict
        return entry

    def in_scope(self, scope: Scope) -> bool:
        for field, choices in self.scope.items():
            values = scope_values(scope, field)
            if not any(globs.fits(choice, value) for value in values for choice in choices):
                return False
        return True

    def expired(self, now: float | None) -> bool:
        return self.expires is not None and (time.time() if now is None else now) >= self.expires

    def applies(self, subject: Subject, scope: Scope, seen: Collection[str], now: float | None) -> bool:
        """Whether all but the pattern holds. In doubt, an ask or deny rule applies and an allow does not."""
        if self.scope and not self.in_scope(scope):
            return False
        if self.after and not any(pattern in seen for pattern in self.after):
            return False
        for path, operator, operand in self.when:
            result = conditions.holds(operator, operand, conditions.argument(subject.args, path))
            if result is False or (result is None and not self.strict):
                return False
        for name, tests in self.facts.items():
            if not conditions.fact_holds(tests, subject.fact(name), self.strict):
                return False
        for pattern in self.excepts and self._likely_excepts(subject):
            if (
                patterns.covers(pattern, subject, anywhere=True)
                if self.strict
                else patterns.touches(pattern, subject)
            ):
                return False
        if self.expires is not None and self.expired(now):
            return False
        return not self.hours or conditions.within_hours(self.hours, time.time() if now is None else now)

    def _likely_excepts(self, subject: Subject) -> Collection[Pattern]:
        place = subject.place
        if place is None or place.sweeps:
            return self.excepts
        text = " ".join(place.texts)
        return [pattern for pattern, clue in zip(self.excepts, self.clues, strict=True) if clue in text]


def scope_values(scope: Scope, field: str) -> list[str]:
    value = getattr(scope, field)
    if field == "roles" and not isinstance(value, str):
        return [str(role) for role in value or ()]
    return [] if value is None else [str(value)]
