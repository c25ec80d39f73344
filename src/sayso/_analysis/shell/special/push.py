"""Which branches a `git push` would update, and which branch is checked out when a command starts."""

from __future__ import annotations

import os

from sayso._analysis.resolve_path import lookup_fails
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.revisions import top_level
from sayso._analysis.shell.values import HOLE, pattern_words
from sayso._model.errors import InputError
from sayso._text.files import read_text

_MAX_FILE = 1 << 20
_MAX_EARLIER = 256


def push(invocation: Invocation) -> None:
    found = invocation.options
    refspecs = found.operands[1:]
    branches = invocation.part.branches
    if found.has("-f", "--force") or any(spec.startswith("+") for spec in refspecs):
        # A rule against forced pushes has to match every way to force one.
        for flag in ("-f", "--force"):
            invocation.part.aliases.append(pattern_words(["git", "push", flag, *found.operands]))
    if any(spec.startswith(("+", ":")) for spec in refspecs):
        invocation.escalate("rewrite")
    if (
        found.unlisted_flag
        or found.possible_flags
        or HOLE in "".join(found.operands[:1])
        or found.has("--all", "--branches", "--mirror", "--prune")
    ):
        branches.append(None)
    if not refspecs and found.has("--tags"):
        return
    invocation.context.spend(len(invocation.context.parts) // 16)
    head, settings = Checkout(invocation).read()
    remapped = settings is None or any(
        key.startswith("remote.") and key.endswith((".push", ".mirror")) for key in settings
    )
    for spec in refspecs or [""]:
        source, colon, target = spec.lstrip("+").partition(":")
        if HOLE in spec or "*" in spec or (colon and not target):
            branches.append(None)
        elif colon:
            branches.append(None if target in ("HEAD", "@") else _branch(target))
        elif not source:
            branches += [None] if remapped or settings is None else _by_default(head, settings)
        else:
            name = head if source in ("HEAD", "@") else _branch(source)
            branches.append(name)
            if settings and remapped:
                branches.append(None)
            elif settings and settings.get("push.default", "") in ("upstream", "tracking"):
                branches.append(_branch(settings.get(f"branch.{name}.merge", "")) or name)


def _branch(ref: str) -> str:
    return ref.removeprefix("refs/").removeprefix("heads/") if not ref.startswith("refs/tags/") else ref


def _by_default(head: str | None, settings: dict[str, str]) -> list[str | None]:
    """Return the branches that a push with no refspec updates, according to `push.default`."""
    mode = settings.get("push.default", "simple")
    if head is None or mode == "matching":
        return [None]
    upstream = _branch(settings.get(f"branch.{head}.merge", ""))
    if mode == "current" or upstream in ("", head):
        return [head]
    return [upstream] if mode in ("upstream", "tracking") else [head, upstream]


class Checkout:
    """The repository as a command finds it, after what the line has done so far. Making one reads nothing."""

    __slots__ = ("_changes", "_earlier", "_invocation", "_switched")

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._earlier = len(invocation.context.parts) - 1
        self._changes = invocation.context.git_changes
        self._switched = invocation.expansion.state.variables.get("git:HEAD", "")

    def branch(self) -> str | None:
        """Return the current branch. Far down a long line it is unknown, so that time stays linear."""
        return self.read()[0] if self._earlier < _MAX_EARLIER else None

    def read(self) -> tuple[str | None, dict[str, str] | None]:
        """Return the current branch and git's settings, with None for either if it can't be known."""
        invocation = self._invocation
        context, cwd = invocation.context, invocation.part.cwd
        stamp, _, switched = self._switched.partition("\n")
        followed = stamp == f"1 {cwd}" and self._changes == 1 and HOLE not in switched
        opaque = any(
            part.level is None or part.kind in ("script", "inline")
            for part in context.parts[: self._earlier]
            if part.name[:4] != "git "
        )
        redirected = any(flag in ("--git-dir", "--work-tree") for flag, _, _ in invocation.global_flags)
        top = top_level(cwd)
        if top is None or opaque or redirected or invocation.part.unknown or (self._changes and not followed):
            return None, None
        try:
            folder = top + "/.git"
            if os.path.isfile(folder):
                folder = os.path.join(top, _read(folder).removeprefix("gitdir:").strip())
            common = os.path.join(folder, _read(folder + "/commondir").strip())
            head = _read(folder + "/HEAD").strip()
            settings: dict[str, str] = {}
            home = context.home
            for path in (
                "/etc/gitconfig",
                home + "/.config/git/config",
                home + "/.gitconfig",
                common + "/config",
            ):
                add_settings(settings, path, home, 0)
            add_settings(settings, folder + "/config.worktree", home, 0)
            # `git checkout name` restores a file where no branch has that name.
            ref = "refs/heads/" + switched
            exists = followed and (
                os.path.isfile(f"{common}/{ref}") or f" {ref}\n" in _read(common + "/packed-refs")
            )
        except InputError:
            return None, None
        if followed:
            return switched.removeprefix("+") if exists or switched[:1] == "+" else None, settings
        named = head.startswith("ref: refs/heads/") and not head.endswith("/.invalid")
        return head.removeprefix("ref: refs/heads/") if named else None, settings


def _read(path: str) -> str:
    return read_text(path, _MAX_FILE) if os.path.isfile(path) or lookup_fails(path) else ""


def add_settings(settings: dict[str, str], path: str, home: str, depth: int) -> None:
    """Read a git configuration file, and those that it includes, into `settings`."""
    section = ""
    for line in _read(path).splitlines():
        line = line.strip()
        if line.startswith("["):
            header, _, line = line[1:].partition("]")
            name, _, subsection = header.partition(" ")
            section = ".".join(filter(None, (name.lower(), subsection.strip().strip('"'))))
        key, _, value = line.partition("=")
        key, value = key.strip().lower(), value.split("#")[0].split(";")[0].strip().strip('"')
        if key == "path" and section.startswith("include"):
            if depth > 1:
                raise InputError(f"{path}: includes too deeply")
            included: dict[str, str] = {}
            target = (
                home + value[1:] if value.startswith("~/") else os.path.join(os.path.dirname(path), value)
            )
            add_settings(included, target, home, depth + 1)
            if section != "include" and any(
                name.startswith(("push.default", "branch.")) for name in included
            ):
                raise InputError(f"{path}: pushes depend on a conditional include")
            settings.update(included)
        elif key and key[0] not in "#;":
            settings[f"{section}.{key}"] = value
