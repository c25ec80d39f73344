"""Making one policy of the files of one or more layers, by the rules in `keys.py`."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sayso._analysis.resolve_path import HOME, ROOT
from sayso._model.digest import digest
from sayso._policy.compiled import CompiledPolicy
from sayso._policy.load.files import Entry, File
from sayso._policy.load.keys import Lock, last, loosens, merge_of
from sayso._policy.match.index import RuleIndex
from sayso._policy.match.paths import PathPattern
from sayso._policy.precedence import Floor, RankedFile, Ranking
from sayso._policy.tables import SECTIONS


@dataclass(frozen=True)
class Layer:
    """A file that was read with all that it extends. Its own is the last of `files`.

    name      Empty for a policy that has no other layers.
    accepted  False for a project's text that the person hasn't accepted.
    amends    Whether it only adds to the layer above, whose mode and precedence it then shares.
    tested    Whether its tests run.
    """

    files: list[File]
    name: str = ""
    accepted: bool = True
    amends: bool = False
    tested: bool = True


def merge(layers: list[Layer], path: str, sources: dict[str, str]) -> CompiledPolicy:
    """Merge layers, given highest first. Those that aren't accepted come last."""
    merger = _Merger(layers, path)
    values = merger.values

    def joined(key: str) -> Any:
        return merge_of(key).join(values[key])

    rules, default = joined("rule"), joined("default")
    texts = _texts(layers)
    ranking = _ranking(layers)
    floors = [
        Floor(ranking.of_file(max(lock.members)), "deny" if lock.default == "deny" else "allow")
        for lock in merger.locks
        if len(lock.members) < len(ranking.files)
    ]
    if not all(layer.accepted for layer in layers):
        floors.append(Floor(_ranking([layer for layer in layers if layer.accepted]), default))
    paths = [compiled.pattern for compiled in rules if isinstance(compiled.pattern, PathPattern)]
    return CompiledPolicy(
        path=path,
        name=joined("name"),
        sources=dict(sources),
        texts=texts,
        # The names say which layer a text is in, and whether it is accepted.
        digest=digest("\0".join([*texts.values(), *(texts if layers[0].name else ())]).encode()),
        default=default,
        observe=joined("mode") == "observe",
        ranking=ranking,
        floors=floors,
        workspace=joined("workspace"),
        sandbox=joined("sandbox"),
        tools=joined("tool"),
        tests=joined("test"),
        after=tuple(
            sorted({text for it in (*(it.terms for it in rules), *joined("origin")) for text in it.after})
        ),
        origins=joined("origin"),
        undo=joined("undo"),
        sections={name: joined(name) for name in SECTIONS},
        index=RuleIndex(rules),
        path_starts=sorted({(it.anchor, it.literal_start()) for it in paths if it.anchor in (HOME, ROOT)}),
        ignored=merger.ignored,
        default_origin=merger.origins.get("default", ""),
    )


class _Merger:
    """Goes through the entries of the layers in order, and keeps the values that count."""

    def __init__(self, layers: list[Layer], path: str) -> None:
        self.values: dict[str, list[Any]] = defaultdict(list)
        #: Where each key was last set.
        self.origins: dict[str, str] = {}
        self.ignored: list[str] = []
        self.locks: list[Lock] = []
        self._path = path
        #: The names that the layers so far keep things under in the store, by key.
        self._taken: dict[str, set[str]] = defaultdict(set)
        for layer in layers:
            self._add(layer)

    def _add(self, layer: Layer) -> None:
        if layer.accepted:
            self.locks += _locks(layer)
            if not layer.amends:
                self.values["mode"].append("enforce")
        names: dict[str, set[str]] = defaultdict(set)
        for file in layer.files:
            locks = [lock for lock in self.locks if file.number not in lock.members]
            # The names that a locked file of the same layer uses. Those of the layers above are in `_taken`.
            held = {(key, name) for lock in locks for key, name in _names_in(lock)}
            for entry in file.entries:
                if not self._counts(entry, file, layer, locks):
                    continue
                how, value = merge_of(entry.key), entry.value
                if not layer.accepted:
                    value = how.apart(value, f"unaccepted-{digest(os.fsencode(self._path))[:8]}")
                elif not file.preset and any(
                    name in self._taken[entry.key] or (entry.key, name) in held for name in how.names(value)
                ):
                    value = how.apart(value, layer.name or "unlocked")
                if len(locks) < len(self.locks):
                    value = how.locked(value)
                names[entry.key] |= how.names(value)
                self.values[entry.key].append(value)
                self.origins[entry.key] = entry.origin
        for key, found in names.items():
            self._taken[key] |= found

    def _counts(self, entry: Entry, file: File, layer: Layer, locks: list[Lock]) -> bool:
        # The tests of a file that is extended or overlaid need not pass here, unless it is locked.
        if entry.key == "test" and not (file.settings.locked or (layer.tested and file is layer.files[-1])):
            return False
        if not layer.accepted and not merge_of(entry.key).tightens(entry.value):
            return False
        lock = next((lock for lock in locks if loosens(entry.key, entry.value, lock)), None)
        if lock:
            what = "this allow" if entry.key == "rule" else f'"{entry.key}"'
            warning = (
                f"{entry.origin}: {what} is ignored, since it could loosen a locked file ({lock.origin})"
            )
            self.ignored += [warning] if warning not in self.ignored[-1:] else []
        return lock is None


def _locks(layer: Layer) -> Iterator[Lock]:
    for locked in layer.files:
        if locked.settings.locked:
            values = defaultdict(list)
            for file in layer.files:
                for entry in file.entries if file.number in locked.members else ():
                    values[entry.key].append(entry.value)
            origin = next(entry.origin for entry in locked.entries if entry.key == "locked")
            yield Lock(origin, locked.members, dict(values))


def _names_in(lock: Lock) -> Iterator[tuple[str, str]]:
    for key, values in lock.values.items():
        yield from ((key, name) for value in values for name in merge_of(key).names(value))


def _ranking(layers: list[Layer]) -> Ranking:
    files: dict[int, RankedFile] = {}
    above = None
    for layer in layers:
        given = {file.number: file.settings.precedence if layer.accepted else None for file in layer.files}
        for file in layer.files:
            # Go in the order of reading, so that a file extended twice doesn't undo one in between.
            precedence = last([given[number] for number in sorted(file.members) if given[number]])
            if file is layer.files[-1]:
                precedence = above = precedence or (above if layer.amends and layer.accepted else None)
            files[file.number] = RankedFile(precedence == "specific", file.members, file.preset)
    return Ranking(files, [layer.files[-1].number for layer in layers])


def _texts(layers: list[Layer]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for layer in layers:
        for file in layer.files:
            name = f"{layer.name} layer, {file.name}" if layer.name else file.name
            texts[name if name not in texts else f"{name} ({file.number})"] = file.text
    return texts
