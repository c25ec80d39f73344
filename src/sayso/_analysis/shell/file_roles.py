"""The roles in which a word names a file that is read or written."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import inside
from sayso._analysis.shell.globs import sample_names
from sayso._analysis.shell.guesses import from_folder
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, UNSEEN, Content, has_unseen, origin_of, unknown


def read(invocation: Invocation, role: str, word: str, *, recursive: bool = False) -> None:
    """Record a read of a file in one of the roles "read", "print", "search" and "measure"."""
    if word == "-":
        return
    if HOLE in word and role in ("search", "measure"):
        _read_unknown(invocation, word, prints=role == "search")
        return
    path = invocation.path(word)
    recursive = (recursive or invocation.entry.recursive) and not (path is not None and os.path.isfile(path))
    invocation.access("read", word, recursive=recursive, whole=role == "print")
    if recursive and path is not None and _contains_credentials(invocation, path):
        invocation.escalate("credentials")
    elif recursive and role == "read" and HOLE not in word and "search" not in invocation.entry.operands:
        from_folder(invocation, word)


def _read_unknown(invocation: Invocation, word: str, *, prints: bool) -> None:
    """Judge a run-time operand of a search, or of a program that `prints` none of a file's contents.

    Searching the files of a listing is like searching the listed folders. Any other text may name any file.
    """
    origin = origin_of(word)
    any_file = has_unseen(word) or (prints and origin.content > Content.NAMES)
    invocation.access("read" if any_file else "list", word)
    if any(hint.startswith("--") or hint in ("-r", "-R", "-f") for hint in origin.hints):
        invocation.escalate("other")
    folder, slash, _ = word.partition(HOLE)[0].rpartition("/")
    names = [word.replace(HOLE, hint, 1).replace(HOLE, "") for hint in origin.hints if hint != UNSEEN]
    for name in [*names, folder or "/"] if slash else names:
        if prints:
            read(invocation, "read", name, recursive=True)
        else:
            invocation.access("read", name)
    if ending := word.rpartition(HOLE)[2].lstrip("/"):
        invocation.access("read", ending)


def write(invocation: Invocation, word: str, *, own: bool = True, recursive: bool = False) -> None:
    invocation.access("write", word, own=own, recursive=recursive)
    if word.rpartition("/")[2].startswith("-"):
        # A glob or a listing would later hand this name to a program as a flag.
        invocation.escalate("other")


def _contains_credentials(invocation: Invocation, path: str) -> bool:
    """Say whether reading this folder recursively would reach a folder of credentials."""
    if path in invocation.context.workspace and not inside(invocation.context.home, path):
        return False
    real = os.path.realpath(path)
    home = os.path.realpath(invocation.context.home)
    return any(
        inside(home + folder[1:] if folder[0] == "~" else folder, real)
        for folder in invocation.context.lists("places")["credentials"]
    )


def source(invocation: Invocation, word: str) -> None:
    """Judge code or settings that a runner loads. From outside the project, they make it a script."""
    if word == "-" or word == ":::" or word.lstrip().startswith(("@", "{")) or "://" in word:
        invocation.escalate("script")
        word = word.removeprefix("@")
    if HOLE in word:
        invocation.escalate("other")
        return
    name = word.partition("::")[0]
    invocation.access("read", name)
    if not invocation.context.in_workspace(invocation.path(name)) and name != "/dev/null":
        invocation.escalate("script")


def select(invocation: Invocation, word: str) -> None:
    """Judge a glob by which a search picks its files, as a read of a file that matches it."""
    if HOLE not in word:
        names = sample_names(word)
        for name in [unknown(source=word)] if names is None else names:
            invocation.access("read", name)
