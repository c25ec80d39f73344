"""Telling whether something that was recorded belongs to a project."""

from __future__ import annotations

import os


def spellings(project: str | os.PathLike[str]) -> tuple[str, ...]:
    """The paths by which the record may name a folder: as it was given, and with its links resolved."""
    path = os.path.abspath(os.path.expanduser(project))
    return tuple(dict.fromkeys((path, os.path.realpath(path))))


def is_within(recorded: str | None, folders: tuple[str, ...]) -> bool:
    """Whether a recorded folder is one of `folders`, or lies inside one."""
    inside = tuple(os.path.join(folder, "") for folder in folders)
    return recorded is not None and os.path.join(recorded, "").startswith(inside)
