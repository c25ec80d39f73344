"""Where a path really leads, and whether that is in the workspace, the home folder or the temp folder."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from unicodedata import normalize

#: A path, split at its slashes.
Names = tuple[str, ...]

#: The anchors: the folders from which a path pattern can start.
WORKSPACE, ANYWHERE, HOME, ROOT = "workspace", "anywhere", "home", "root"
#: Stands for any file in a folder. Only a pattern's segment that fits every name fits it.
CHILD = "\0"
FOLDERS = ("workspace", "temp", "outside")
MAX_PATH = 4096
#: The most links that Linux follows on one path. Other systems follow fewer.
_MAX_LINKS = 40
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Link(NamedTuple):
    """A symbolic link at the start of a `~/` or `//` pattern: where it leads, and where it lies."""

    target: Names
    anchor: str
    names: Names


class Anchors(NamedTuple):
    """Where the anchors lie on disk, each folder both as written and with its links resolved."""

    workspaces: list[Names]
    homes: list[Names]
    links: list[Link]


def fold(text: str) -> str:
    """Normalise a name the way that a file system which ignores letter case does."""
    return text.lower() if text.isascii() else normalize("NFD", text.casefold())


def _index_text(names: Names) -> str:
    return fold("/" + "/".join(names) + "/")


def split(path: str) -> Names:
    return tuple(filter(None, path.split(os.sep)))


def status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def is_absent(error: OSError) -> bool:
    """Whether an error shows that there is no such file. After any other error, there may be one."""
    return error.errno in _ABSENT


def lookup_fails(path: str) -> bool:
    """Whether the disk can't say if there is such a file."""
    try:
        os.lstat(path)
    except OSError as error:
        return not is_absent(error)
    return False


def may_exist(path: str) -> bool:
    return os.path.lexists(path) or lookup_fails(path)


class Disk:
    """A cache of file lookups for one call. It is not kept, since files may change between calls."""

    __slots__ = ("_direct", "_seen", "failed")

    def __init__(self) -> None:
        self._seen: dict[str, os.stat_result | None] = {}
        #: Paths with no link on their way.
        self._direct = {""}
        #: Paths whose lookup failed, so that it isn't known where they, or those below them, lead.
        self.failed: set[str] = set()

    def _entry(self, path: str) -> os.stat_result | None:
        seen = self._seen
        if path not in seen:
            folder = path.rpartition(os.sep)[0]
            try:
                seen[path] = None if folder and not seen.get(folder, True) else os.lstat(path)
            except OSError as error:
                seen[path] = None
                if not is_absent(error):
                    self.failed.add(path)
        return seen[path]

    def failed_on(self, path: str) -> bool:
        """Whether a lookup has failed on the way to `path`."""
        return any(_below(split(path), split(failed)) is not None for failed in self.failed)

    def status(self, path: str, *, follow: bool = True) -> os.stat_result | None:
        try:
            found = self._entry(path)
        except ValueError:
            return None
        return status(path) if follow and found and stat.S_ISLNK(found.st_mode) else found

    def is_link(self, path: str) -> bool:
        found = self.status(path, follow=False)
        return found is not None and stat.S_ISLNK(found.st_mode)

    def real(self, path: str) -> str:
        """Return `os.path.realpath(path)`. For a normal path with no link, the cache gives the answer."""
        passed, rest = [], path
        while rest not in self._direct:
            folder, slash, name = rest.rpartition("/")
            if not slash or name in ("", ".", ".."):
                return os.path.realpath(path)
            found = self._entry(rest)
            if found and stat.S_ISLNK(found.st_mode):
                return os.path.realpath(path)
            passed.append(rest)
            rest = folder
        self._direct.update(passed)
        return path or os.path.realpath(path)

    def both_spellings(self, paths: Iterable[str]) -> list[str]:
        """Return each path as written and with its links resolved."""
        ways: dict[str, None] = {}
        for path in paths:
            ways[path] = ways[self.real(path)] = None
        return list(ways)

    def ignores_case(self, path: str) -> bool:
        """Whether the file system finds the nearest existing name on `path` in the other letter case."""
        while True:
            folder, _, name = path.rpartition(os.sep)
            if not name:
                return False
            found = self.status(path, follow=False) if name.swapcase() != name else None
            if found:
                other = self.status(folder + os.sep + name.swapcase(), follow=False)
                # Two hard links to a file may differ by case alone.
                single = stat.S_ISDIR(found.st_mode) or found.st_nlink == 1
                if other is None or not os.path.samestat(found, other):
                    return False
                if single:
                    return True
            path = folder

    def hops(self, path: str, follow: bool) -> list[str]:
        """Return the path with its folder's links resolved and, with `follow`, each link's target in turn."""
        hops = []
        for _ in range(_MAX_LINKS + 1):
            folder, name = os.path.split(path.rstrip(os.sep) or os.sep)
            path = os.path.normpath(self.real(folder).rstrip(os.sep) + os.sep + name)
            hops.append(path)
            if not follow or not self.is_link(path):
                break
            path = os.path.join(os.path.dirname(path), os.readlink(path))
        return hops


