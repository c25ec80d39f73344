"""Finding the layers of policy that govern a folder, and compiling them into one.

From the top: the managed policy, the user's, the project's and its local one. The first two are read as they
are. Of the last two, the copy that the person accepted is in force (`trust.py`), and what else the files say
now becomes a further layer that can only tighten.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import msgspec

from sayso._analysis.resolve_path import main_worktree
from sayso._model.errors import PolicyError
from sayso._model.folders import config_folder
from sayso._model.text import visible
from sayso._policy import trust
from sayso._policy.compiled import CompiledPolicy, LayerState
from sayso._policy.load import masked_errors
from sayso._policy.load.files import File, Reader, Source
from sayso._policy.load.merge import Layer, merge
from sayso._policy.policy import Policy
from sayso._text.tomltext import spell

#: No variable or flag moves this, since whoever starts the agent could then leave it out.
MANAGED = "/etc/sayso/policy.toml"
#: The names of a project's files, by their layers.
PROJECT_FILES = {"project": "sayso.toml", "local": "sayso.local.toml"}
#: What the agent may still be allowed while a project's file is broken, so that it can leave the branch.
_WAYS_OUT = (
    *("shell(cd *)", "shell(git status *)", "shell(git branch *)", "shell(git stash *)"),
    *("shell(git checkout *)", "shell(git switch *)", "shell(git restore *)", "shell(git * --abort)"),
)


def user_policy() -> str:
    return os.path.join(config_folder(), "policy.toml")


def has_managed() -> bool:
    return _exists(MANAGED)


@dataclass(frozen=True)
class Place:
    """Where one layer's file is or would be. `copy` is where a project's accepted copy is or would be."""

    layer: str
    path: str
    exists: bool
    copy: str | None = None
    is_accepted: bool = False

    @property
    def in_force(self) -> bool:
        return self.is_accepted if self.copy else self.exists

    def project(self, root: str) -> str:
        """Return the folder whose files are this layer's own: the project's root, if it lies in that."""
        folder = os.path.dirname(self.path)
        return root if Path(folder).is_relative_to(root) else folder


@dataclass(frozen=True)
class Found:
    """The layers for an agent that was started in `start`, highest first. `root` is its project's folder."""

    start: str
    root: str
    places: tuple[Place, ...]

    @property
    def in_use(self) -> bool:
        """Whether any policy is in force. A local one is none by itself, since it only amends another."""
        return any(place.in_force for place in self.places if place.layer != "local")

    def place(self, layer: str) -> Place:
        """Return the layer's nearest file, or else where it belongs."""
        places = [place for place in self.places if place.layer == layer]
        present = [place for place in places if place.exists or place.is_accepted]
        at_root = [place for place in places if os.path.dirname(place.path) == self.root]
        return (present[-1:] or at_root or places)[0]


def find(start: str) -> Found:
    """Find the layers. No file that a branch or an agent could add takes the place of an accepted one.

    So every folder from `start` up to its repository's root counts, not only the nearest that has a policy,
    and a folder further up counts if its policy was accepted.
    """
    here = Path(os.path.realpath(start))
    folders = list(takewhile(lambda it: not _is_too_wide(it), (here, *here.parents))) or [here]
    repositories = [it for it in folders if os.path.lexists(it / ".git")]
    by_copy: dict[str | None, Place] = {}
    for folder in folders:
        top = next((it for it in repositories if folder.is_relative_to(it)), None)
        in_main = Path(main_worktree(str(top)), folder.relative_to(top)) if top else folder
        for layer, name in reversed(PROJECT_FILES.items()):
            place = _project_place(layer, str(folder / name), str(in_main / name))
            if place.is_accepted or not repositories or top == repositories[0]:
                by_copy.setdefault(place.copy, place)
    projects = list(reversed(by_copy.values()))
    accepted = [os.path.dirname(place.path) for place in projects if place.is_accepted]
    root = str(repositories[0]) if repositories else accepted[0] if accepted else str(here)
    above = [
        Place("managed", MANAGED, _exists(MANAGED)),
        Place("user", user_policy(), _exists(user_policy())),
    ]
    return Found(str(here), root, (*above, *projects))


def _is_too_wide(folder: Path) -> bool:
    """Whether this is the home folder or the root, neither of which may be an agent's workspace."""
    return str(folder) in (os.path.realpath(os.path.expanduser("~")), os.sep)


def _project_place(layer: str, path: str, in_main: str) -> Place:
    # Git doesn't carry the local file into a worktree.
    if layer == "local" and not _exists(path):
        path = in_main
    copy = trust.file_of(in_main)
    return Place(layer, path, os.path.lexists(path), copy, _exists(copy))


def _exists(path: str) -> bool:
    """Whether there may be a file. One that can't be looked at is broken, and not missing."""
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def load_layers(start: str) -> Policy:
    return Policy(compile_layers(find(start)))


def compile_layers(found: Found, trial: tuple[Place, trust.Copy] | None = None) -> CompiledPolicy:
    """Compile the layers. Raises PolicyError if the managed or the user's is broken.

    A project's broken file is no error here: the policy then denies all but the ways out of that branch.
    `trial` is a layer with the text to take as in force there.
    """
    tried = {}
    if trial:
        place = replace(trial[0], is_accepted=True) if trial[0].copy else replace(trial[0], exists=True)
        found = replace(found, places=tuple(place if it == trial[0] else it for it in found.places))
        tried[place] = trial[1]
    return _Compiler(found, tried).compile()


