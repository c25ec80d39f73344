"""The [undo] table, and how those of several files merge."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

import msgspec


class UndoTable(msgspec.Struct, forbid_unknown_fields=True):
    enabled: bool | None = None
    max_mb: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    #: SQLite stores no value of a gigabyte or more.
    max_file_mb: Annotated[float, msgspec.Meta(gt=0, le=900)] | None = None


class UndoSettings(NamedTuple):
    """The settings in force. `max_mb` is the cap on the snapshots of one workspace."""

    enabled: bool = False
    max_mb: float = 2048
    max_file_mb: float = 100


def _given(table: UndoTable) -> dict[str, Any]:
    return {key: value for key, value in msgspec.structs.asdict(table).items() if value is not None}


def join(tables: list[UndoTable]) -> UndoSettings:
    """Each key has the last value that is given for it."""
    return UndoSettings(**{key: value for table in tables for key, value in _given(table).items()})


def loosens(table: UndoTable, locked: list[UndoTable]) -> bool:
    """Whether the table would turn off the snapshots that a locked file asks for, or have them hold less."""
    held = join(locked)
    return held.enabled and any(value < getattr(held, key) for key, value in _given(table).items())
