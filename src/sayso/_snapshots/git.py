"""What snapshots ask git about the workspace's repository.

The agent may have written the repository's attributes, which can name filters to run. So nothing here has
git look at the files of the workspace.
"""

from __future__ import annotations

import os
import stat
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from sayso._analysis.run_git import run_git

_TIMEOUT = 3
_LARGEST_TEXT = 1024 * 1024
BRANCHES, REMOTES, HEAD = "refs/heads/", "refs/remotes/", "HEAD"


def read_small(path: str, folder: int | None = None) -> str:
    """The last megabyte of a regular file, or nothing. A pipe in its place must not hang the caller."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode):
                return ""
            file.seek(max(found.st_size - _LARGEST_TEXT, 0))
            return os.fsdecode(file.read(_LARGEST_TEXT))
    except OSError:
        return ""


def change_times(paths: Iterable[str]) -> list[int]:
    """When each path last changed, in nanoseconds, with 0 for one that is missing."""
    times = []
    for path in paths:
        try:
            times.append(os.stat(path).st_ctime_ns)
        except OSError:
            times.append(0)
    return times


class Repository:
    """The repository whose working tree starts at `top`. It remembers answers, so it serves one snapshot."""

    def __init__(self, top: str) -> None:
        self.top = top
        self.folder = os.path.join(top, ".git")
        # In a linked worktree or a submodule, `.git` is a file that names the real folder.
        if named := read_small(self.folder).removeprefix("gitdir:").strip().replace("\0", ""):
            self.folder = os.path.join(top, named)
        shared = read_small(os.path.join(self.folder, "commondir")).strip().replace("\0", "")
        self.shared = os.path.join(self.folder, shared)

    @classmethod
    def around(cls, folder: str) -> Repository | None:
        while not os.path.exists(os.path.join(folder, ".git")):
            if folder == (folder := os.path.dirname(folder)):
                return None
        return cls(folder)

    def _ask(self, *arguments: str, given: str = "") -> str | None:
        """What git prints, or None if it is missing or fails."""
        places = f"--git-dir={self.folder}", f"--work-tree={self.top}"
        return run_git(self.top, *places, *arguments, given=given, timeout=_TIMEOUT)

    @cached_property
    def index_time(self) -> int:
        return change_times([os.path.join(self.folder, "index")])[0]

    @cached_property
    def _tracked(self) -> list[str]:
        return sorted((self._ask("ls-files", "-z", "--sparse") or "").split("\0")) if self.index_time else []

    def tracks(self, path: str) -> bool:
        """Whether the index has the file at this absolute path, or any file below it."""
        name, tracked = os.path.relpath(path, self.top), self._tracked
        at, below = bisect_left(tracked, name), bisect_left(tracked, name + "/")
        return tracked[at : at + 1] == [name] or "".join(tracked[below : below + 1]).startswith(name + "/")

    def configuration_files(self) -> list[str]:
        home = os.path.expanduser("~/.gitconfig")
        return [home, os.path.join(_user_folder(), "config"), os.path.join(self.shared, "config")]

    def user_ignore_file(self) -> str:
        """The path of the patterns that the user ignores in every repository."""
        named = (self._ask("config", "--path", "--get", "core.excludesFile") or "").removesuffix("\n")
        return os.path.join(self.top, named) if named else os.path.join(_user_folder(), "ignore")

    def ref_files(self) -> list[str]:
        """The files and folders of which one changes whenever a branch moves."""
        paths = [os.path.join(self.folder, HEAD), os.path.join(self.folder, "reftable")]
        paths += [os.path.join(self.shared, name) for name in ("packed-refs", "reftable")]
        for kind in (BRANCHES, REMOTES):
            paths += [folder for folder, _, _ in os.walk(os.path.join(self.shared, kind))]
        return paths

    def refs(self) -> dict[str, str] | None:
        """The commit of each local and remote branch. HEAD is a branch's name or, if detached, a commit."""
        listed = self._ask("for-each-ref", "--format=%(HEAD)%(objectname) %(refname)", BRANCHES, REMOTES)
        if listed is None:
            return None
        refs = {HEAD: read_small(os.path.join(self.folder, HEAD)).removeprefix("ref:").strip()}
        for line in filter(None, listed.split("\n")):
            commit, _, name = line[1:].partition(" ")
            refs[name] = commit
            if line.startswith("*"):
                refs[HEAD] = name
        return refs

    def commits(self, tips: Iterable[str], known: Iterable[str], most: int) -> list[tuple[str, str]]:
        """The id and subject of the latest commits that lead to `tips` and not to `known`, oldest first."""
        lines = [*filter(str.isalnum, tips), *(f"^{it}" for it in known if it.isalnum())]
        options = (
            "--ignore-missing",
            "--topo-order",
            "--reverse",
            f"--max-count={most}",
            "--format=%x00%H %s",
            "--stdin",
        )
        listed = self._ask("rev-list", *options, given="".join(f"{line}\n" for line in lines)) or ""
        found = (line[1:].partition(" ") for line in listed.split("\n") if line.startswith("\0"))
        return [(commit, subject) for commit, _, subject in found]

    def was_pushed(self, ref: str, commit: str) -> bool:
        """Whether a remote branch came to this commit by a push from here, and not by a fetch."""
        lines = read_small(os.path.join(self.shared, "logs", ref)).split("\n")
        return any(line.endswith("\tupdate by push") and line.split()[1:2] == [commit] for line in lines)


def _user_folder() -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