def pointer(file: str, prefix: str = "") -> str | None:
    """Read the path in one of git's one-line files."""
    found = status(file)
    if found is None or not stat.S_ISREG(found.st_mode):
        return None
    try:
        with open(file, "rb") as stream:
            text = os.fsdecode(stream.read(MAX_PATH)).strip()
        return os.path.realpath(os.path.join(os.path.dirname(file), text.removeprefix(prefix)))
    except ValueError:
        return None


def _worktree(record: str) -> str | None:
    """Return the worktree that a folder in `.git/worktrees` describes.

    The two must point at each other. Otherwise, writing one file could add any folder to the workspace.
    """
    marker = pointer(os.path.join(record, "gitdir"))
    if marker and pointer(marker, "gitdir: ") == os.path.realpath(record):
        return os.path.dirname(marker)
    return None


def main_worktree(project: str) -> str:
    """Return the folder of the repository that `project` is a worktree of, or else `project` itself."""
    record = pointer(project + os.sep + ".git", "gitdir: ")
    if not record or _worktree(record) != os.path.realpath(project):
        return project
    common = os.path.dirname(os.path.dirname(record))
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def worktrees(project: str) -> list[str]:
    """Return the folders of the repository's other working trees, or raise OSError."""
    common = project + os.sep + ".git"
    found = []
    record = pointer(common, "gitdir: ")
    if record:
        if _worktree(record) != os.path.realpath(project):
            return []
        common = os.path.dirname(os.path.dirname(record))
        if os.path.basename(common) == ".git":
            found.append(os.path.dirname(common))
    try:
        names = sorted(os.listdir(common + os.sep + "worktrees"))
    except OSError as error:
        if not is_absent(error):
            raise
        return found
    return found + [tree for name in names if (tree := _worktree(os.path.join(common, "worktrees", name)))]


class Workspace:
    """The project, its git worktrees and the listed folders. They are found only when first needed."""

    __slots__ = ("_disk", "_folders", "_listed", "project")

    def __init__(self, disk: Disk, project: str, listed: Iterable[str]) -> None:
        self._disk = disk
        self.project = project
        self._listed = listed
        self._folders: list[str] = []

    def __iter__(self) -> Iterator[str]:
        if not self._folders:
            others = [os.path.abspath(os.path.expanduser(folder)) for folder in self._listed]
            try:
                trees = worktrees(self.project)
            except OSError:
                # Any path may now lie in a worktree, where the workspace's rules would apply to it.
                trees = []
                self._disk.failed.add(os.sep)
            self._folders = self._disk.both_spellings([self.project, *trees, *others])
        return iter(self._folders)

    def __contains__(self, path: str) -> bool:
        return path == self.project or path in iter(self)


