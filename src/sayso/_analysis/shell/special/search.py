"""Filters whose output or operands depend on their flags."""

from __future__ import annotations

import os

from sayso._analysis.shell import file_roles, roles
from sayso._analysis.shell.context import normal
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import UNSEEN, Content, Origin

#: With only these flags, grep prints whole lines of its input.
_SELECTING = ("-v", "-i", "-E", "-F", "-w", "-x", "-e", "-m")


def grep(invocation: Invocation) -> None:
    found = invocation.options
    roles.apply_operands(invocation, found.operands, "list*" if found.has("--files") else None)
    stdin = invocation.walk.stdin
    filters = len(found.operands) <= 1 and not invocation.part.accesses
    flags = [word for word in invocation.arguments if word.startswith("-")]
    if any(
        word in ("--files", "--files-with-matches") or (word[1:].isalpha() and "l" in word) for word in flags
    ):
        if invocation.part.accesses and _only_lists(flags):
            # A run-time operand of a search is listed as unknown, and read wherever its hints lead.
            searched = [access for access in invocation.part.accesses if access.mode == "read"]
            folders = tuple(access.path or UNSEEN for access in searched or invocation.part.accesses)
            invocation.output = Origin(Content.NAMES, folders, abridged=True)
    elif flags == ["-c"] and filters:
        invocation.output = Origin(Content.TOKEN, abridged=True)
    elif stdin and filters and all(flag in _SELECTING for flag in flags):
        invocation.output = Origin(stdin.content, stdin.hints, download=stdin.download, abridged=True)


def _only_lists(flags: list[str]) -> bool:
    """Say whether grep surely prints only names: no flag takes the `l` as a value or prints matches."""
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


def tee(invocation: Invocation) -> None:
    for word in invocation.options.operands:
        invocation.escalate("read" if word.startswith("/dev/") else "edit")
        file_roles.write(invocation, word)
        if invocation.walk.input().download and (path := invocation.path(word)):
            invocation.context.downloads.add(normal(path))


def yq(invocation: Invocation) -> None:
    """Judge yq, whose first operand may be a file and not a filter."""
    operands = invocation.options.operands
    roles.apply_operands(invocation, operands)
    if operands and (path := invocation.path(operands[0])) and os.path.isfile(path):
        roles.apply(invocation, "rewrite" if invocation.entry.kind == "edit" else "read", operands[0])
