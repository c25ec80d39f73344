"""Summaries of the record for the console, which are quick to read however long the record is.

`fold` adds each new entry to the summaries exactly once. It keeps a cursor for each of the record's
hash chains (see `record.py`). One cursor on `seq` would miss entries on PostgreSQL, where a lower `seq`
can commit after a higher one in another chain.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from sayso._model.decision import EFFECTS
from sayso._store.database import Database, Row, Transaction

HOUR = 3600
#: How many sequence numbers one bitmap covers. The bitmap must fit in a positive BIGINT.
BLOCK = 62
#: The fields that have bitmap indexes, most selective first. Sessions and runs have ordinary indexes.
FACETS = ("user", "agent", "tool", "tenant", "effect")
EVERYONE = ""
_BATCH = 2000
#: A chain's new entries are looked for first within this many sequence numbers of the latest cursor.
_NEAR = 500

_ENTRIES = """
SELECT seq, n, kind, at, session, user_name, agent, tool, tenant, effect FROM entries
WHERE seq > ? AND chain = ? AND n > ? ORDER BY seq LIMIT ?"""
_COUNT = """
INSERT INTO {0} (tenant, {1}, allowed, asked, denied, first_seq, last_seq) VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (tenant, {1}) DO UPDATE SET
    allowed = {0}.allowed + excluded.allowed,
    asked = {0}.asked + excluded.asked,
    denied = {0}.denied + excluded.denied,
    first_seq = CASE WHEN excluded.first_seq < {0}.first_seq THEN excluded.first_seq ELSE {0}.first_seq END,
    last_seq = CASE WHEN excluded.last_seq > {0}.last_seq THEN excluded.last_seq ELSE {0}.last_seq END"""
_POST = """
INSERT INTO postings (term, block, bits) VALUES (?, ?, ?)
ON CONFLICT (term, block) DO UPDATE SET bits = postings.bits | excluded.bits"""
_MOVE = """
INSERT INTO folded (chain, n, seq) VALUES (?, ?, ?)
ON CONFLICT (chain) DO UPDATE SET n = excluded.n, seq = excluded.seq"""


class _Batch(NamedTuple):
    """The entries of one chain after its number `since`. `n` and `seq` are the cursor after them."""

    chain: str
    since: int
    rows: list[Row]
    n: int
    seq: int


def term(facet: str, value: str) -> str:
    return f"{facet}:{value}"


def _unfolded(tx: Transaction) -> tuple[list[_Batch], bool]:
    """Return the next entries to add to the summaries, and whether they are the last."""
    chains = tx.rows(
        "SELECT c.name, c.n, coalesce(f.n, 0), coalesce(f.seq, 0)"
        " FROM chains c LEFT JOIN folded f ON f.chain = c.name ORDER BY 4, 1"
    )
    near = max((row[3] for row in chains), default=0) - _NEAR
    batches: list[_Batch] = []
    room = _BATCH
    for chain, head, n, seq in chains:
        if head <= n:
            continue
        if not room:
            return batches, False
        wanted = min(head - n, room)
        # Look near the end first, so that a long-idle chain doesn't cost a scan of all the others' entries.
        rows = tx.rows(_ENTRIES, max(seq, near), chain, n, wanted)
        if near > seq and not (rows and rows[0][1] == n + 1):
            rows = tx.rows(_ENTRIES, seq, chain, n, wanted)
        reached = rows[-1][1] if len(rows) == wanted else head
        batches.append(_Batch(chain, n, rows, reached, rows[-1][0] if rows else seq))
        room -= wanted
        if reached < head:
            return batches, False
    return batches, True


def _statements(batch: _Batch) -> list[Row]:
    counts: dict[tuple[str, str, str, str | int], list[int]] = {}
    bitmaps: dict[tuple[str, int], int] = {}
    for seq, _, kind, at, session, *facets in batch.rows:
        tenant, effect = facets[-2:]
        is_call = kind == "call" and effect in EFFECTS
        places: list[tuple[str, str, str | int]] = [("activity", "session", session)] if session else []
        if is_call:
            places.append(("hourly", "hour", int(at // HOUR)))
            block, bit = divmod(seq, BLOCK)
            for facet, value in zip(FACETS, facets, strict=True):
                if value is not None:
                    key = term(facet, value), block
                    bitmaps[key] = bitmaps.get(key, 0) | 1 << bit
        for table, column, name in places:
            for whose in (EVERYONE, tenant) if tenant else (EVERYONE,):
                count = counts.setdefault((table, column, whose, name), [0, 0, 0, seq, seq])
                count[4] = seq
                if is_call:
                    count[EFFECTS.index(effect)] += 1
    return [
        *((_COUNT.format(*key[:2]), *key[2:], *count) for key, count in counts.items()),
        *((_POST, *key, bits) for key, bits in bitmaps.items()),
        (_MOVE, batch.chain, batch.n, batch.seq),
    ]


def _apply(tx: Transaction, work: list[tuple[_Batch, list[Row]]]) -> bool:
    """Run the batches' statements, or return False if another process has folded any of them first."""
    tx.lock("rollups")
    cursors = {row[0]: row[1] for row in tx.rows("SELECT chain, n FROM folded")}
    if any(cursors.get(batch.chain, 0) != batch.since for batch, _ in work):
        return False
    for _, statements in work:
        for statement in statements:
            tx.send(*statement)
    return True


