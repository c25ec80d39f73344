"""Gaps, which stand in for the pruned stretches of the record.

The record is made of hash chains (see `record.py`), so deleting entries would break it. A gap keeps the
hashes at both ends of the deleted stretch, and the chain can still be verified across it. To stop a
forged gap from hiding a deletion, each prune writes an entry with a checksum of all gaps.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sayso._model.digest import digest
from sayso._store.database import Database, Transaction
from sayso._text.jsontext import dump

#: The lock name that a prune uses, with both `Database.try_lock` and `Transaction.lock`.
PRUNING = "prune"
_SELECT = "SELECT chain, first_n, last_n, previous, hash FROM gaps"


@contextmanager
def locked(database: Database) -> Iterator[None]:
    """Wait until no other process is making gaps, and keep them out during the block.

    This lock is separate from `PRUNING` because verification takes it too, and a prune should wait for
    a verification instead of failing.
    """
    while (release := database.try_lock("gaps")) is None:
        time.sleep(0.05)
    try:
        yield
    finally:
        release()


class Gap(NamedTuple):
    """Entries `first` to `last` of a chain. `previous` is the hash before them, and `hash` is their last."""

    chain: str
    first: int
    last: int
    previous: str
    hash: str

    @property
    def weight(self) -> int:
        """The gap's digest as a number. The checksum of all gaps is the sum of their weights."""
        return int(digest(dump([str(field) for field in self]).encode()), 16)


def format_sum(total: int) -> str:
    """Format a sum of weights as a prune entry stores it."""
    return f"{total % 2**256:064x}"


def every(tx: Transaction) -> list[Gap]:
    return [Gap(*row) for row in tx.rows(f"{_SELECT} ORDER BY chain, last_n")]


def pin(tx: Transaction, chain: str, n: int) -> None:
    """Make any future gap end at entry `n`, so that its hash is kept for a checkpoint that names it."""
    tx.run("INSERT INTO pins (chain, n) VALUES (?, ?) ON CONFLICT DO NOTHING", chain, n)


def _from(tx: Transaction, chain: str, n: int) -> Gap | None:
    """Return the first gap that ends at or after entry `n`."""
    row = tx.row(f"{_SELECT} WHERE chain = ? AND last_n >= ? ORDER BY last_n LIMIT 1", chain, n)
    return None if row is None else Gap(*row)


def _hash_at(tx: Transaction, chain: str, n: int, seq: int) -> str:
    """Return the hash of entry `n`, which either ends a gap or is its chain's last entry before `seq`."""
    gap = _from(tx, chain, n)
    if n == 0 or (gap and gap.last == n):
        return gap.hash if gap and n else ""
    sql = "SELECT hash FROM entries WHERE seq < ? AND chain = ? ORDER BY seq DESC LIMIT 1"
    return str(tx.rows(sql, seq, chain)[0][0])


def cut(tx: Transaction, entries: list[tuple[int, str, int, str]]) -> int:
    """Make gaps for entries (seq, chain, n, hash) that will be deleted. Return the checksum's change."""
    pins = set()
    for chain in {entry[1] for entry in entries}:
        numbers = [entry[2] for entry in entries if entry[1] == chain]
        sql = "SELECT chain, n FROM pins WHERE chain = ? AND n BETWEEN ? AND ?"
        pins.update(tx.rows(sql, chain, min(numbers) - 1, max(numbers)))
    made: list[Gap] = []
    for seq, chain, n, head in sorted(entries, key=lambda entry: entry[1:3]):
        if made and (made[-1].chain, made[-1].last) == (chain, n - 1):
            if (chain, n - 1) not in pins:
                made[-1] = made[-1]._replace(last=n, hash=head)
                continue
            previous = made[-1].hash
        else:
            previous = _hash_at(tx, chain, n - 1, seq)
        made.append(Gap(chain, n, n, previous, head))
    return sum(_add(tx, gap, pins) for gap in made)


def _add(tx: Transaction, gap: Gap, pins: set[tuple[str, int]]) -> int:
    """Store a gap, merged with its neighbours unless they meet at a pin. Return the checksum's change."""
    before, after = _from(tx, gap.chain, gap.first - 1), _from(tx, gap.chain, gap.last + 1)
    joined = []
    if before and before.last == gap.first - 1 and (gap.chain, before.last) not in pins:
        gap = gap._replace(first=before.first, previous=before.previous)
        joined.append(before)
    if after and after.first == gap.last + 1 and (gap.chain, gap.last) not in pins:
        gap = gap._replace(last=after.last, hash=after.hash)
        joined.append(after)
    for old in joined:
        tx.run("DELETE FROM gaps WHERE chain = ? AND last_n = ?", old.chain, old.last)
    tx.run("INSERT INTO gaps (chain, first_n, last_n, previous, hash) VALUES (?, ?, ?, ?, ?)", *gap)
    return gap.weight - sum(old.weight for old in joined)
