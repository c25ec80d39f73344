"""What the analysis of one command line shares: its surroundings, the parts found, and its file changes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from sayso._analysis.shell import catalog
from sayso._analysis.shell.catalog import Programs
from sayso._analysis.shell.parts import Access, Mode, Part
from sayso._analysis.shell.values import HOLE, shown

#: The most work spent on one line, counted in commands, files, words made and folder entries seen.
MAX_STEPS = 100_000
_COMMAND_STEPS = 10
ACCESS_STEPS = 5

_SINKS = ("/dev/null", "/dev/tty", "/dev/zero")
_OUTPUTS = ("/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2")
_INPUTS = ("/dev/stdin", "/dev/fd/0", "/dev/random", "/dev/urandom")
#: What a process substitution expands to. It has no number, as `exec 63<file` could make that a file.
PIPE = "/dev/fd/pipe"


class TooComplex(Exception):
    """Analysing the line would take more than MAX_STEPS."""


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def absolute(word: str, cwd: str | None) -> str | None:
    """Return the absolute path that a word names, or None if that is known only at run time."""
    if HOLE in word:
        return None
    if word.startswith("/"):
        return str(word)
    if cwd is None:
        return None
    return cwd if word in (".", "") else f"{cwd.rstrip('/')}/{word}"


def normal(path: str) -> str:
    """Remove `.`, `..` and repeated slashes from an absolute path, without looking at the disk."""
    return "/" + os.path.normpath(path).lstrip("/")


class Copy(NamedTuple):
    """A link, copy or move that the line makes from the path `old` to the path `new`."""

    new: str
    old: str
    is_link: bool


class Context:
    """The surroundings of one command line, and what has been found out about it so far.

    folders         Folders that the line has made.
    downloads       Files that the line has downloaded.
    copies          The links, copies and moves that the line makes.
    output_rebound  Whether standard output or error now leads to a file that was opened for reading.
    git_changes     How many commands so far may have changed a repository's branch or settings.
    zsh             Whether the shell that runs the line may be zsh.
    """

    def __init__(self, home: str, workspace: Iterable[str], programs: Programs) -> None:
        self.home = home
        self.workspace = workspace
        self.programs = programs
        self.parts: list[Part] = []
        self.steps = 0
        self.folders: set[str] = set()
        self.downloads: set[str] = set()
        self.copies: list[Copy] = []
        self.output_rebound = False
        self.git_changes = 0
        self.zsh = os.environ.get("SHELL", "").endswith("zsh")

    def spend(self, steps: int) -> None:
        """Count work towards MAX_STEPS, and raise TooComplex once it is exceeded."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooComplex

    def add(self, text: str, cwd: str | None) -> Part:
        self.spend(_COMMAND_STEPS)
        part = Part(text, cwd)
        self.parts.append(part)
        return part

    def add_inert(self, text: str, cwd: str | None) -> Part:
        """Add a part that runs no program, and so needs no rule."""
        part = self.add(text, cwd)
        part.kind, part.level, part.needs_rule = "read", "none", False
        return part

    def add_unknown(self, text: str, cwd: str | None, why: str) -> Part:
        """Add a part whose effect can't be known, for the reason given."""
        part = self.add(text, cwd)
        part.unknown = why
        return part

    def lists(self, topic: str) -> dict[str, frozenset[str]]:
        return catalog.lists(self.programs, topic)

    def in_workspace(self, path: str | None) -> bool:
        if path is None:
            return False
        if path in self.workspace:
            return True
        real = os.path.realpath(path)
        return any(inside(real, root) or inside(real, os.path.realpath(root)) for root in self.workspace)

    def access(
        self, part: Part, mode: Mode, word: str, *, own: bool, recursive: bool = False, whole: bool = False
    ) -> None:
        """Record that `part` uses the file that `word` names. `Access` explains the options."""
        self.spend(ACCESS_STEPS)
        path = absolute(word, part.cwd)
        changes = mode in ("write", "delete")
        if path is not None and ("/dev" in path or "/proc" in path):
            if mode != "delete" and self._is_stream(path, changes):
                return
            path = self._special_file(part, normal(path), changes) and path
        if changes and part.level in ("none", "read_only"):
            part.level = "workspace_write"
        text = shown(word)
        part.accesses.append(Access(mode, path, text, own=own, recursive=recursive, whole=whole))
        if self.copies and path is not None and mode != "list":
            for old in self.earlier_names(path, reading=mode == "read"):
                part.accesses.append(Access(mode, old, text, own=own, recursive=recursive, whole=whole))

    def earlier_names(self, path: str, *, reading: bool = False) -> list[str | None]:
        """Return the other paths that `path` leads to through links, copies and moves in this line.

        The disk can't tell, because the line hasn't run yet. None stands for a path that can't be worked
        out.
        """
        self.spend(len(self.copies))
        names: list[str | None] = []
        segments = path.split("/")
        for new, old, is_link in self.copies:
            for end in range(2, len(segments) + 1):
                if normal("/".join(segments[:end])) != new:
                    continue
                rest = "/".join(["", *segments[end:]])
                if any(inside(normal(old + rest), copy.new) for copy in self.copies if copy.is_link):
                    names.append(None)
                elif (
                    is_link or reading or os.path.realpath(old + rest) != normal(os.path.realpath(old) + rest)
                ):
                    names.append(old + rest)
                break
        return names

    def _is_stream(self, path: str, changes: bool) -> bool:
        """Say whether a path is a harmless stream, such as /dev/null, and not a file to judge."""
        if path in _OUTPUTS:
            return not self.output_rebound
        return path in _SINKS or path == PIPE or (path in _INPUTS and not changes)

    def _special_file(self, part: Part, path: str, changes: bool) -> str | None:
        """Record the effect of using a path in /dev or /proc.

        Return the path, or None if it leads somewhere different in each process.
        """
        if path.startswith(("/dev/tcp/", "/dev/udp/")):
            part.unknown = "it opens a network connection through the shell"
            part.urls.append(None)
        elif changes and path.startswith(tuple(self.lists("places")["devices"])):
            part.hazard = "device"
        elif changes and path == "/proc/sysrq-trigger":
            part.hazard = "shutdown"
        elif path.startswith(("/dev/fd/", "/dev/std")) or (
            path.startswith("/proc/") and not {"cwd", "root", "fd"}.isdisjoint(path.split("/"))
        ):
            return None
        return path
