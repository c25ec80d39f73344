"""Where a path really leads, and how that lies to the workspace, home and the temp folder."""

from __future__ import annotations

import os
import stat

from sayso._policy import paths
from sayso._policy.paths import ANYWHERE, CHILD, HOME, ROOT, WORKSPACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Names = tuple[str, ...]

FOLDERS = ("workspace", "temp", "outside")
MAX_PATH = 4096
_MAX_LINKS = 40


def split(path: str) -> Names:
    return tuple([name for name in path.split(os.sep) if name])


def status(path: str, *, follow: bool = True) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow)
    except (OSError, ValueError):
        return None


def ignores_case(path: str) -> bool:
    """Whether the file system finds the nearest existing name on `path` in the other letter case."""
    while True:
        folder, name = os.path.split(path)
        if not name:
            return False
        found = status(path, follow=False) if name.swapcase() != name else None
        if found:
            other = status(os.path.join(folder, name.swapcase()), follow=False)
            # Two hard links to a file may differ by case alone.
            single = stat.S_ISDIR(found.st_mode) or found.st_nlink == 1
            if other is None or not os.path.samestat(found, other):
                return False
            if single:
                return True
        path = folder


def both_spellings(folders: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(way for folder in folders for way in (folder, os.path.realpath(folder))))


def _pointer(file: str, prefix: str = "") -> str | None:
    """The path in one of git's one-line files."""
    found = status(file)
    if found is None or not stat.S_ISREG(found.st_mode):
        return None
    try:
        with open(file, "rb") as stream:
            text = os.fsdecode(stream.read(MAX_PATH)).strip()
        return os.path.realpath(os.path.join(os.path.dirname(file), text.removeprefix(prefix)))
    except (OSError, ValueError):
        return None


def _worktree(record: str) -> str | None:
    """The worktree that git keeps `record` for. Each must point at the other, so one file can't forge it."""
    marker = _pointer(os.path.join(record, "gitdir"))
    if marker and _pointer(marker, "gitdir: ") == os.path.realpath(record):
        return os.path.dirname(marker)
    return None


def worktrees(project: str) -> list[str]:
    common = os.path.join(project, ".git")
    found = []
    record = _pointer(common, "gitdir: ")
    if record:
        if _worktree(record) != os.path.realpath(project):
            return []
        common = os.path.dirname(os.path.dirname(record))
        if os.path.basename(common) == ".git":
            found.append(os.path.dirname(common))
    try:
        names = sorted(os.listdir(os.path.join(common, "worktrees")))
    except OSError:
        return found
    return found + [tree for name in names if (tree := _worktree(os.path.join(common, "worktrees", name)))]


def linked_starts(starts: Iterable[tuple[str, Names]], home: str) -> list[tuple[Names, str, Names]]:
    """For each `~/` or `//` pattern that starts with a link: where that leads, its anchor and its names."""
    found = []
    exists: dict[str, bool] = {}
    for anchor, names in starts:
        path = home if anchor == HOME else os.sep
        for count, name in enumerate(names, 1):
            path = os.path.join(path, name)
            if path not in exists:
                link = status(path, follow=False)
                exists[path] = link is not None
                if link and stat.S_ISLNK(link.st_mode):
                    found.append((split(os.path.realpath(path)), anchor, names[:count]))
            if not exists[path]:
                break
    return found


