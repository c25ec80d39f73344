"""Checking a policy: finding rules that can never decide, and running its [[test]] tables."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from sayso._analysis.resolve_path import ANYWHERE, HOME, ROOT, WORKSPACE
from sayso._hosts.hook_event import mcp_name
from sayso._model.call import ARGUMENTS, Call
from sayso._model.decision import Decision
from sayso._model.text import visible
from sayso._model.values import decode
from sayso._policy import ceilings, conditions, patterns, precedence
from sayso._policy.kinds import BY_HOST_NAME, KINDS
from sayso._policy.match import globs
from sayso._policy.match.paths import PathPattern
from sayso._policy.match.pattern import NAME, Pattern
from sayso._policy.match.rules import CompiledRule
from sayso._policy.origins import lint as origins
from sayso._policy.origins.results import recollection
from sayso._policy.policy import Policy

_SYSTEM_FOLDERS = {"Users", "etc", "home", "opt", "private", "root", "tmp", "usr", "var"}


class Result(NamedTuple):
    """The outcome of one [[test]]."""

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
        call = Call(test.tool, decode(test.args), test.scope, cwd=policy.root)
        # A test's `after` lists earlier calls. Each is a rule's `after` pattern, or a tool that matches one.
        earlier = [patterns.cached(text) for text in (*test.after, *test.results)]
        seen = {text for text in policy.after if any(_contains(patterns.cached(text), e) for e in earlier)}
        decision = policy.decide(call, seen=seen, sightings=recollection(test.prompt, test.results))
        decision = ceilings.apply(policy, call, decision)
        if policy.observe and decision.observed:
            decision = decision.observed
        results.append(Result(test.origin, call, test.expect, decision))
    return results


def newly_failing(before: Policy, after: Policy) -> list[Result]:
    """Return the tests that an added rule makes fail. They are told apart by their calls, as lines move."""
    failing = [(it.call.tool, it.call.args, it.expected) for it in run_tests(before) if not it.passed]
    results = [it for it in run_tests(after) if not it.passed]
    return [it for it in results if (it.call.tool, it.call.args, it.expected) not in failing]


def waiting(policy: Policy) -> list[str]:
    """Return a warning for each of a project's files that is not as it was accepted."""
    return [
        visible(f"{path} waits for `sayso trust`; until then, only what tightens the policy counts")
        if os.path.lexists(path)
        else visible(f"{path} is gone, but stays in force until you run `sayso trust`")
        for path in (policy.layers.waiting if policy.layers else ())
    ]


def warnings(policy: Policy) -> list[str]:
    """Return a warning, with file and line, for each rule that can't work as meant. Presets are skipped."""
    rules = policy.index.rules
    live = [compiled for compiled in rules if not compiled.observe and compiled.terms.expires is None]
    # Keep one rule for each pattern, effect and file. More would find nothing new, in quadratic time.
    alike: dict[Any, dict[tuple[int, int], CompiledRule]] = {}
    for compiled in live:
        alike.setdefault(_meaning(compiled), {}).setdefault((compiled.strictness, compiled.file), compiled)
    unconditional = [it for group in alike.values() for it in group.values() if not it.conditional]
    by_form: dict[str, list[tuple[globs.Glob, int]]] = {}
    for number, compiled in enumerate(unconditional):
        by_form.setdefault(compiled.pattern.form, []).append((compiled.pattern.index_glob(), number))
    indexes = {form: globs.GlobIndex(items) for form, items in by_form.items()}

    found = [*waiting(policy), *map(visible, policy.ignored), *origins.warnings(policy.origins)]
    for compiled in rules:
        if policy.ranking.is_presets(compiled):
            continue
        rivals = list(alike.get(_meaning(compiled), {}).values())
        texts = {compiled.pattern.form: globs.WILDCARD.join(compiled.pattern.index_glob())}
        texts.setdefault(NAME, compiled.pattern.tool())
        for form in texts.keys() & indexes.keys():
            near = (unconditional[number] for number in sorted(indexes[form].candidates(texts[form])))
            rivals += [other for other in near if _overshadows(other, compiled)]
        fault = next(_faults(compiled, rivals, policy), None)
        if fault:
            found.append(
                visible(f'{compiled.rule.origin}: {compiled.rule.effect} "{compiled.rule.pattern}" {fault}')
            )
    return found


def _meaning(compiled: CompiledRule) -> tuple[Any, ...]:
    """Return a key that is equal for rules with the same pattern and the same conditions."""
    terms = (
        compiled.terms.when,
        compiled.terms.facts,
        compiled.terms.excepts,
        compiled.terms.scope,
        compiled.terms.after,
        compiled.terms.hours,
    )
    return compiled.pattern.meaning(), repr(terms)


def _identity(compiled: CompiledRule) -> tuple[Any, ...]:
    return compiled.rule.id, compiled.rule.pattern, compiled.file


