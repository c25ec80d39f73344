"""Finding the values of a call that have no known origin, and deciding the call in their light."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from sayso._model.decision import STRICTNESS, Decision, Finding, Rule
from sayso._model.errors import InputError
from sayso._model.text import visible
from sayso._model.values import MAX_DEPTH, plain, type_name
from sayso._policy.decide import at_least, quoted
from sayso._policy.match import globs
from sayso._policy.origins import facts, links, text
from sayso._policy.origins.facts import LISTED, MENTIONED, USER, Phrase, Sighting, Sightings
from sayso._policy.origins.table import Origin, Source
from sayso._policy.patterns import tool_name
from sayso._scan.record import mask_data

MOST_VALUES = 10_000
#: Each word of a value is looked up among the user's words.
MOST_WORDS = 100_000
#: How many values a reason names, and how many a request or the record keeps.
_MOST_NAMED, MOST_KEPT = 3, 50


class Value:
    """One value of an argument, and the keys under which it may have been seen."""

    def __init__(self, said: str, *, is_link: bool = False) -> None:
        self.text, self.is_link = said, is_link
        self._key = facts.link_key(said) if is_link else facts.value_key(said)
        #: The key under which a part of a text is remembered, and a link of the user's.
        self._folded = text.fold(self._key) if is_link else facts.phrase_key(text.phrase(said))
        self.phrase = Phrase("" if is_link else said)
        self.keys = {self._key, self._folded, *self.phrase.keys.values()}

    def is_known(self, origin: Origin, sightings: Sightings) -> bool:
        if origin.from_user and self._was_said(sightings):
            return True
        return any(_is_from(source, it) for it in sightings.get(self._key, ()) for source in origin.sources)

    def _was_said(self, sightings: Sightings) -> bool:
        if self.is_link:
            return any(it.tool == USER for it in sightings.get(self._folded, ()))
        return self.phrase.was_said(sightings)

    def first_seen(self, sightings: Sightings) -> Sighting | None:
        found = [it for key in (self._key, self._folded) for it in sightings.get(key, ()) if it.tool != USER]
        if not found and self._was_said(sightings):
            return Sighting(USER, "")
        return min(found, key=lambda it: (it.at, it.call or ""), default=None)


def _is_from(source: Source, sighting: Sighting) -> bool:
    if sighting.tool == USER or not globs.fits(source.tools, tool_name(sighting.tool)):
        return False
    if source.field is None:
        return sighting.place != MENTIONED and not sighting.place.startswith(LISTED)
    return sighting.place.removeprefix(LISTED) == facts.place_of(source.field)


class Requirement(NamedTuple):
    """A value that needs an origin. If it is a joined string, it is enough that all its `items` have one."""

    origin: Origin
    rule: Rule
    argument: str
    #: None if the value has no text, and so can never be known.
    whole: Value | None
    items: tuple[Value, ...]

    @property
    def keys(self) -> set[str]:
        return {key for value in (self.whole, *self.items) if value for key in value.keys}


class Doubt(NamedTuple):
    """A value that came from none of its sources. `seen` is where it first appeared, if anywhere."""

    requirement: Requirement
    value: Value
    seen: Sighting | None

    def shown(self) -> str:
        """The value, masked as the record would mask it under its argument's name."""
        name = self.requirement.argument.rpartition(".")[2]
        return str(next(iter(mask_data({name: self.value.text}).values())))

    def __str__(self) -> str:
        origin = self.requirement.origin
        wanted = " or ".join(["you"] * origin.from_user + [source.text for source in origin.sources])
        if self.seen is None:
            where = f"did not come from {wanted}"
        elif self.seen.tool == USER:
            where = f"came from you, and not from {wanted}"
        else:
            where = f"first appeared in the result of {self.seen.tool}, and not from {wanted}"
        return visible(f"{quoted(self.shown())} in {quoted(self.requirement.argument)} {where}")


def requirements(
    origins: Iterable[Origin], args: Any, seen: Collection[str], matches: Callable[[str], bool]
) -> list[Requirement]:
    """Return what the origins ask of a call. `matches` says whether the call matches a pattern."""
    found: list[Requirement] = []
    for origin in origins:
        rule = next((rule for rule in origin.rules if matches(rule.pattern)), None)
        if rule is None or (origin.after and not any(pattern in seen for pattern in origin.after)):
            continue
        for argument in origin.args:
            for whole, items in _values(origin, argument, _leaves(args, argument, 0)):
                found.append(Requirement(origin, rule, argument, whole, items))
    return found


def _values(
    origin: Origin, argument: str, leaves: Iterable[Any]
) -> Iterator[tuple[Value | None, tuple[Value, ...]]]:
    """Yield each distinct value that `except` doesn't cover, with the items in it that it doesn't."""
    count, words, done = 0, 0, set()
    for leaf in leaves:
        said = facts.as_text(leaf)
        if said is None:
            yield None, (Value(f"<{type_name(leaf)}>"),)
            continue
        if not said or said in done:
            continue
        done.add(said)
        parts = dict.fromkeys(_links(argument, said) if origin.links else text.items(said) or [said])
        if (count := count + len(parts)) > MOST_VALUES:
            raise InputError(f"more than the limit of {MOST_VALUES:,} of its values need an origin")
        items = []
        for part in parts:
            if not _is_excepted(origin, part):
                items.append(Value(part, is_link=origin.links))
                if (words := words + len(items[-1].phrase.keys)) > MOST_WORDS:
                    raise InputError(f"more than the limit of {MOST_WORDS:,} of its words need an origin")
        if origin.links:
            yield from ((item, (item,)) for item in items)
        elif items:
            yield items[0] if items[0].text == said else Value(said), tuple(items)


