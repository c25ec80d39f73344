"""Judging the deletion of a file or folder."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import inside, normal
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.places import is_disposable, is_vital, temp_roots
from sayso._analysis.shell.values import Matched, Unknown


def delete(invocation: Invocation, word: str, *, recursive: bool) -> None:
    """Record that a path is deleted, and flag the deletion if it discards work or wipes a vital folder."""
    path = invocation.path(word)
    recursive = recursive and not (path is not None and os.path.isfile(path))
    invocation.access("delete", word, own=True, recursive=recursive)
    if path is not None:
        forget_folders(invocation, normal(path))
    emptied = _emptied(invocation, word) if invocation.entry.recursive or recursive else None
    if emptied and is_vital(invocation.context, emptied) and emptied not in temp_roots(invocation.context):
        invocation.part.hazard = "wipe"
    if recursive and path is not None and is_vital(invocation.context, resolve_parent(path)):
        invocation.part.hazard = "wipe"
    if recursive and not (path is not None and is_disposable(invocation.context, resolve_parent(path))):
        invocation.escalate("discard")
    if emptied and not is_disposable(invocation.context, emptied):
        invocation.escalate("discard")


def resolve_parent(path: str) -> str:
    """Resolve the links in all but a path's last name, since removing a link leaves its target alone."""
    folder, _, name = path.rpartition("/")
    return (
        os.path.realpath(path)
        if name in ("", ".", "..")
        else normal(f"{os.path.realpath(folder or '/')}/{name}")
    )


def _emptied(invocation: Invocation, word: str) -> str | None:
    """Return the folder that a glob such as `dir/*` would empty, or None for any other word."""
    pattern = word.pattern if isinstance(word, Matched) else word.source if isinstance(word, Unknown) else ""
    folder, slash, name = pattern.rstrip("/").rpartition("/")
    if "*" not in name or name.strip("*?") not in ("", "."):
        return None
    path = invocation.path(folder + slash)
    return None if path is None or "$" in folder else os.path.realpath(path)


def forget_folders(invocation: Invocation, path: str) -> None:
    """Stop counting on the folders that the line made at or below `path`."""
    invocation.context.spend(len(invocation.context.folders) // 16)
    invocation.context.folders = {made for made in invocation.context.folders if not inside(made, path)}
