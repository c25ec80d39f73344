"""Moving aside what confined code has made, where the policy would not have let the agent write.

A mount can't cover a file that doesn't exist yet, such as a host's settings in a project that has none.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from sayso._analysis.resolve_path import worktrees
from sayso._analysis.shell.context import inside
from sayso._analysis.shell.revisions import top_level
from sayso._model import system
from sayso._model.folders import sandbox_folder
from sayso._run.sandbox import git
from sayso._run.sandbox.profile import Profile
from sayso._run.sandbox.survey import Found

#: While commands go on, a new file stays this many seconds, in which a hook can say that it was approved.
_GRACE = 1.0


class Sweeper:
    """Compares the protected paths with those that were there when nothing confined was running.

    `report` is told each path that is moved, and where it is now.
    """

    def __init__(self, report: Callable[[str, str], None]) -> None:
        self._report = report
        self.roots: set[str] = set()
        #: Each protected path, with its target if it is a link.
        self._known: dict[str, str | None] = {}
        self._first_seen: dict[str, float] = {}

    def start(self, roots: list[str], found: list[Found], *, is_idle: bool) -> None:
        """Take note of what is there before a command. What earlier ones may have made is left out."""
        if is_idle:
            self.roots, self._known, self._first_seen = set(), {}, {}
        for path, verdict in found:
            if not verdict.writable and not any(inside(path, root) for root in self.roots):
                self._known[path] = _target(path)
        self.roots.update(roots)

    def sweep(
        self, profile: Profile, approved: Callable[[], list[str]], *, is_sure: bool, is_last: bool
    ) -> None:
        """Move aside what is new.

        approved  Gives the paths that calls outside the sandbox have written.
        is_sure   Whether a short command has just ended, so that a new file is hardly the person's.
        is_last   Whether nothing confined runs any more, so that no further sweep will come.
        """
        found, now = profile.search(sorted(self.roots)), time.monotonic()
        for path, verdict in sorted(dict(found).items()):
            if verdict.writable or self._is_old(path) or not self._could_be_made(profile, path):
                continue
            if any(inside(it, path) for it in approved()) or (
                not is_sure and self._is_the_persons(profile, path)
            ):
                self._known[path] = _target(path)
            elif is_sure or is_last or now - self._first_seen.setdefault(path, now) > _GRACE:
                for part in git.dangers_in(path) if os.path.basename(path) == ".git" else [path]:
                    self.move_aside(self._first_link(part))
        for path, target in self._known.items():
            # No mount holds a link in place.
            if is_sure and target is not None and not os.path.lexists(path) and _is_direct(path):
                with suppress(OSError):
                    os.symlink(target, path)

    def _is_old(self, path: str) -> bool:
        return path in self._known and self._known[path] == _target(path)

    def _could_be_made(self, profile: Profile, path: str) -> bool:
        # A new virtual environment is the command's own work, which nothing runs unasked.
        if os.path.basename(path) == "site-packages" or path in self.roots:
            return False
        parent = profile.survey.judge(os.path.dirname(self._first_link(path)))
        return parent is not None and parent.verdict.writable and not _is_anothers_folder(path)

    def _is_the_persons(self, profile: Profile, path: str) -> bool:
        """Whether the path is sure to be harmless, or to come from what a person did meanwhile."""
        # A layer's new text can only tighten until it is trusted.
        if profile.policy.layers and path in profile.policy.files:
            return True
        tops = [
            top
            for top in filter(None, map(top_level, self.roots))
            if top not in self.roots or f"{top}/.git" in self._known
        ]
        trees = {tree for top in tops for tree in (top, *worktrees(top))}
        top = top_level(os.path.dirname(path))
        return top is not None and top in trees and (path == f"{top}/.git" or git.was_checked_out(top, path))

    def _first_link(self, path: str) -> str:
        """Return the first link on the way to a path, or else the path. Nothing behind a link may move."""
        while not _is_direct(path):
            path = os.path.dirname(path)
        return path

    def move_aside(self, path: str) -> None:
        folder, name = os.path.split(path)
        with suppress(FileNotFoundError, NotADirectoryError):
            opened = os.open(folder, os.O_PATH | os.O_DIRECTORY)
            try:
                # Confined code may swap a folder for a link at any moment, so go by the one that is open.
                if os.readlink(here := f"/proc/self/fd/{opened}") == folder and os.path.lexists(
                    f"{here}/{name}"
                ):
                    self._report(path, _move(here, name))
            finally:
                os.close(opened)


def _move(folder: str, name: str) -> str:
    """Move a file out of the project, and return where it is now."""
    source = f"{folder}/{name}"
    for path in (folder, source):
        if (path == folder or not os.path.islink(path)) and not os.access(path, os.R_OK | os.W_OK):
            os.chmod(path, os.stat(path).st_mode | 0o700)
    try:
        system.make_private_folder(kept := f"{sandbox_folder()}/removed")
        return str(shutil.move(source, f"{tempfile.mkdtemp(prefix=time.strftime('%F-'), dir=kept)}/{name}"))
    except OSError:
        # The disk may be full. Under another name, the file is at least not run.
        os.rename(source, target := f"{os.path.realpath(folder)}/removed-by-sayso-{time.time_ns()}")
        return target


def _target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _is_direct(path: str) -> bool:
    return os.path.realpath(folder := os.path.dirname(path)) == folder


def _is_anothers_folder(path: str) -> bool:
    """Whether another account has made it, as a container does."""
    try:
        return os.lstat(path).st_uid != os.geteuid() and os.path.isdir(path)
    except OSError:
        return True


class GitCheck:
    """Compares the git folders that one command can write with what they were before it."""

    def __init__(self, folders: list[str], tops: list[str]) -> None:
        self._folders, self._tops = folders, tops if folders else []
        self._controls = {control: _target(control) for control in self._all_controls()}
        self._heads = {folder: git.head_of(folder) for folder in folders}
        self._submodules = {folder for top in self._tops for folder in git.submodules(top)}

    def _all_controls(self) -> Iterator[str]:
        for folder in self._folders:
            yield from git.controls(folder)

    def finish(self, sweeper: Sweeper) -> None:
        # The old controls were mounts, so only a new one, or a link, can be the command's work.
        for control in list(self._all_controls()):
            if self._controls.get(control, "") != _target(control):
                sweeper.move_aside(control)
        for control, target in self._controls.items():
            if target is not None and not os.path.lexists(control):
                os.symlink(target, control)
        for folder, head in self._heads.items():
            if head and not git.head_of(folder):
                _mend(folder, head, sweeper)
        for folder in {folder for top in self._tops for folder in git.submodules(top)} - self._submodules:
            for path in git.dangers_in(f"{folder}/.git"):
                sweeper.move_aside(path)


def _mend(folder: str, head: bytes, sweeper: Sweeper) -> None:
    """Make a git folder one that git recognises again."""
    os.chmod(folder, os.stat(folder).st_mode | 0o700)
    for path in (f"{folder}/objects", f"{folder}/refs"):
        if os.path.islink(path) or not os.path.isdir(path):
            sweeper.move_aside(path)
            os.mkdir(path)
        os.chmod(path, os.stat(path).st_mode | 0o700)
    if not git.head_of(folder):
        sweeper.move_aside(f"{folder}/HEAD")
        with open(f"{folder}/HEAD", "xb") as file:
            file.write(head)
