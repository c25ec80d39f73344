"""Files that a command may use, where it isn't known that it does. Path rules turn these into questions."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import ACCESS_STEPS
from sayso._analysis.shell.parts import Access
from sayso._analysis.shell.values import HOLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation
    from sayso._analysis.shell.parts import Mode

#: How many entries of a folder are looked at, the nearest first.
MAX_CONTENTS = 512
_NOT_IN_NAMES = frozenset(" \t\n{}()<>;$*?\"'")


def from_arguments(call: Invocation) -> None:
    """Whatever looks like a path among the arguments that no role explains."""
    part = call.part
    explained = {access.text for access in part.accesses}
    explained.update(value for _, role, value in call.options.flags if role)
    for word in dict.fromkeys(call.arguments):
        if word in explained or HOLE in word:
            continue
        if "://" in word:
            if part.kind in ("network", "install") and word.partition("://")[0].replace("+", "").isalpha():
                part.urls += [] if word in part.urls else [word.removeprefix("git+")]
            continue
        for name in _names_in(word):
            if name not in explained and _looks_like_path(call, name):
                _guess(call, "read", name)
                _guess(call, "write", name)


def _names_in(word: str) -> list[str]:
    """A path may be joined to a flag (`-fPATH`, `--file=PATH`), or lead a mapping (`PATH:/mount`)."""
    names = [word[2:] if word[:1] == "-" else word] if word[:2] != "--" else []
    names += [word.partition("=")[2], word.rpartition("=")[2]]
    names += [name.partition(":")[0] for name in names] + [name.removeprefix("@") for name in names]
    return [name for name in dict.fromkeys(names) if name]


def _looks_like_path(call: Invocation, name: str) -> bool:
    if ("/" in name or "." in name) and _NOT_IN_NAMES.isdisjoint(name):
        return True
    return os.path.lexists(call.path(name) or "")


def from_folder(call: Invocation, word: str) -> None:
    """The files in a folder that is copied, packed or compared whole."""
    skipped = call.scene.lists("places")["caches"] | {".git", ".venv"}
    folders, seen = [word], 0
    for folder in folders:
        try:
            with os.scandir(call.path(folder) or "") as entries:
                for entry in entries:
                    seen += 1
                    if seen > MAX_CONTENTS:
                        return
                    name = f"{folder.rstrip('/')}/{entry.name}"
                    if not entry.is_dir(follow_symlinks=False):
                        _guess(call, "read", name)
                    elif entry.name not in skipped:
                        folders.append(name)
        except OSError:
            continue


def _guess(call: Invocation, mode: Mode, name: str) -> None:
    call.scene.spend(ACCESS_STEPS)
    if path := call.path(call.scene.home + name[1:] if name.startswith("~/") else name):
        call.part.guesses.append(Access(mode, path, name, own=True))
