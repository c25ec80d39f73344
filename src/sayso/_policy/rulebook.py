"""Which rules match a subject."""

from __future__ import annotations

from sayso._model.decision import Rule
from sayso._policy import globs, index, judge, patterns, urls
from sayso._policy.entries import Entry
from sayso._policy.patterns import MAYBE, NAME, PIPELINE, YES
from sayso._policy.subjects import Subject

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

    from sayso._model.call import Call, Scope
    from sayso._policy.ranking import Layers


class Rulebook:
    __slots__ = ("_data", "_entries", "_shelves", "_members", "_forms", "_strict", "_layers")

    def __init__(self, entries: list[Any], filed: dict[str, Any], layers: Layers) -> None:
        self._layers = layers
        self._data = entries
        # Made on first use: a hook needs a handful of them.
        self._entries: list[Entry | None] = [None] * len(entries)
        self._shelves = filed["shelves"]
        self._members = filed["members"]
        self._forms = filed["forms"]
        self._strict = filed["strict"]

    def entry(self, number: int) -> Entry:
        entry = self._entries[number]
        if entry is None:
            fields, pattern, layer, terms = self._data[number]
            entry = Entry(Rule(*fields), pattern, layer, terms)
            if pattern[1] == NAME and len(pattern[2]) == 1 and pattern[0] not in patterns.BUILT_IN:
                entry.alone = judge.decide_plainly(pattern[0], [entry], self._layers, None)
            self._entries[number] = entry
        return entry

    def all(self) -> list[Entry]:
        return [self.entry(number) for number in range(len(self._data))]

    def named(self, name: str) -> list[Entry]:
        """Every rule whose pattern may be this tool's name, whatever its other terms."""
        shelves = globs.candidates(self._forms[NAME], name)
        return [self.entry(number) for shelf in shelves for number in self._members[shelf]]

    def find(
        self, subject: Subject, scope: Scope, seen: Collection[str], now: float | None
    ) -> tuple[list[Entry], list[Entry]]:
        """The rules that match, and the ask and deny rules that may, by what is known only at run time."""
        sure: list[Entry] = []
        possible: list[Entry] = []
        for shelf in self._candidates(subject):
            pattern, strict, numbers, drawers = self._shelves[shelf]
            found = sure
            if strict:
                result = patterns.touches(pattern, subject)
                if result == MAYBE:
                    found = possible
                elif result != YES:
                    continue
            elif not patterns.covers(pattern, subject):
                continue
            if drawers:
                numbers = [*numbers, *index.in_drawers(drawers, subject.args, scope)]
            for number in numbers:
                entry = self._entries[number] or self.entry(number)
                if not entry.conditional or entry.applies(subject, scope, seen, now):
                    found.append(entry)
        return sure, possible

    def find_whole(self, call: Call, name: str, seen: Collection[str], now: float | None) -> list[Entry]:
        """A quick way to what `find` says of a call that is one subject, with the tool `name`."""
        found = []
        for shelf in globs.candidates(self._forms[NAME], name):
            pattern, _, numbers, drawers = self._shelves[shelf]
            if not globs.fits(pattern[2], name):
                continue
            args: Any = call.args
            if drawers:
                numbers = [*numbers, *index.in_drawers(drawers, args, call.scope)]
            for number in numbers:
                entry = self._entries[number] or self.entry(number)
                if not entry.conditional or entry.applies(
                    Subject(call.tool, (name,), args), call.scope, seen, now
                ):
                    found.append(entry)
        return found

    def _candidates(self, subject: Subject) -> set[int]:
        found: set[int] = set()
        for name in subject.names:
            found.update(globs.candidates(self._forms[NAME], name))
        if subject.kind == "shell":
            found.update(self._strict.get(PIPELINE, ()))
        if subject.vague:
            found.update(self._strict.get(subject.kind, ()))
        if subject.kind in self._forms:
            for text in _texts(subject):
                found.update(globs.candidates(self._forms[subject.kind], text))
        return found


def _texts(subject: Subject) -> Collection[str]:
    if subject.place:
        return subject.place.texts
    if subject.address:
        return (f"{subject.address[1]} {urls.unquote(subject.address[3]).lower()}",)
    return subject.aliases or (" ",)
