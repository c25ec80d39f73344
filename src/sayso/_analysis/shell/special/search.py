"""Filters whose output or operands depend on their flags."""

from __future__ import annotations

import os

from sayso._analysis.shell import roles
from sayso._analysis.shell.context import normal
from sayso._analysis.shell.values import NAMES, TOKEN, Origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation

#: With only these flags, grep prints whole lines of its input.
_SELECTING = ("-v", "-i", "-E", "-F", "-w", "-x", "-e", "-m")


def grep(call: Invocation) -> None:
    found = call.options
    roles.apply_operands(call, found.operands, "list*" if found.has("--files") else None)
    stdin = call.walk.stdin
    filters = len(found.operands) <= 1 and not call.part.accesses
    flags = [word for word in call.arguments if word.startswith("-")]
    if any(
        word in ("--files", "--files-with-matches") or (word[1:].isalpha() and "l" in word) for word in flags
    ):
        if call.part.accesses and _only_lists(flags):
            folders = tuple(access.path for access in call.part.accesses if access.path)
            call.output = Origin(NAMES, folders, abridged=True)
    elif flags == ["-c"] and filters:
        call.output = Origin(TOKEN, abridged=True)
    elif stdin and filters and all(flag in _SELECTING for flag in flags):
        call.output = Origin(stdin.sort, stdin.hints, download=stdin.download, abridged=True)


def _only_lists(flags: list[str]) -> bool:
    """Whether no flag could have taken the `l` for its value, or could bring the matching text back."""
    lists = (
        "--files",
        "--files-with-matches",
        "--hidden",
        "--include",
        "--exclude",
        "--exclude-dir",
        "--type",
    )
    return all(
        word.partition("=")[0] in lists or (word != "--" and not word.strip("-lrRiwEFI0Z")) for word in flags
    )


def tee(call: Invocation) -> None:
    for word in call.options.operands:
        call.become("read" if word.startswith("/dev/") else "edit")
        roles.write(call, word)
        if call.walk.input().download and (path := call.path(word)):
            call.scene.downloads.add(normal(path))


def yq(call: Invocation) -> None:
    """A lone operand may be the file."""
    operands = call.options.operands
    roles.apply_operands(call, operands)
    if operands and (path := call.path(operands[0])) and os.path.isfile(path):
        roles.apply(call, "rewrite" if call.entry.kind == "edit" else "read", operands[0])
