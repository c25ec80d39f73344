"""Which of the rules that match a subject wins.

Under "strict" precedence the strictest rule wins. Under "specific" the most specific does, except that
an allow never beats a firm rule, and no file can lift what a file that it extends would deny. A firm
rule is an ask or deny rule that has `after`, or that comes from a Python function.
"""

from __future__ import annotations

import msgspec

from sayso._policy.match.rules import ALLOW, ASK, DENY, NO_FILE, CompiledRule


class Layer(msgspec.Struct, frozen=True):
    """One file of a policy. `members` has its own number and those of all the files that it extends."""

    specific: bool
    members: frozenset[int]
    preset: bool


#: The files in the order of their numbers. The policy's own is the last.
Layers = list[Layer]


def rank(compiled: CompiledRule) -> tuple[int, int, str]:
    return compiled.rank


def _by_specificity(compiled: CompiledRule) -> tuple[int, int, str]:
    return compiled.rule.specificity, compiled.strictness, compiled.rule.id


def winner(rules: list[CompiledRule], layers: Layers) -> CompiledRule:
    """Return the rule that decides, out of one or more that match."""
    if len(rules) == 1:
        return rules[0]
    if not layers[-1].specific:
        return max(rules, key=rank)
    best = max(rules, key=_by_specificity)
    binding = [
        compiled
        for compiled in rules
        if (compiled.firm and (best.strictness == ALLOW or compiled.layer == NO_FILE))
        or (compiled.strictness == DENY and _inherited_deny_binds(compiled, rules, layers))
    ]
    return max([best, *binding], key=rank)


def _inherited_deny_binds(deny: CompiledRule, rules: list[CompiledRule], layers: Layers) -> bool:
    """Whether any extended file that has this rule would deny by itself."""
    for layer in layers[:-1]:
        if deny.layer in layer.members:
            own = [compiled for compiled in rules if compiled.layer in layer.members]
            best = max(own, key=_by_specificity)
            if not layer.specific or best.strictness == DENY or (deny.firm and best.strictness == ALLOW):
                return True
    return False


def asking(rules: list[CompiledRule], layers: Layers) -> list[CompiledRule]:
    """Return the ask rules that no allow outranks, most specific first. An approval must answer them all."""
    allowed = (
        [compiled.rule.specificity for compiled in rules if compiled.strictness == ALLOW]
        if layers[-1].specific
        else []
    )
    bar = max(allowed, default=-1)
    asks = [
        compiled
        for compiled in rules
        if compiled.strictness == ASK and (compiled.firm or compiled.rule.specificity >= bar)
    ]
    return sorted(asks, key=rank, reverse=True)
