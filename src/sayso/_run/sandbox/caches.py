"""Caches, which confined commands read from the person's own and write to a copy of the project's.

What the policy lets be read of a cache is the lower layer of an overlay. The rest of it starts empty.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping

from sayso._analysis.shell.context import inside
from sayso._model import system
from sayso._model.digest import digest
from sayso._model.folders import sandbox_folder
from sayso._run.sandbox.mounts import Access, Mount, Mounts

_IN_HOME = """
.cache .npm .cargo go .m2 .gradle .ivy2 .bun .yarn .pnpm-store .local/share/pnpm .local/state/pnpm .nuget
.gem .bundle .pub-cache .node-gyp .dotnet .deno
"""
_MOVED_BY = """
XDG_CACHE_HOME npm_config_cache NPM_CONFIG_CACHE CARGO_HOME GOPATH GOCACHE GOMODCACHE GRADLE_USER_HOME
PIP_CACHE_DIR UV_CACHE_DIR YARN_CACHE_FOLDER
"""


def cache_folders(home: str, environment: Mapping[str, str]) -> list[str]:
    moved = [environment.get(name, "") for name in _MOVED_BY.split()]
    return [*(f"{home}/{name}" for name in _IN_HOME.split()), *filter(os.path.isabs, moved)]


class Caches:
    """The private caches of one session, as the first command's mounts call for them."""

    def __init__(self, mounts: Mounts, folders: list[str], workspace: str, kept: list[str]) -> None:
        """A folder that is or holds one of those in `kept` is not treated as a cache."""
        self._folder, self._lock = _claim(workspace)
        real = {mounts.disk.real(folder): folder for folder in folders}
        self._roots = {
            root: written
            for root, written in real.items()
            if not any(inside(folder, root) for folder in kept) and not inside(root, workspace)
        }
        #: The caches that start empty, and those that start as the person's own.
        self._empty: list[str] = []
        self._warm: list[str] = []
        for path in sorted({*self._roots, *mounts.entries}):
            if not any(inside(path, root) for root in self._roots):
                continue
            if mounts.access(path) is Access.HIDDEN:
                if path in self._roots and not os.path.isfile(path):
                    self._empty.append(path)
            elif os.path.isdir(path) and not any(inside(path, warm) for warm in self._warm):
                self._warm.append(path)

    def _private(self, path: str, part: str) -> str:
        folder = f"{self._folder}/{os.path.basename(path).lstrip('.')}-{digest(os.fsencode(path))[:8]}/{part}"
        system.make_private_folder(folder)
        return folder

    def overlay_options(self) -> list[str]:
        """Bubblewrap's options for the overlays. Each is mounted once, as two can't share an upper layer."""
        options = []
        for path in self._warm:
            layers = [self._private(path, part) for part in ("upper", "work", "merged")]
            options += ["--overlay-src", path, "--overlay", *layers]
        self._sources = {path: self._private(path, "own") for path in self._empty}
        self._sources |= {path: self._private(path, "merged") for path in self._warm}
        return options

    def do_without_overlays(self) -> None:
        """Where there can be no overlay, every cache starts empty, but for the folders of programs."""
        on_path = os.get_exec_path()
        for path in self._warm:
            if any(inside(folder, path) for folder in on_path):
                self._sources[path] = path
            else:
                self._sources[path] = self._private(path, "own")

    def release(self) -> None:
        """Let the project's next session have these caches."""
        system.unlock(self._lock)

    def add_to(self, mounts: Mounts) -> None:
        for path, source in self._sources.items():
            # A rule may have come to hide a cache since the session began.
            if path in self._empty or (mounts.access(path) is not Access.HIDDEN and mounts.disk.status(path)):
                mounts.follow(self._roots.get(path, path))
                mounts.entries[path] = Mount(Access.READ if source == path else Access.WRITE, source)


def _claim(workspace: str) -> tuple[str, int]:
    """Return a folder of the project's caches that no other session uses, and its lock."""
    for number in itertools.count(1):
        folder = f"{sandbox_folder()}/caches/{digest(os.fsencode(workspace))[:16]}-{number}"
        system.make_private_folder(folder)
        if system.try_lock(lock := system.open_private(f"{folder}/lock")):
            break
        os.close(lock)
    return folder, lock