def _links(argument: str, said: str) -> Iterable[str]:
    """A client fetches much that no text would link, such as `localhost`, so a URL argument counts whole."""
    return [said] if argument.lower().endswith(("url", "urls", "uri", "href")) else links.links_in(said)


def _leaves(value: Any, path: str, depth: int) -> Iterator[Any]:
    """Yield the single values at a dotted path, which leads through every item of a list."""
    if depth > MAX_DEPTH:
        raise InputError(f"an argument is nested more than {MAX_DEPTH} deep")
    value = plain(value)
    if type(value) is list:
        step, _, rest = path.partition(".")
        for item in value[int(step) : int(step) + 1] if step.isdecimal() else value:
            yield from _leaves(item, rest if step.isdecimal() else path, depth + 1)
    elif type(value) is dict:
        for key, item in value.items():
            # Some servers read a name in any letter case.
            if path and f"{path}.".lower().startswith(f"{key}.".lower()):
                yield from _leaves(item, path[len(str(key)) + 1 :], depth + 1)
            elif not path:
                # A key that is no field's name is data, as in {"ann@example.com": "Ann"}.
                yield from () if str(key).isidentifier() else (key,)
                yield from _leaves(item, "", depth + 1)
    elif value is not None:
        yield value


def _is_excepted(origin: Origin, value: str) -> bool:
    return any(_fits(pattern, value, is_link=origin.links or "://" in value) for pattern in origin.excepts)


def _fits(pattern: str, value: str, *, is_link: bool) -> bool:
    if is_link:
        return "@" not in pattern.partition("/")[0] and links.fits(pattern, value)
    # Otherwise `*@example.com` would cover an address that is routed on, such as `a%evil.test@example.com`.
    if "@" in pattern and "*" in pattern and not text.is_address(value):
        return False
    return globs.fits(globs.parse(text.fold(pattern)), text.fold(value))


def doubts(required: Iterable[Requirement], sightings: Sightings) -> list[Doubt]:
    return [
        Doubt(it, item, item.first_seen(sightings))
        for it in required
        if not (it.whole and it.whole.is_known(it.origin, sightings))
        for item in it.items
        if not (it.whole and item.is_known(it.origin, sightings))
    ]


def apply(decision: Decision, found: list[Doubt], answer: Callable[[Rule], Rule | None]) -> Decision:
    """Return the decision, made as strict as the doubts call for. It is never made looser.

    `answer` gives the standing approval that answers a rule for this call, if there is one.
    """
    if not found:
        return decision
    in_full = _tighten(decision.observed or decision, found, answer)
    enforced = _tighten(decision, [it for it in found if not it.requirement.origin.observe], answer)
    is_stricter = STRICTNESS[in_full.effect] > STRICTNESS[enforced.effect]
    return enforced.replace(observed=in_full if is_stricter else None)


def _tighten(decision: Decision, found: list[Doubt], answer: Callable[[Rule], Rule | None]) -> Decision:
    rules = list(dict.fromkeys(doubt.requirement.rule for doubt in found))
    answers = {rule: answer(rule) if rule.effect == "ask" else None for rule in rules}
    still = [rule for rule in rules if answers[rule] is None]
    if not still:
        if not rules or decision.effect != "allow" or not (approval := answers[rules[0]]):
            return decision
        reason = f"{quoted(rules[0].pattern)} is allowed by the standing {approval.origin}"
        return decision.replace(reason=reason, rule=approval, rules=(*rules, *decision.rules))
    rule = max(still, key=lambda it: STRICTNESS[it.effect])
    found = sorted(
        (it for it in found if it.requirement.rule in still), key=lambda it: it.requirement.rule != rule
    )
    findings = tuple(
        Finding(
            f"{it.requirement.argument} = {it.shown()}",
            it.requirement.rule.effect,
            str(it),
            it.requirement.rule,
            f"origin of {it.requirement.argument}",
        )
        for it in found[:MOST_KEPT]
    )
    said = [finding.reason for finding in findings[:_MOST_NAMED]]
    if len(found) > _MOST_NAMED:
        said.append(f"and {len(found) - _MOST_NAMED:,} more")
    own = found[0].requirement.origin.reason
    reason = f"{own and own.rstrip('.') + '. '}{'; '.join(said)} ({rule.origin})"
    doubted = Decision(rule.effect, reason, rule=rule, rules=tuple(still), asking=tuple(still))
    # Where both ask, the origin is the more useful reason.
    joined = at_least(decision, doubted) if decision.effect == "deny" else at_least(doubted, decision)
    rules = list(dict.fromkeys((*joined.rules, *decision.rules, *still)))
    return joined.replace(rules=tuple(rules), findings=(*decision.findings, *findings))
