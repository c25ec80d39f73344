"""Guessing at files that a command may use. If a path rule matches a guess, the decision is to ask."""

from __future__ import annotations

from sayso._analysis.resolve_path import may_exist
from sayso._analysis.shell.context import ACCESS_STEPS
from sayso._analysis.shell.globs import folder_entries
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.parts import Access, Mode
from sayso._analysis.shell.values import HOLE, has_unseen, shown

#: How many entries of a folder are looked at, the nearest first.
MAX_CONTENTS = 10_000
_NOT_IN_NAMES = frozenset(" \t\n{}()<>;$*?\"'")


def from_arguments(invocation: Invocation) -> None:
    """Guess that each argument that has no role and looks like a path is read and written."""
    part = invocation.part
    explained = {access.text for access in part.accesses}
    explained.update(value for _, role, value in invocation.options.flags if role)
    for word in dict.fromkeys(invocation.arguments):
        if has_unseen(word):
            any_file(invocation, "read", shown(word))
            any_file(invocation, "write", shown(word))
        if word in explained or HOLE in word:
            continue
        if "://" in word:
            if part.kind in ("network", "install") and word.partition("://")[0].replace("+", "").isalpha():
                part.urls += [] if word in part.urls else [word.removeprefix("git+")]
            continue
        for name in _names_in(word):
            if name not in explained and _looks_like_path(invocation, name):
                _guess(invocation, "read", name)
                _guess(invocation, "write", name)


def _names_in(word: str) -> list[str]:
    """List the possible paths in a word, including those in `-fPATH`, `--file=PATH` and `PATH:/mount`."""
    names = [word[2:] if word[:1] == "-" else word] if word[:2] != "--" else []
    names += [word.partition("=")[2], word.rpartition("=")[2]]
    names += [name.partition(":")[0] for name in names] + [name.removeprefix("@") for name in names]
    return [name for name in dict.fromkeys(names) if name]


def _looks_like_path(invocation: Invocation, name: str) -> bool:
    if ("/" in name or "." in name) and _NOT_IN_NAMES.isdisjoint(name):
        return True
    return may_exist(invocation.path(name) or "")


def from_folder(invocation: Invocation, word: str) -> None:
    """Guess that the files in a folder are read, when it is copied, packed or compared as a whole."""
    skipped = invocation.context.lists("places")["caches"] | {".git", ".venv"}
    folders, left = [word], MAX_CONTENTS
    for folder in folders:
        entries, complete = folder_entries(invocation.path(folder) or "", left)
        left -= len(entries)
        if not complete:
            any_file(invocation, "read", f"files in {folder} that can't all be listed")
        for entry in entries:
            name = f"{folder.rstrip('/')}/{entry.name}"
            if not entry.is_dir(follow_symlinks=False):
                _guess(invocation, "read", name)
            elif entry.name not in skipped:
                folders.append(name)
        if not complete and not left:
            return


def any_file(invocation: Invocation, mode: Mode, text: str) -> None:
    """Guess that files are used whose names aren't known, which any rule for files may match."""
    invocation.part.guesses.append(Access(mode, None, text, own=True))


def _guess(invocation: Invocation, mode: Mode, name: str) -> None:
    invocation.context.spend(ACCESS_STEPS)
    if path := invocation.path(invocation.context.home + name[1:] if name.startswith("~/") else name):
        invocation.part.guesses.append(Access(mode, path, name, own=True))
