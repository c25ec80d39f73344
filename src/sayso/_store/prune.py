"""Removing old entries from the record, in short transactions so that live calls can go on.

These are kept whatever their age: each policy's text; each erasure, on which its blanks rely; a call that
is open, is in doubt, or has a newer entry; and the history of a session that is open or has a newer entry.
"""

from __future__ import annotations

import time
from functools import cache

from sayso._model.digest import short_id
from sayso._model.errors import StoreError
from sayso._store import contents, fences, gaps, meters, origins, pieces, record, rollups, steps, vault
from sayso._store.database import Database, Row, Transaction
from sayso._store.verify import ChainCheck
from sayso._text.jsontext import parse

BATCH = 500
#: Seconds between batches. A waiting writer retries more often than this, so it gets its turn.
_PAUSE = 0.005
#: Bodies and replay copies are read just to bound a batch in bytes, since SQLite logs all that it deletes.
_PAGE = """
SELECT e.seq, e.chain, e.n, e.hash, e.kind, e.call_id, e.session,
    CASE WHEN e.at >= ? OR e.kind IN ('policy', 'erasure')
        OR EXISTS (SELECT 1 FROM open_calls o WHERE o.id = e.call_id)
        OR EXISTS (SELECT 1 FROM entries x WHERE x.call_id = e.call_id AND (x.at >= ? OR x.seq > ?))
    THEN 1 ELSE 0 END,
    e.body, (SELECT s.copy FROM steps s WHERE s.call_id = e.call_id AND e.kind = 'call' LIMIT 1) AS copy
FROM entries e WHERE e.seq > ? AND e.seq <= ? ORDER BY e.seq LIMIT ?"""
_HISTORY = ("session", "message", "observation")


def prune(database: Database, before: float, by: str) -> int:
    """Remove what was recorded before `before`, and return how many entries were removed."""
    release = database.try_lock(gaps.PRUNING)
    if release is None:
        raise StoreError(f"the store {database.location} is being pruned already; wait for that to end")
    try:
        database.write(fences.take_over, gaps.PRUNING, owner := short_id())
        check = ChainCheck(database, {})
        if check.problem:
            raise StoreError(
                f"nothing was pruned, since that would hide damage to the record: {check.problem}"
            )
        with gaps.locked(database):
            removed = _entries(database, before, by, owner, check)
            pieces.sweep(database, {})
        while database.write(_leftovers, before) + database.write(contents.drop_unused, BATCH // 10):
            time.sleep(_PAUSE)
        while database.write(origins.prune, before, BATCH // 10):
            time.sleep(_PAUSE)
        _charges(database, before)
        _idle_meters(database, before)
        rollups.forget_pruned(database)
        return removed
    finally:
        release()


def _entries(database: Database, before: float, by: str, owner: str, check: ChainCheck) -> int:
    number, total = check.pruned[0], int(check.pruned[1], 16)
    sql = "SELECT coalesce(max(seq), 0) FROM entries WHERE at < ?"
    last = database.read(lambda tx: tx.rows(sql, before)[0][0])

    def batch(tx: Transaction) -> tuple[int, int, int]:
        if not fences.is_owner(tx, gaps.PRUNING, owner):
            raise StoreError(f"another process has taken over the pruning of {database.location}")
        page = tx.page(_PAGE, before, before, last, after, last, BATCH, large=("body", "copy"))
        removable = _removable(tx, page, before)
        if not removable:
            return (page[-1][0] if page else last), 0, total
        now = total + gaps.cut(tx, [row[:4] for row in removable])
        body = {"by": by, "before": before, "entries": len(removable)}
        # Append before deleting, or SQLite could reuse the deleted entries' sequence numbers.
        record.append(tx, "prune", {**body, "number": number + 1, "gaps": gaps.format_sum(now)})
        tx.run(
            f"DELETE FROM entries WHERE seq IN ({', '.join('?' * len(removable))})",
            *(row[0] for row in removable),
        )
        for call in {row[5] for row in removable} - {None}:
            steps.erase(tx, call)
            contents.forget_call(tx, call)
            vault.forget_call(tx, call)
        return page[-1][0], len(removable), now

    after = removed = 0
    while after < last:
        after, count, total = database.write(batch)
        removed, number = removed + count, number + bool(count)
        time.sleep(_PAUSE)
    return removed


def _removable(tx: Transaction, page: list[Row], before: float) -> list[Row]:
    @cache
    def is_live(session: str) -> bool:
        latest = tx.rows("SELECT at FROM entries WHERE session = ? ORDER BY seq DESC LIMIT 1", session)[0][0]
        return latest >= before or tx.row("SELECT status FROM sessions WHERE id = ?", session) == ("open",)

    in_doubt = steps.unfinished_calls(tx)
    return [
        row for row in page if not (row[7] or row[5] in in_doubt or (row[4] in _HISTORY and is_live(row[6])))
    ]


def _leftovers(tx: Transaction, before: float) -> int:
    """Delete a batch of finished requests, and of ended sessions that have no entries left."""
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
    """Delete old charges. Each meter keeps those that its windows still count, and its total."""
    sql = "SELECT meter, at FROM charges WHERE meter >= ? AND at < ? ORDER BY meter, n LIMIT ?"

    def batch(tx: Transaction, start: str) -> str | None:
        rows = tx.rows(sql, start, before, BATCH)
        # Forget only up to each meter's last charge in this batch, to keep the transaction short.
        latest: dict[str, float] = dict(rows)
        meters.lock(tx, list(latest))
        dropped = [meters.load(tx, id).forget(min(at + 1e-6, before)) for id, at in latest.items()]
        if len(rows) < BATCH:
            return None
        return str(rows[-1][0]) + ("" if dropped[-1] else "0")

    start: str | None = ""
    while (start := database.write(batch, start)) is not None:
        time.sleep(_PAUSE)


def _idle_meters(database: Database, before: float) -> None:
    """Delete meters that no longer count anything, and the notes of old model messages."""
    # Keep the meters on which open calls have reservations. Such a call settles its charge by number,
    # and a meter that was dropped and created again would reuse that number.
    reserved = {
        reservation[0]
        for (carried,) in database.read(lambda tx: tx.rows("SELECT carried FROM open_calls"))
        for reservations in parse(carried).get("holds", {}).values()
        for reservation in reservations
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
        time.sleep(_PAUSE)
    sql = "DELETE FROM counted WHERE id IN (SELECT id FROM counted WHERE at < ? LIMIT ?)"
    while database.write(lambda tx: tx.run(sql, before, BATCH)):
        time.sleep(_PAUSE)
