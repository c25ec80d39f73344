"""What the agent may never do, whatever the rules: change or answer the things that govern it."""

from __future__ import annotations

import os

from sayso._hosts import HOSTS, PROTECTED_FILES
from sayso._policy import paths
from sayso._policy.places import split
from sayso._policy.subjects import Command, Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from sayso._policy.places import Ground, Names, Place
    from sayso._policy.subjects import Subject

_SERVERS = ".mcp.json"
_BESIDE_STORE = ("", "-wal", "-shm", "-journal")
#: Programs whose output has names of their input's choosing, unlike a formatter's.
_COPIERS = frozenset(
    {"cp", "mv", "rsync", "scp", "ditto", "patch", "git"}
    | {"tar", "gtar", "bsdtar", "jar", "unzip", "unrar", "cpio", "7z", "7za", "7zz"}
)

_POLICY = "the policy's own files"
_HOOKS = "the host's hook settings"
_STORE = "sayso's store"


class Protection:
    """The lists of files are read only once a subject is a path, and then only once."""

    __slots__ = ("_ground", "_files", "_given", "_unusable", "_kept")

    def __init__(
        self, ground: Ground, files: Iterable[str], protected: Iterable[str], secrets: Iterable[str] = ()
    ) -> None:
        self._ground = ground
        self._files = files
        self._given = protected, secrets
        self._unusable: list[list[str]] = []
        self._kept: list[tuple[Names, str, os.stat_result | None]] | None = None

    def forbids(self, subject: Subject) -> str | None:
        """Why the subject is denied, if it is."""
        if isinstance(subject, Command):
            return "the agent may not control sayso itself" if subject.part.kind == "govern" else None
        place = subject.place
        if place is None:
            return None
        if not self._unusable:
            spell = self._ground.disk.both_spellings
            self._unusable = [spell(map(os.path.abspath, files)) for files in self._given]
        protected, secrets = self._unusable
        if self._uses(place, protected, _BESIDE_STORE):
            if place.sweeps and any(place.holds(split(os.path.dirname(path))) for path in protected):
                return f"that takes in all that the folder holds, and the agent may not use {_STORE}"
            return f"the agent may not use {_HOOKS if _has_hook_token(place) else _STORE}"
        if secrets and self._uses(place, secrets, ("",)):
            return "the agent may not use a secret's file"
        changed = self._changes(subject, place) if subject.kind == "write" else None
        return changed and f"the agent may not change {changed}"

    def endangers(self, subject: Subject) -> str | None:
        """Why a copy into a folder can't be allowed unseen, if it can't."""
        place, owner = subject.place, subject.owner
        if not (
            isinstance(subject, Path) and subject.mode == "write" and subject.recursive and place and owner
        ):
            return None
        if owner.part.name.partition(" ")[0] in _COPIERS:
            for names, what, _ in self._kept_files():
                if place.holds(names):
                    return f"it could overwrite {what}"
        return None

    def _uses(self, place: Place, files: Iterable[str], endings: tuple[str, ...]) -> bool:
        for path in files:
            # A file can hold the place only if its name is somewhere in the place's path.
            near = place.folded or path.rpartition(os.sep)[2] in place.path
            if near and any(place.within(split(path + ending)) for ending in endings):
                return True
            if place.sweeps and place.holds(split(path)):
                return True
            if place.status and _is_linked(place, self._ground.disk.status(path)):
                return True
        return False

    def _changes(self, subject: Subject, place: Place) -> str | None:
        folder, name = ("", "", *map(paths.fold, place.names[-2:]))[-2:]
        if name == _SERVERS or (folder in PROTECTED_FILES and PROTECTED_FILES[folder].includes(name)):
            return _HOOKS
        # A folder moved or linked to this name brings its own settings along.
        makes_folder = subject.owner is not None and subject.owner.part.name == "mkdir"
        if (
            name in PROTECTED_FILES
            and subject.mode == "write"
            and not makes_folder
            and (place.sweeps or not place.status)
        ):
            return _HOOKS
        # A tool that writes to a folder may be one that moves or deletes it.
        takes_all = subject.owner is None or (subject.mode == "delete" and place.sweeps)
        for names, what, found in self._kept_files():
            if place.names == place.fold(names) or _is_linked(place, found):
                return what
            if found and place.holds(names) and (takes_all or os.path.islink(place.path)):
                return what
        return None

    def _kept_files(self) -> list[tuple[Names, str, os.stat_result | None]]:
        if self._kept is None:
            disk = self._ground.disk
            files = dict.fromkeys(disk.both_spellings(self._files), _POLICY)
            roots = (*self._ground.workspace, self._ground.home)
            settings = [os.path.join(root, _SERVERS) for root in roots]
            settings += _host_settings(roots)
            for path in map(os.path.abspath, settings):
                linked = disk.is_link(path.rpartition(os.sep)[0]) or disk.status(path, follow=False)
                files.update(dict.fromkeys(disk.both_spellings([path]) if linked else [path], _HOOKS))
            self._kept = [(split(path), what, disk.status(path)) for path, what in files.items()]
        return self._kept


def _host_settings(roots: tuple[str, ...]) -> list[str]:
    """Return the paths of the hosts' settings in these folders, and wherever the environment moves them."""
    hosts = PROTECTED_FILES.values()
    folders = [(os.path.join(root, files.folder), files) for root in roots for files in hosts]
    folders += [
        (os.environ[name], files) for files in hosts for name in files.moved_by if os.environ.get(name)
    ]
    return [os.path.join(folder, name) for folder, files in folders for name in files.names]


def _has_hook_token(place: Place) -> bool:
    """Whether a place that may not be used is a host's settings, which hold the token of an HTTP hook."""
    folders = (host.protected.folder for host in HOSTS.values() if host.http_path)
    return any(name in place.names[-2:] and place.names[-1].endswith((".json", name)) for name in folders)


def _is_linked(place: Place, other: os.stat_result | None) -> bool:
    """Whether the place is another hard link to the file."""
    return bool(place.status and other and os.path.samestat(place.status, other))
