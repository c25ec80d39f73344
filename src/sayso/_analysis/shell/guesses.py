"""Guessing at files that a command may use. If a path rule matches a guess, the decision is to ask."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import ACCESS_STEPS
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.parts import Access, Mode
from sayso._analysis.shell.values import HOLE

#: How many entries of a folder are looked at, the nearest first.
MAX_CONTENTS = 512
_NOT_IN_NAMES = frozenset(" \t\n{}()<>;$*?\"'")


def from_arguments(invocation: Invocation) -> None:
    """Guess that each argument that has no role and looks like a path is read and written."""
    part = invocation.part
    explained = {access.text for access in part.accesses}
    explained.update(value for _, role, value in invocation.options.flags if role)
    for word in dict.fromkeys(invocation.arguments):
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
    return os.path.lexists(invocation.path(name) or "")


def from_folder(invocation: Invocation, word: str) -> None:
    """Guess that the files in a folder are read, when it is copied, packed or compared as a whole."""
    skipped = invocation.context.lists("places")["caches"] | {".git", ".venv"}
    folders, seen = [word], 0
    for folder in folders:
        try:
            with os.scandir(invocation.path(folder) or "") as entries:
                for entry in entries:
                    seen += 1
                    if seen > MAX_CONTENTS:
                        return
                    name = f"{folder.rstrip('/')}/{entry.name}"
                    if not entry.is_dir(follow_symlinks=False):
                        _guess(invocation, "read", name)
                    elif entry.name not in skipped:
                        folders.append(name)
        except OSError:
            continue


def _guess(invocation: Invocation, mode: Mode, name: str) -> None:
    invocation.context.spend(ACCESS_STEPS)
    if path := invocation.path(invocation.context.home + name[1:] if name.startswith("~/") else name):
        invocation.part.guesses.append(Access(mode, path, name, own=True))