class PathResolver:
    """Resolves the paths of one call against its working folder, the workspace and the home folder.

    `listed` are the further folders of the workspace. `starts` has the anchor and the leading names of each
    `~/` and `//` pattern: if those are links, the pattern must also match where they lead.
    """

    __slots__ = ("_anchors", "_folders", "_starts", "_temps", "cwd", "disk", "home", "workspace")

    def __init__(
        self, cwd: str | None, project: str, listed: Iterable[str], starts: Iterable[tuple[str, Names]]
    ) -> None:
        self.disk = Disk()
        self.cwd = os.path.abspath(cwd or os.getcwd())
        self.home = os.path.abspath(os.path.expanduser("~"))
        project = self.cwd if project == self.cwd else os.path.abspath(project)
        self.workspace = Workspace(self.disk, project, listed)
        self._starts = starts
        self._anchors: Anchors | None = None
        self._temps: list[Names] | None = None
        self._folders = {project: "workspace"}

    def absolute(self, path: str) -> str:
        return os.path.join(self.cwd, os.path.expanduser(path))

    def anchors(self) -> Anchors:
        if self._anchors is None:
            homes = self.disk.both_spellings([self.home])
            self._anchors = Anchors(list(map(split, self.workspace)), list(map(split, homes)), self._links())
        return self._anchors

    def _links(self) -> list[Link]:
        found = []
        for anchor, names in self._starts:
            path = self.home.rstrip(os.sep) if anchor == HOME else ""
            for count, name in enumerate(names, 1):
                path += os.sep + name
                link = self.disk.status(path, follow=False)
                if link is None:
                    break
                if stat.S_ISLNK(link.st_mode):
                    found.append(Link(split(os.path.realpath(path)), anchor, names[:count]))
        return list(dict.fromkeys(found))

    def temps(self) -> list[Names]:
        if self._temps is None:
            named = [os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp"]
            folders = self.disk.both_spellings(map(os.path.abspath, filter(os.path.isabs, named)))
            _, homes, _ = self.anchors()
            self._temps = [names for names in map(split, folders) if names and names not in homes]
        return self._temps

    def folder(self, path: str) -> str:
        """Return which of FOLDERS a command's working folder really lies in."""
        if path not in self._folders:
            self._folders[path] = self.resolve(path, "list", False)[-1].folder
        return self._folders[path]

    def resolve(self, path: str, mode: str, recursive: bool) -> list[ResolvedPath]:
        """Return the path as written, each link on its way, and its target, which comes last."""
        disk = self.disk
        written = os.sep + os.path.normpath(path).lstrip(os.sep)
        # Deleting a link leaves its target alone.
        follow = mode != "delete" or os.path.basename(path) in ("", ".", "..")
        # Some tools remove `..` before they follow links and others after, so resolve the path both ways.
        hops = disk.hops(written, follow)
        if ".." in path and ".." in path.replace(os.sep, "/").split("/"):
            hops += disk.hops(path, follow)
        folded = disk.ignores_case(hops[-1])
        if written not in hops:
            names = split(written)
            rest = _below(names, split(self.cwd))
            if rest is not None and all(_below(names, split(folder)) is None for folder in self.workspace):
                written = os.path.join(disk.real(self.cwd), *rest)
            hops.insert(0, written)
        if len(hops) == 1:
            return [ResolvedPath(self, hops[0], mode, recursive, folded)]
        ordered = reversed(dict.fromkeys(reversed(hops)))
        return [ResolvedPath(self, hop, mode, recursive, folded) for hop in ordered]


def _below(names: Names, folder: Names) -> Names | None:
    """Return the rest of `names` below `folder`, or None if it lies elsewhere."""
    return names[len(folder) :] if names[: len(folder)] == folder else None


class ResolvedPath:
    """One absolute path, in the forms that patterns match.

    folded  Whether its file system ignores letter case. If so, `names` are in lower case.
    views   For each anchor that contains the path, its names from there on.
    texts   The same views as text, for the index.
    folder  Which of FOLDERS it lies in.
    sweeps  Whether the access reaches everything below, so that the rules for what lies there apply.
            A search of the workspace and a formatter run on its root don't count, since every such
            rule would stop them.
    """

    __slots__ = ("folded", "folder", "names", "path", "status", "sweeps", "swept_anchors", "texts", "views")

    def __init__(self, resolver: PathResolver, path: str, mode: str, recursive: bool, folded: bool) -> None:
        self.path = path
        self.folded = folded
        self.names = self.fold(split(path))
        self.status = resolver.disk.status(path, follow=mode != "delete")
        is_folder = stat.S_ISDIR(self.status.st_mode) if self.status else recursive
        workspaces, homes, links = resolver.anchors()
        tail = (CHILD,) if is_folder else ()
        inside = self._from(workspaces, tail)
        views = {WORKSPACE: inside, HOME: self._from(homes, tail), ROOT: [self.names + tail]}
        for target, anchor, names in links:
            views[anchor] += [self.fold(names) + rest for rest in self._from([target], tail)]
        self.texts = set(map(_index_text, inside + views[HOME] + views[ROOT]))
        views[ANYWHERE] = inside or views[ROOT]
        self.views = views
        passes = mode == "list" or (mode == "read" and bool(inside)) or (mode == "write" and tail in inside)
        self.sweeps = recursive and is_folder and not passes
        #: The anchors whose whole folder the access reaches.
        self.swept_anchors = [HOME] if self.sweeps and any(map(self.contains, homes)) else []
        if self.sweeps and mode == "delete" and any(map(self.contains, workspaces)):
            self.swept_anchors.append(WORKSPACE)
        # An agent that is started in the home folder doesn't make the hidden files there its project's.
        in_project = inside and not any(
            names and names[0][0] == "." and len(names) <= min(map(len, inside)) for names in views[HOME]
        )
        self.folder = "workspace" if in_project else self._elsewhere(resolver, recursive and mode != "list")

    def fold(self, names: Names) -> Names:
        return tuple(map(fold, names)) if self.folded else names

    def contains(self, names: Names) -> bool:
        """Whether `names` lies strictly below this path."""
        return bool(_below(self.fold(names), self.names))

    def within(self, names: Names) -> bool:
        return _below(self.names, self.fold(names)) is not None

    def _from(self, folders: list[Names], tail: Names) -> list[Names]:
        found = []
        for folder in map(self.fold, folders) if self.folded else folders:
            if self.names[: len(folder)] == folder:
                found.append(self.names[len(folder) :] + tail)
        return found

    def _elsewhere(self, resolver: PathResolver, recursive: bool) -> str:
        """Return whether a path outside the workspace is "temp" or "outside".

        A folder in the temp folder that contains the workspace or the home folder counts as outside.
        """
        workspaces, homes, _ = resolver.anchors()
        kept = [self.fold(folder) for folder in workspaces + homes]
        for temp in resolver.temps():
            if self.within(temp):
                if len(self.names) == len(temp):
                    if not recursive:
                        return "temp"
                elif all(_below(folder, self.names[: len(temp) + 1]) is None for folder in kept):
                    return "temp"
        return "outside"