class _Compiler:
    def __init__(self, found: Found, tried: dict[Place, trust.Copy]) -> None:
        self._found, self._tried = found, tried
        self._layers: list[Layer] = []
        self._digests: dict[str, str] = {}
        self._drafts: dict[str, str] = {}
        self._copies: dict[Place, tuple[trust.Copy, list[File]]] = {}
        self._waiting: list[str] = []
        self._errors: list[str] = []

    def compile(self) -> CompiledPolicy:
        found = self._found
        if not found.in_use:
            self._add_built_in('default = "ask"')
        for place in found.places:
            if place.in_force and place.copy:
                self._add_accepted(place)
            elif place.in_force:
                self._add(place, Source(self._digests))
        if not self._layers:
            self._add_built_in("")
        for place in found.places:
            if place.copy and place.exists:
                self._add_unaccepted(place)
            elif place.is_accepted:
                self._waiting.append(place.path)
        for error in self._errors:
            reason = f"The project's policy is broken, so only leaving the branch is allowed: {error}"
            self._add_built_in(_deny_all_but_ways_out(reason), accepted=False)
        root = config_folder() if _is_too_wide(Path(found.root)) else found.root
        compiled = merge(self._layers, os.path.join(root, PROJECT_FILES["project"]), self._digests)
        guarded = [place.path for place in found.places]
        guarded += [os.path.dirname(place.path) for place in found.places if not place.copy]
        guarded += [path for copy, _ in self._copies.values() for path in copy.outside]
        state = LayerState(found.start, self._drafts, guarded, self._waiting, self._errors)
        return msgspec.structs.replace(compiled, workspace=compiled.workspace + self._anchors(), layers=state)

    def _anchors(self) -> list[str]:
        """Return the further folders at which the patterns of accepted policies start."""
        root = self._found.root
        folders = {os.path.dirname(place.path) for place in self._copies} - {root}
        return sorted(it for it in folders if Path(it).is_relative_to(root) or os.path.lexists(f"{it}/.git"))

    def _read(self, place: Place, source: Source, name: str, *, is_overlaid: bool = False) -> Reader:
        first = sum(len(layer.files) for layer in self._layers)
        reader = Reader(source, os.path.dirname(place.path), name, first, is_overlaid=is_overlaid)
        tried = None if place.copy else self._tried.get(place)
        data = tried.texts[os.path.basename(place.path)].encode() if tried else None
        with masked_errors():
            reader.read(place.path, data)
        return reader

    def _add(self, place: Place, source: Source) -> list[File]:
        places = self._found.places
        below = [it for it in places[places.index(place) + 1 :] if it.layer != "local"]
        files = self._read(place, source, place.layer, is_overlaid=any(it.in_force for it in below)).files
        tested = not any(it.exists or it.in_force for it in below)
        self._layers.append(Layer(files, place.layer, amends=place.layer == "local", tested=tested))
        return files

    def _add_accepted(self, place: Place) -> None:
        assert place.copy
        try:
            copy = self._tried.get(place) or trust.load(place.copy, self._drafts)
            self._copies[place] = copy, self._add(place, trust.Accepted(copy))
        except PolicyError as error:
            self._errors.append(str(error))

    def _add_unaccepted(self, place: Place) -> None:
        """Add what the files say now and the accepted copy doesn't."""
        copy, accepted = self._copies.get(place, (None, []))
        folder, name = os.path.split(place.path)
        source = trust.Unaccepted(self._drafts, place.project(self._found.root), copy)
        if copy and _is_unchanged(copy, source, folder):
            return
        if not source.admits(place.path, name):
            self._waiting.append(place.path)
            return
        layer = f"unaccepted {place.layer}"
        try:
            reader = self._read(place, source, layer)
        except PolicyError as error:
            self._errors.append(str(error))
            return
        if copy and not source.unread and reader.texts.items() <= copy.texts.items():
            return
        self._waiting.append(place.path)
        # What is in force already must not count again, as here none of its exceptions would apply.
        known = {(entry.key, ascii(entry.written)) for file in accepted for entry in file.entries}
        for file in reader.files:
            file.entries = [entry for entry in file.entries if (entry.key, ascii(entry.written)) not in known]
        self._layers.append(Layer(reader.files, layer, accepted=False))

    def _add_built_in(self, text: str, *, accepted: bool = True) -> None:
        first = sum(len(layer.files) for layer in self._layers)
        files = Reader(Source({}), os.sep, "built-in", first).read("/policy", text.encode())
        self._layers.append(Layer(files, "built-in", accepted))


def _is_unchanged(copy: trust.Copy, source: Source, folder: str) -> bool:
    """Whether the files still have their accepted texts. This saves compiling them a second time."""
    with suppress(ValueError):
        paths = {key: os.path.normpath(os.path.join(folder, key)) for key in copy.texts}
        return all(
            source.admits(path, key) and source.read(path, key) == copy.texts[key]
            for key, path in paths.items()
        )
    return False


def _deny_all_but_ways_out(reason: str) -> str:
    table = {"match": "*", "except": list(_WAYS_OUT), "effect": "deny", "reason": visible(reason)}
    return "[[rule]]\n" + "".join(f"{key} = {spell(value)}\n" for key, value in table.items())