def fold(database: Database) -> bool:
    """Add a bounded number of new entries to the summaries. Return True if none was left over."""
    batches, is_all = database.read(_unfolded)
    if not batches:
        return True
    # Build the statements before the transaction begins, because calls wait while it lasts.
    return database.write(_apply, [(batch, _statements(batch)) for batch in batches]) and is_all


def forget_pruned(database: Database) -> None:
    """Delete summary rows whose entries were all pruned. Hourly counts stay, for the charts."""
    of_block = f"seq BETWEEN postings.block * {BLOCK} AND postings.block * {BLOCK} + {BLOCK - 1}"
    _sweep(database, "postings", "term, block", ("", 0), f"{of_block} AND kind = 'call'")
    _sweep(database, "activity", "tenant, session", ("", ""), "session = activity.session")


def _sweep(database: Database, table: str, key: str, start: Row, still_there: str) -> None:
    def batch(tx: Transaction, after: Row) -> Row | None:
        tx.lock("rollups")
        keys = tx.rows(f"SELECT {key} FROM {table} WHERE ({key}) > (?, ?) ORDER BY {key} LIMIT 500", *after)
        if not keys:
            return None
        gone = f"NOT EXISTS (SELECT 1 FROM entries WHERE {still_there})"
        within = f"({key}) > (?, ?) AND ({key}) <= (?, ?)"
        tx.run(f"DELETE FROM {table} WHERE {within} AND {gone}", *after, *keys[-1])
        return keys[-1]

    reached: Row | None = start
    while (reached := database.write(batch, reached)) is not None:
        time.sleep(0.005)  # Let waiting calls write.


def hourly(tx: Transaction, tenant: str | None, since: float) -> list[Row]:
    """Return each hour that had calls: its start, and how many were allowed, asked about and denied."""
    sql = f"SELECT hour * {HOUR}, allowed, asked, denied FROM hourly WHERE tenant = ? AND hour >= ?"
    return tx.rows(sql, tenant or EVERYONE, int(since // HOUR))


def span(tx: Transaction, tenant: str | None, since: float | None, until: float | None) -> tuple[int, int]:
    """Return the sequence numbers, both excluded, between which all calls of that period lie."""
    first, last = tx.rows(
        "SELECT min(first_seq), max(last_seq) FROM hourly WHERE tenant = ? AND hour BETWEEN ? AND ?",
        tenant or EVERYONE,
        -(2**40) if since is None else int(max(since // HOUR, -(2**40))),
        2**40 if until is None else int(until // HOUR),
    )[0]
    return (first or 1) - 1, (last or 0) + 1
