"""Finding an id from its first characters, so that a person need not type all of it."""

from __future__ import annotations

from collections.abc import Iterable

from sayso._model.errors import InputError
from sayso._store.database import Transaction

#: Where the ids of each kind are stored, as tables and their columns.
_COLUMNS = {
    "session": (("entries", "session"), ("sessions", "id")),
    "run": (("entries", "run"),),
    "call": (("entries", "call_id"),),
    "standing approval": (("grants", "id"),),
    "correction": (("corrections", "id"),),
}
#: A prefix must leave out this many characters. Otherwise "job-1" would stand for "job-10".
_LEAST_LEFT_OUT = 4


def complete(tx: Transaction, kind: str, given: str) -> str:
    """Return the one id of this kind that `given` stands for, or `given` itself if there is none."""
    found: set[str] = set()
    for table, column in _COLUMNS[kind]:
        if tx.row(f"SELECT 1 FROM {table} WHERE {column} = ? LIMIT 1", given):
            return given
    for table, column in _COLUMNS[kind]:
        sql = (
            f"SELECT DISTINCT {column} FROM {table} WHERE {column} > ?"
            f" AND substr({column}, 1, {len(given)}) = ? LIMIT 2"
        )
        found.update(row[0] for row in tx.rows(sql, given, given))
    return choose(kind, given, found)


def choose(kind: str, given: str, ids: Iterable[str]) -> str:
    """`complete`, among these ids. Raises InputError if `given` could stand for several."""
    found = sorted({id for id in ids if id.startswith(given)})
    if not given or given in found or all(len(id) - len(given) < _LEAST_LEFT_OUT for id in found):
        return given
    if len(found) > 1:
        raise InputError(
            f"more than one {kind} begins with {given[:60]!r}, such as {found[0]} and {found[1]};"
            " give more of the id"
        )
    return found[0]