def _faults(compiled: CompiledRule, rivals: list[CompiledRule], policy: Policy) -> Iterator[str]:
    """Yield what is wrong with a rule. `rivals` are the rules that match wherever it does."""
    own = compiled.pattern
    text, form = own.text, own.form
    if compiled.expired(None):
        yield "has expired; remove it, or move its date"
    if compiled.observe and not compiled.strict:
        yield "allows nothing, as it only observes"
    for pattern in compiled.terms.excepts:
        if _contains(pattern, compiled.pattern):
            yield f'can never match: its exception "{pattern.text}" takes in all of it'
    if name := _contradiction(compiled):
        yield f'has conditions on "{name}" that no value meets'
    for other in sorted(rivals, key=lambda other: (other.rank, other.rule.origin), reverse=True):
        where = f'{other.rule.effect} "{other.rule.pattern}" ({other.rule.origin})'
        if other.strictness != compiled.strictness and _beats(other, compiled, policy):
            outranked = other.strictness < compiled.strictness and other.pattern.form == NAME and form != NAME
            hint = f'; write "{other.rule.pattern}(*)" there to rank it lower' if outranked else ""
            yield f"can never decide: {where} always wins{hint}"
        elif other is not compiled and _identity(other) == _identity(compiled):
            yield f"repeats {where}"
    yield from _still_denied(compiled, policy)
    meant = BY_HOST_NAME.get(text.lower(), text.lower())
    if form == NAME and text[0].isupper() and meant in ARGUMENTS:
        yield f'does not match the built-in tool; did you mean "{meant}"?'
    if form == NAME and text.startswith("mcp__"):
        meant = mcp_name(text if "__" in text[5:] else f"{text}__*")
        yield f'does not match an MCP tool; did you mean "{meant}"?'
    if mistake := patterns.why_never_matches(own):
        yield f"can never match: {mistake}"
    yield from _misread_facts(compiled, policy)
    if isinstance(own, PathPattern) and "(/" in text and own.anchor == WORKSPACE and own.segments:
        first = own.segments[0]
        if (
            isinstance(first, str)
            and first in _SYSTEM_FOLDERS
            and not os.path.exists(os.path.join(policy.root, first))
        ):
            yield 'starts at the workspace root; start an absolute path with "//"'


def _beats(other: CompiledRule, compiled: CompiledRule, policy: Policy) -> bool:
    """Whether `other` decides where both match. A locked file's rule loses to no looser one from outside."""
    looser, stricter = sorted((compiled, other), key=precedence.rank)
    if any(it.ranking.includes(stricter) and not it.ranking.includes(looser) for it in policy.floors):
        return stricter is other
    return precedence.winner([compiled, other], policy.ranking) is other


def _still_denied(compiled: CompiledRule, policy: Policy) -> Iterator[str]:
    """Yield a warning if an allow names one path, and a locked file denies that path all the same."""
    own = compiled.pattern
    if compiled.strict or compiled.conditional or not (policy.floors and isinstance(own, PathPattern)):
        return
    names = own.segments[own.anchor == ANYWHERE :]
    if names and all(isinstance(name, str) for name in names):
        path = {HOME: "~/", ROOT: "/"}.get(own.anchor, "./") + "/".join(map(str, names))
        decision = policy.decide(Call(own.form, {"path": path}, cwd=policy.root))
        if decision.effect == "deny":
            yield f"lifts nothing: {decision.reason}"


def _misread_facts(compiled: CompiledRule, policy: Policy) -> Iterator[str]:
    """Yield a warning for each condition that seems meant for a fact, but tests an argument."""
    tool = compiled.pattern.tool()
    declared = policy.tools[tool].arguments if tool in policy.tools else {}
    for kind in KINDS:
        if not (kind == tool or declared.get(kind) or compiled.pattern.names_tool((kind,))):
            continue
        for path, _, _ in compiled.terms.when:
            for fact in difflib.get_close_matches(path[0].lower(), KINDS[kind].facts, n=1, cutoff=0.8):
                yield f'tests an argument named "{path[0]}"; for the fact, match "{kind}" and test "{fact}"'


def _contradiction(compiled: CompiledRule) -> str | None:
    """Return the name of an argument or fact whose tests no value can pass, if there is one."""
    tests: dict[str, list[tuple[str, Any]]] = {
        name: list(found) for name, found in compiled.terms.facts.items()
    }
    for path, operator, operand in compiled.terms.when:
        tests.setdefault(".".join(path), []).append((operator, operand))
    for name, found in tests.items():
        lists = [operand for operator, operand in found if operator == "in"]
        lows = [(operand, operator == "gt") for operator, operand in found if operator in ("gt", "gte")]
        highs = [(operand, operator == "lt") for operator, operand in found if operator in ("lt", "lte")]
        sorts = {conditions.operand_sort(bound) for bound, _ in lows + highs}
        sorts |= {"text" for operator, _ in found if operator in ("glob", "regex")}
        if len(sorts) > 1:
            return name
        if ("exists", False) in found and (lists or sorts or ("exists", True) in found):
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


def _overshadows(other: CompiledRule, compiled: CompiledRule) -> bool:
    """Whether `other` matches wherever `compiled` does."""
    # The same pattern matches more in an ask or deny rule than in an allow rule.
    if compiled.strict and not other.strict and other.pattern.form != NAME:
        return False
    return _contains(other.pattern, compiled.pattern, in_workspace=not compiled.strict)


def _contains(outer: Pattern, inner: Pattern, *, in_workspace: bool = False) -> bool:
    """Whether `outer` surely matches all that `inner` does."""
    return outer.meaning() == inner.meaning() or outer.contains(inner, in_workspace=in_workspace)
