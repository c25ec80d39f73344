"""Removing old entries, a batch to a transaction, so that live calls go on.

Whatever its age, this stays: each policy's text; a call that is open, is in doubt, or has a newer
entry; and the history of a session that is open or has a newer entry.
"""

from __future__ import annotations

import time
from functools import cache
from typing import TYPE_CHECKING

from sayso._model.digest import short_id
from sayso._model.errors import StoreError
from sayso._store import contents, fences, gaps, meters, record, rollups, steps, vault
from sayso._store.database import Database, Transaction
from sayso._store.verify import Walk
from sayso._text.jsontext import parse

if TYPE_CHECKING:
    from sayso._store.database import Row

BATCH = 500
#: Longer than a waiting writer sleeps between two tries.
_BREATH = 0.005
_PAGE = """
SELECT e.seq, e.chain, e.n, e.hash, e.kind, e.call_id, e.session,
    CASE WHEN e.at >= ? OR e.kind = 'policy'
        OR EXISTS (SELECT 1 FROM open_calls o WHERE o.id = e.call_id)
        OR EXISTS (SELECT 1 FROM entries x WHERE x.call_id = e.call_id AND (x.at >= ? OR x.seq > ?))
    THEN 1 ELSE 0 END
FROM entries e WHERE e.seq > ? AND e.seq <= ? ORDER BY e.seq LIMIT ?"""
_HISTORY = ("session", "message", "observation")


def prune(database: Database, before: float, by: str) -> int:
    """Remove what was recorded before `before`, and count the entries."""
    release = database.hold(gaps.PRUNING)
    if release is None:
        raise StoreError(f"the store {database.location} is being pruned already; wait for that to end")
    try:
        database.write(fences.take_over, gaps.PRUNING, holder := short_id())
        walk = Walk(database, {})
        if walk.problem:
            raise StoreError(
                f"nothing was pruned, since that would hide damage to the record: {walk.problem}"
            )
        with gaps.alone(database):
            removed = _entries(database, before, by, holder, walk)
        while database.write(_leftovers, before) + database.write(contents.drop_unused, BATCH // 10):
            time.sleep(_BREATH)
        _charges(database, before)
        _idle_meters(database, before)
        rollups.forget_pruned(database)
        return removed
    finally:
        release()


def _entries(database: Database, before: float, by: str, holder: str, walk: Walk) -> int:
    number, total = walk.pruned[0], int(walk.pruned[1], 16)
    sql = "SELECT coalesce(max(seq), 0) FROM entries WHERE at < ?"
    last = database.read(lambda tx: tx.rows(sql, before)[0][0])

    def batch(tx: Transaction) -> tuple[int, int, int]:
        if not fences.is_holder(tx, gaps.PRUNING, holder):
            raise StoreError(f"another process has taken over the pruning of {database.location}")
        page = tx.rows(_PAGE, before, before, last, after, last, BATCH)
        going = _going(tx, page, before)
        if not going:
            return (page[-1][0] if page else last), 0, total
        now = total + gaps.cut(tx, [row[:4] for row in going])
        body = {"by": by, "before": before, "entries": len(going)}
        # Before the others go, or SQLite could give their sequence numbers out again.
        record.append(tx, "prune", {**body, "number": number + 1, "gaps": gaps.written(now)})
        tx.run(
            f"DELETE FROM entries WHERE seq IN ({', '.join('?' * len(going))})", *(row[0] for row in going)
        )
        for call in {row[5] for row in going} - {None}:
            steps.erase(tx, call)
            contents.forget_call(tx, call)
            vault.forget_call(tx, call)
        return page[-1][0], len(going), now

    after = removed = 0
    while after < last:
        after, count, total = database.write(batch)
        removed, number = removed + count, number + bool(count)
        time.sleep(_BREATH)
    return removed


def _going(tx: Transaction, page: list[Row], before: float) -> list[Row]:
    @cache
    def is_live(session: str) -> bool:
        latest = tx.rows("SELECT at FROM entries WHERE session = ? ORDER BY seq DESC LIMIT 1", session)[0][0]
        return latest >= before or tx.row("SELECT status FROM sessions WHERE id = ?", session) == ("open",)

    in_doubt = steps.unfinished_calls(tx)
    return [
        row for row in page if not (row[7] or row[5] in in_doubt or (row[4] in _HISTORY and is_live(row[6])))
    ]


def _leftovers(tx: Transaction, before: float) -> int:
    """Requests that are over, and ended sessions with nothing left in the record."""
    return tx.run(
        "DELETE FROM requests WHERE id IN"
        " (SELECT id FROM requests WHERE at < ? AND (live IS NULL OR expires <= ?) LIMIT ?)",
        before,
        tx.now,
        BATCH,
    ) + tx.run(
        "DELETE FROM sessions WHERE id IN (SELECT id FROM sessions s WHERE status <> 'open'"
        " AND NOT EXISTS (SELECT 1 FROM entries WHERE session = s.id) LIMIT ?)",
        BATCH,
    )


def _charges(database: Database, before: float) -> None:
    """A meter decides what it can forget: its total and its windows lose nothing."""
    sql = "SELECT meter, at FROM charges WHERE meter >= ? AND at < ? ORDER BY meter, n LIMIT ?"

    def batch(tx: Transaction, start: str) -> str | None:
        rows = tx.rows(sql, start, before, BATCH)
        # Only as far as this batch's charges go, however long a meter's history is.
        latest: dict[str, float] = dict(rows)
        meters.lock(tx, list(latest))
        dropped = [meters.load(tx, id).forget(min(at + 1e-6, before)) for id, at in latest.items()]
        if len(rows) < BATCH:
            return None
        return str(rows[-1][0]) + ("" if dropped[-1] else "0")

    start: str | None = ""
    while (start := database.write(batch, start)) is not None:
        time.sleep(_BREATH)


def _idle_meters(database: Database, before: float) -> None:
    """Meters that count nothing any more, and the notes of models' old messages."""
    # An open call may yet give back part of a charge, by a number that a new meter would use again.
    reserved = {
        hold[0]
        for (carried,) in database.read(lambda tx: tx.rows("SELECT carried FROM open_calls"))
        for holds in parse(carried).get("holds", {}).values()
        for hold in holds
    }

    def batch(tx: Transaction, after: str) -> str | None:
        page = tx.rows("SELECT id, at FROM meters WHERE id > ? ORDER BY id LIMIT ?", after, BATCH)
        old = [id for id, at in page if at < before and id not in reserved]
        meters.lock(tx, old)
        for id in old:
            if (meter := meters.load(tx, id)).is_idle():
                meter.drop()
        return page[-1][0] if len(page) == BATCH else None

    after: str | None = ""
    while (after := database.write(batch, after)) is not None:
        time.sleep(_BREATH)
    sql = "DELETE FROM counted WHERE id IN (SELECT id FROM counted WHERE at < ? LIMIT ?)"
    while database.write(lambda tx: tx.run(sql, before, BATCH)):
        time.sleep(_BREATH)
