"""Self-protection: what an agent may never do, whatever the rules say.

It may not run the sayso commands that govern it, change the policy or the hosts' hook settings, or use
the store or a secret's file. Any of these would let it get around the rules.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from sayso._analysis.resolve_path import Names, PathResolver, ResolvedPath, fold, split
from sayso._hosts import HOSTS, PROTECTED_FILES
from sayso._hosts.host import ProtectedFiles
from sayso._policy.subjects import Command, Path, Subject

_SERVERS = ".mcp.json"
_BESIDE_STORE = ("", "-wal", "-shm", "-journal")
#: Programs whose input decides the names of the files that they write, so they can overwrite any file.
_COPIERS = frozenset(
    {"cp", "mv", "rsync", "scp", "ditto", "patch", "git"}
    | {"tar", "gtar", "bsdtar", "jar", "unzip", "unrar", "cpio", "7z", "7za", "7zz"}
)

#: Globs for the last name of every path that is protected wherever it lies.
PROTECTED_NAMES = {_SERVERS}.union(
    *({*files.names, *files.globs, *files.folder.split("/")} for files in PROTECTED_FILES.values())
)

_POLICY = "the policy's own files"
_HOOKS = "the host's hook settings"
_STORE = "sayso's store"


class Protection:
    """Checks the subjects of one call against the protected files.

    The policy's `files` may be read but not changed. `protected` and `secrets` may not be used at all. They
    are looked up on disk only when the first path is checked, since many calls have none.
    """

    __slots__ = ("_files", "_given", "_off_limits", "_read_only", "_resolver")

    def __init__(
        self,
        resolver: PathResolver,
        files: Iterable[str],
        protected: Iterable[str],
        secrets: Iterable[str] = (),
    ) -> None:
        self._resolver = resolver
        self._files = files
        self._given = protected, secrets
        self._off_limits: list[list[str]] = []
        self._read_only: list[tuple[Names, str, os.stat_result | None]] | None = None

    def forbids(self, subject: Subject) -> str | None:
        """Return why the subject is denied, or None if it isn't."""
        if isinstance(subject, Command):
            return "the agent may not control sayso itself" if subject.part.kind == "govern" else None
        resolved = subject.resolved
        if resolved is None:
            return None
        if not self._off_limits:
            spell = self._resolver.disk.both_spellings
            self._off_limits = [spell(map(os.path.abspath, files)) for files in self._given]
        protected, secrets = self._off_limits
        if self._uses(resolved, protected, _BESIDE_STORE):
            if resolved.sweeps and any(resolved.contains(split(os.path.dirname(path))) for path in protected):
                return f"that takes in all that the folder holds, and the agent may not use {_STORE}"
            return f"the agent may not use {_HOOKS if _has_hook_token(resolved) else _STORE}"
        if secrets and self._uses(resolved, secrets, ("",)):
            return "the agent may not use a secret's file"
        changed = self._changes(subject, resolved) if subject.kind == "write" else None
        return changed and f"the agent may not change {changed}"

    def endangers(self, subject: Subject) -> str | None:
        """Return a reason to ask if the subject copies into a folder that contains a protected file."""
        resolved, owner = subject.resolved, subject.owner
        if not (
            isinstance(subject, Path) and subject.mode == "write" and subject.recursive and resolved and owner
        ):
            return None
        if owner.part.name.partition(" ")[0] in _COPIERS:
            for names, what, _ in self._read_only_files():
                if resolved.contains(names):
                    return f"it could overwrite {what}"
        return None

    def read_only_paths(self) -> list[str]:
        """Return the files that may not be changed, whether they exist or not."""
        return [os.sep + os.sep.join(names) for names, _, _ in self._read_only_files()]

    def _uses(self, resolved: ResolvedPath, files: Iterable[str], endings: tuple[str, ...]) -> bool:
        for path in files:
            # A quick test first: the path can be at or below `path` only if it contains that last name.
            near = resolved.folded or path.rpartition(os.sep)[2] in resolved.path
            if near and any(resolved.within(split(path + ending)) for ending in endings):
                return True
            if resolved.sweeps and resolved.contains(split(path)):
                return True
            if resolved.status and _is_linked(resolved, self._resolver.disk.status(path)):
                return True
        return False

    def _changes(self, subject: Subject, resolved: ResolvedPath) -> str | None:
        """Return what a write would change, in the words of a reason, or None if nothing protected."""
        *above, name = ("", "", "", *map(fold, resolved.names[-3:]))[-3:]
        files = _settings_in(*above)
        if name == _SERVERS or (files and files.includes(name)):
            return _HOOKS
        # A folder moved or linked to this name brings its own settings along.
        makes_folder = subject.owner is not None and subject.owner.part.name == "mkdir"
        if (
            _settings_in(above[-1], name)
            and subject.mode == "write"
            and not makes_folder
            and (resolved.sweeps or not resolved.status)
        ):
            return _HOOKS
        # A tool that writes to a folder may be one that moves or deletes it.
        may_remove = subject.owner is None or (subject.mode == "delete" and resolved.sweeps)
        for names, what, found in self._read_only_files():
            if resolved.names == resolved.fold(names) or _is_linked(resolved, found):
                return what
            if found and resolved.contains(names) and (may_remove or os.path.islink(resolved.path)):
                return what
        return None

    def _read_only_files(self) -> list[tuple[Names, str, os.stat_result | None]]:
        if self._read_only is None:
            disk = self._resolver.disk
            files = dict.fromkeys(disk.both_spellings(self._files), _POLICY)
            roots = (*self._resolver.workspace, self._resolver.home)
            settings = [os.path.join(root, _SERVERS) for root in roots]
            settings += _host_settings(roots)
            for path in map(os.path.abspath, settings):
                linked = disk.is_link(path.rpartition(os.sep)[0]) or disk.status(path, follow=False)
                files.update(dict.fromkeys(disk.both_spellings([path]) if linked else [path], _HOOKS))
            self._read_only = [(split(path), what, disk.status(path)) for path, what in files.items()]
        return self._read_only


def _settings_in(parent: str, folder: str) -> ProtectedFiles | None:
    """Return the files that are protected in a folder, given its name and its parent's."""
    return PROTECTED_FILES.get(folder) or PROTECTED_FILES.get(f"{parent}/{folder}")


def _host_settings(roots: tuple[str, ...]) -> list[str]:
    """Return the paths of the hosts' settings in these folders, and wherever the environment moves them."""
    paths = []
    for files in PROTECTED_FILES.values():
        parents = [*roots, *_set_values(files.home_moved_by)]
        folders = [os.path.join(parent, files.folder) for parent in parents] + _set_values(files.moved_by)
        paths += [os.path.join(folder, name) for folder in folders for name in files.names]
    return paths


def _set_values(variables: Iterable[str]) -> list[str]:
    return [os.environ[name] for name in variables if os.environ.get(name)]


def _has_hook_token(resolved: ResolvedPath) -> bool:
    """Whether an off-limits path is a host's settings, which can contain the token of an HTTP hook."""
    folders = (host.protected[0].folder for host in HOSTS.values() if host.http_path)
    return any(
        name in resolved.names[-2:] and resolved.names[-1].endswith((".json", name)) for name in folders
    )


def _is_linked(resolved: ResolvedPath, other: os.stat_result | None) -> bool:
    """Whether the path is another hard link to the file."""
    return bool(resolved.status and other and os.path.samestat(resolved.status, other))
