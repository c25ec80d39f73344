"""Checking a few entries by themselves, which is quick. Only `verify.py` can vouch for the whole record."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from sayso._model.digest import digest
from sayso._model.times import moment
from sayso._store import blanks
from sayso._store.database import Row, Transaction
from sayso._store.record import COLUMNS, link


class EntryPlace(NamedTuple):
    """Where an entry belongs. `time` is None if it can't be read."""

    kind: str
    time: datetime | None
    call: str | None
    session: str | None


def place(tx: Transaction, seq: int) -> EntryPlace | None:
    row = tx.row("SELECT kind, at, call_id, session FROM entries WHERE seq = ?", seq)
    if row is None:
        return None
    time = None
    with suppress(TypeError, ValueError, OverflowError, OSError):
        time = moment(row[1])
    return EntryPlace(row[0], time, *row[2:])


def changed(tx: Transaction, call: str) -> list[int]:
    """Return the `seq` of each of a call's entries that no longer fits its hash."""
    found, after = [], 0
    sql = f"SELECT seq, hash, body, {COLUMNS} FROM entries WHERE call_id = ? AND seq > ? ORDER BY seq"
    while rows := tx.page(f"{sql} LIMIT 50", call, after):
        found += [row[0] for row in rows if not _is_sound(tx, row)]
        after = rows[-1][0]
    return found


def _is_sound(tx: Transaction, row: Row) -> bool:
    seq, stored, body, chain, n, kind = row[:6]
    try:
        is_whole = digest(body.encode()) == row[-1] or blanks.Check(tx).accepts(seq, chain, n, kind, body)
        # If the entry before it was removed or changed, that is no fault of this one.
        previous = _previous_hash(tx, seq, chain, n)
        return is_whole and (previous is None or link(previous, row[3:]) == stored)
    except (AttributeError, TypeError, ValueError):
        return False


def _previous_hash(tx: Transaction, seq: int, chain: str, n: int) -> str | None:
    if n == 1:
        return ""
    if gap := tx.row("SELECT hash FROM gaps WHERE chain = ? AND last_n = ?", chain, n - 1):
        return str(gap[0])
    row = tx.row(
        "SELECT n, hash FROM entries WHERE seq < ? AND chain = ? ORDER BY seq DESC LIMIT 1", seq, chain
    )
    return row[1] if row and row[0] == n - 1 else None