class Ground:
    """The folders that one call is judged against."""

    __slots__ = ("cwd", "home", "workspace", "links", "workspaces", "homes", "_temps")

    def __init__(self, cwd: str | None, project: str, listed: Iterable[str]) -> None:
        self.cwd = os.path.abspath(cwd or os.getcwd())
        self.home = os.path.abspath(os.path.expanduser("~"))
        project = os.path.abspath(project)
        others = [os.path.abspath(os.path.expanduser(folder)) for folder in listed]
        self.workspace = tuple(both_spellings([project, *worktrees(project), *others]))
        self.links: list[tuple[Names, str, Names]] = []
        self.workspaces = [split(folder) for folder in self.workspace]
        self.homes = [split(folder) for folder in both_spellings([self.home])]
        self._temps: list[Names] | None = None

    def absolute(self, path: str) -> str:
        return os.path.join(self.cwd, os.path.expanduser(path))

    def temps(self) -> list[Names]:
        if self._temps is None:
            named = [os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp"]
            folders = both_spellings(os.path.abspath(folder) for folder in named if os.path.isabs(folder))
            self._temps = [names for names in map(split, folders) if names and names not in self.homes]
        return self._temps

    def places(self, path: str, mode: str, recursive: bool) -> list[Place]:
        """The path as written, each link on its way, and its target, which comes last."""
        written = os.sep + os.path.normpath(path).lstrip(os.sep)
        # Deleting a link leaves its target alone.
        follow = mode != "delete" or os.path.basename(path) in ("", ".", "..")
        # Some tools take `..` off the text, and others leave it to the system.
        stops = _stops(written, follow) + (_stops(path, follow) if ".." in path else [])
        folded = ignores_case(stops[-1])
        if written not in stops:
            names = split(written)
            rest = _below(names, split(self.cwd))
            if rest is not None and all(_below(names, folder) is None for folder in self.workspaces):
                written = os.path.join(os.path.realpath(self.cwd), *rest)
            stops.insert(0, written)
        ordered = reversed(dict.fromkeys(reversed(stops)))
        return [Place(self, stop, mode, recursive, folded) for stop in ordered]


def _stops(path: str, follow: bool) -> list[str]:
    stops = []
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path.rstrip(os.sep) or os.sep)
        path = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        stops.append(path)
        if not follow or not os.path.islink(path):
            break
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return stops


def _below(names: Names, folder: Names) -> Names | None:
    return names[len(folder) :] if names[: len(folder)] == folder else None


class Place:
    """One absolute path, as patterns see it.

    `views` has the path's names from each anchor that holds it. `sweeps` is set where the access goes
    through everything below, and the rules for what lies there must hold: a search of the workspace and
    a formatter run on its root are the exceptions, as every such rule would stop them.
    """

    __slots__ = ("path", "names", "folded", "status", "views", "folder", "is_root", "sweeps", "engulfs")

    def __init__(self, ground: Ground, path: str, mode: str, recursive: bool, folded: bool) -> None:
        self.path = path
        self.folded = folded
        self.names = self.fold(split(path))
        self.status = status(path, follow=mode != "delete")
        is_folder = stat.S_ISDIR(self.status.st_mode) if self.status else recursive
        inside = self._from(ground.workspaces)
        views = {WORKSPACE: inside, HOME: self._from(ground.homes), ROOT: [self.names]}
        for target, anchor, names in ground.links:
            views[anchor] += [self.fold(names) + rest for rest in self._from([target])]
        views[ANYWHERE] = inside or views[ROOT]
        tail = (CHILD,) if is_folder else ()
        self.views = {anchor: [names + tail for names in view] for anchor, view in views.items()}
        self.is_root = () in inside
        passes = mode == "list" or (mode == "read" and bool(inside)) or (mode == "write" and self.is_root)
        self.sweeps = recursive and is_folder and not passes
        #: The anchors that are swept whole.
        self.engulfs = [HOME] if self.sweeps and any(map(self.holds, ground.homes)) else []
        if self.sweeps and mode == "delete" and any(map(self.holds, ground.workspaces)):
            self.engulfs.append(WORKSPACE)
        self.folder = "workspace" if inside else self._elsewhere(ground, recursive and mode != "list")

    def fold(self, names: Names) -> Names:
        return tuple(map(paths.fold, names)) if self.folded else names

    def holds(self, names: Names) -> bool:
        """Whether `names` lies strictly below this path."""
        return bool(_below(self.fold(names), self.names))

    def within(self, names: Names) -> bool:
        return _below(self.names, self.fold(names)) is not None

    def _from(self, folders: list[Names]) -> list[Names]:
        return [rest for folder in folders if (rest := _below(self.names, self.fold(folder))) is not None]

    def _elsewhere(self, ground: Ground, recursive: bool) -> str:
        kept = [self.fold(folder) for folder in ground.workspaces + ground.homes]
        for temp in ground.temps():
            if self.within(temp):
                if len(self.names) == len(temp):
                    if not recursive:
                        return "temp"
                elif all(_below(folder, self.names[: len(temp) + 1]) is None for folder in kept):
                    return "temp"
        return "outside"
