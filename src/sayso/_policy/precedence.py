"""Which of the rules that match a subject wins.

Under "strict" precedence the strictest rule wins. Under "specific" the most specific does, except that
an allow never beats a firm rule, and no file can lift what a file that it extends would deny. A firm
rule is an ask or deny rule that has `after`, or that comes from a Python function.

Each layer ranks its own rules, and the strictest result stands. But under "specific", a layer's allow also
outranks a less specific ask of the layers above. Under either, an allow that names a file lifts a preset's
deny of it.
"""

from __future__ import annotations

import msgspec

from sayso._policy.match.paths import PathPattern
from sayso._policy.match.rules import ALLOW, ASK, DENY, NO_FILE, CompiledRule
from sayso._policy.schema import Default


class RankedFile(msgspec.Struct, frozen=True):
    """One file of a policy. `members` has its own number and those of all the files that it extends."""

    specific: bool
    members: frozenset[int]
    preset: bool


class Ranking(msgspec.Struct, frozen=True):
    """A policy's files by their numbers, and the number of each layer's own file, highest layer first."""

    files: dict[int, RankedFile]
    layers: list[int]

    def of_file(self, number: int) -> Ranking:
        """Return the ranking that one file would have as a policy by itself."""
        return Ranking({member: self.files[member] for member in self.files[number].members}, [number])

    def includes(self, compiled: CompiledRule) -> bool:
        return compiled.file == NO_FILE or compiled.file in self.files

    def is_presets(self, compiled: CompiledRule) -> bool:
        return compiled.file != NO_FILE and self.files[compiled.file].preset


class Floor(msgspec.Struct, frozen=True):
    """Some of a policy's files, which judge each call by themselves too. No decision is looser than theirs.

    A locked file is one, and so is all that is accepted, if some text is not. Ranking alone would not do:
    a further ask rule can take the place of a stricter default, or of the default's own question.
    """

    ranking: Ranking
    default: Default | None


def rank(compiled: CompiledRule) -> tuple[int, int, str]:
    return compiled.rank


def _by_specificity(compiled: CompiledRule) -> tuple[int, int, str]:
    return compiled.rule.specificity, compiled.strictness, compiled.rule.id


def winner(rules: list[CompiledRule], ranking: Ranking) -> CompiledRule:
    """Return the rule that decides, out of one or more that match."""
    return rules[0] if len(rules) == 1 else max(_standing(rules, ranking), key=rank)


def asking(rules: list[CompiledRule], ranking: Ranking) -> list[CompiledRule]:
    """Return the ask rules that no allow outranks, most specific first. An approval must answer them all."""
    asks = [compiled for compiled in dict.fromkeys(_standing(rules, ranking)) if compiled.strictness == ASK]
    return sorted(asks, key=rank, reverse=True)


def _standing(rules: list[CompiledRule], ranking: Ranking) -> list[CompiledRule]:
    """Return the rules that no looser one outranks."""
    rules = [it for it in rules if it.strictness != DENY or not _is_lifted(it, rules, ranking)]
    standing: list[CompiledRule] = []
    for number in ranking.layers:
        top = ranking.files[number]
        own = [compiled for compiled in rules if compiled.file in top.members or compiled.file == NO_FILE]
        if not (top.specific and own):
            standing += own
            continue
        bar = max((it.rule.specificity for it in own if it.strictness == ALLOW), default=-1)
        standing += [it for it in own if it.strictness == ASK]
        standing = [it for it in standing if it.strictness != ASK or it.firm or it.rule.specificity >= bar]
        standing.append(_most_specific(own, number, ranking))
    return standing


def _most_specific(rules: list[CompiledRule], top: int, ranking: Ranking) -> CompiledRule:
    best = max(rules, key=_by_specificity)
    binding = [
        compiled
        for compiled in rules
        if (compiled.firm and (best.strictness == ALLOW or compiled.file == NO_FILE))
        or (compiled.strictness == DENY and _inherited_deny_binds(compiled, rules, top, ranking))
    ]
    return max([best, *binding], key=rank)


def _inherited_deny_binds(deny: CompiledRule, rules: list[CompiledRule], top: int, ranking: Ranking) -> bool:
    """Whether any extended file that has this rule would deny by itself."""
    for number, file in ranking.files.items():
        if number != top and deny.file in file.members:
            own = [compiled for compiled in rules if compiled.file in file.members]
            best = max(own, key=_by_specificity)
            if not file.specific or best.strictness == DENY or (deny.firm and best.strictness == ALLOW):
                return True
    return False


def _is_lifted(deny: CompiledRule, rules: list[CompiledRule], ranking: Ranking) -> bool:
    """Whether this is a preset's deny of a path, and a person's own allow names what it denies.

    All that the allow matches must be denied, so that it can have no other purpose. `read(src)` thus lifts
    nothing for `src/.env`.
    """
    return (
        isinstance(deny.pattern, PathPattern)
        and ranking.is_presets(deny)
        and any(
            allow.strictness == ALLOW
            and allow.file != NO_FILE
            and not ranking.is_presets(allow)
            and isinstance(allow.pattern, PathPattern)
            and allow.pattern.names_a_place()
            and deny.pattern.contains(allow.pattern)
            for allow in rules
        )
    )
