"""What holds for a whole command line: where it runs, the parts found so far, and its marks on the disk."""

from __future__ import annotations

import os

from sayso._analysis.shell import catalog
from sayso._analysis.shell.parts import Access, Part
from sayso._analysis.shell.values import HOLE, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from sayso._analysis.shell.catalog import Programs
    from sayso._analysis.shell.parts import Mode

#: The most work spent on one line, counted in commands, files, words made and folder entries seen.
MAX_STEPS = 100_000
_COMMAND_STEPS = 10
ACCESS_STEPS = 5

_SINKS = ("/dev/null", "/dev/tty", "/dev/zero")
_OUTPUTS = ("/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2")
_INPUTS = ("/dev/stdin", "/dev/fd/0", "/dev/random", "/dev/urandom")
#: What a process substitution expands to: no number, which `exec 63<file` could stand behind.
PIPE = "/dev/fd/pipe"


class TooMuch(Exception):
    """The line is past MAX_STEPS."""


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def absolute(word: str, cwd: str | None) -> str | None:
    if HOLE in word:
        return None
    if word.startswith("/"):
        return str(word)
    if cwd is None:
        return None
    return cwd if word in (".", "") else f"{cwd.rstrip('/')}/{word}"


def normal(path: str) -> str:
    return "/" + os.path.normpath(path).lstrip("/")


class Scene:
    """
    folders    Folders that the line has made.
    downloads  Files that the line has downloaded.
    copies     For each link, copy or move in the line: the new path, the old, and whether it is a link.
    rebound    Whether standard output or error has been pointed at a file that was opened for reading.
    git_moves  How many commands so far may have changed a repository's branch or settings.
    zsh        Whether zsh may be what runs it.
    """

    def __init__(self, home: str, workspace: Iterable[str], programs: Programs) -> None:
        self.home = home
        self.workspace = workspace
        self.programs = programs
        self.parts: list[Part] = []
        self.steps = 0
        self.folders: set[str] = set()
        self.downloads: set[str] = set()
        self.copies: list[tuple[str, str, bool]] = []
        self.rebound = False
        self.git_moves = 0
        self.zsh = os.environ.get("SHELL", "").endswith("zsh")

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooMuch

    def add(self, text: str, cwd: str | None) -> Part:
        self.spend(_COMMAND_STEPS)
        part = Part(text, cwd)
        self.parts.append(part)
        return part

    def add_inert(self, text: str, cwd: str | None) -> Part:
        """A part that runs no program."""
        part = self.add(text, cwd)
        part.kind, part.level, part.needs_rule = "read", "none", False
        return part

    def doubt(self, text: str, cwd: str | None, why: str) -> Part:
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
        """Where `path` leads through links that the line itself makes or moves, which the disk can't tell."""
        self.spend(len(self.copies))
        names: list[str | None] = []
        segments = path.split("/")
        for new, old, is_link in self.copies:
            for end in range(2, len(segments) + 1):
                if normal("/".join(segments[:end])) != new:
                    continue
                rest = "/".join(["", *segments[end:]])
                if any(inside(normal(old + rest), other) for other, _, link in self.copies if link):
                    names.append(None)
                elif (
                    is_link or reading or os.path.realpath(old + rest) != normal(os.path.realpath(old) + rest)
                ):
                    names.append(old + rest)
                break
        return names

    def _is_stream(self, path: str, changes: bool) -> bool:
        if path in _OUTPUTS:
            return not self.rebound
        return path in _SINKS or path == PIPE or (path in _INPUTS and not changes)

    def _special_file(self, part: Part, path: str, changes: bool) -> str | None:
        """Notes what a device means. None for a path that leads somewhere else in each process."""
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
