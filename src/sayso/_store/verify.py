"""Verifying the record's hash chains (see `record.py`), its gaps, its shared content, and any checkpoints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from sayso._model.digest import digest
from sayso._model.value import Report
from sayso._store import blanks, checkpoints, gaps, pieces
from sayso._store.database import Database, Row, Transaction
from sayso._store.record import COLUMNS, link
from sayso._text.jsontext import parse

_PAGE = 1000


@dataclass(frozen=True, kw_only=True)
class Verification(Report):
    """The result of verifying the record.

    `entries` is how many entries passed. If `ok` is false, `problem` describes the first that didn't.
    """

    ok: bool
    entries: int
    problem: str | None

    def __bool__(self) -> bool:
        return self.ok


class _Damage(Exception):
    pass


class _Page(NamedTuple):
    """Entries, and what the same snapshot shows of them."""

    rows: list[Row]
    #: The pieces that they refer to and that aren't there.
    lost: set[str]
    #: The `seq` of each that is a blank which an erasure entry names.
    erased: set[int]


def _page(tx: Transaction, after: int) -> _Page:
    sql = f"SELECT seq, hash, body, {COLUMNS} FROM entries WHERE seq > ? ORDER BY seq LIMIT ?"
    rows = tx.page(sql, after, _PAGE)
    wanted = {digest for row in rows if type(row[2]) is str for digest in pieces.references(row[2])}
    check = blanks.Check(tx)
    erased = {seq for seq, _, body, chain, n, kind, *_ in rows if check.accepts(seq, chain, n, kind, body)}
    return _Page(rows, pieces.missing(tx, wanted), erased)


def _snapshot(tx: Transaction) -> tuple[list[Row], int, list[gaps.Gap]]:
    last = tx.rows("SELECT max(seq) FROM entries")[0][0] or 0
    return tx.rows("SELECT name, n, hash FROM chains"), last, gaps.every(tx)


class ChainCheck:
    """Checks every chain up to its current head. Entries that are added meanwhile are ignored."""

    def __init__(self, database: Database, expected: checkpoints.Heads) -> None:
        heads, self._last, self.gaps = database.read(_snapshot)
        self._heads = {name: (n, head) for name, n, head in heads}
        self._ahead = {(gap.chain, gap.first): gap for gap in self.gaps}
        self._expected = dict(expected)
        self._reached: dict[str, tuple[int, str]] = {}
        self.verified = 0
        #: The number of the latest prune entry, and the checksum of the gaps that it stores.
        self.pruned = (0, gaps.format_sum(0))
        self.problem: str | None = None
        try:
            self._entries(database)
            self._ends()
            self.problem = pieces.first_damage(database)
        except _Damage as damage:
            self.problem = str(damage)

    def _entries(self, database: Database) -> None:
        after = -(2**63)
        while after < self._last and (page := database.read(_page, after)).rows:
            for row in page.rows:
                if row[0] <= self._last and not self._is_late(database, *row[3:5]):
                    self._entry(row, page)
            after = page.rows[-1][0]

    def _is_late(self, database: Database, chain: str, n: int) -> bool:
        """Return whether an entry was committed after the check began.

        Its `seq` doesn't tell: on PostgreSQL, an entry can commit after one with a higher `seq`.
        """
        head = self._heads.get(chain, (0, ""))[0]
        if type(n) is not int or type(head) is not int or n <= head:
            return False
        sql = "SELECT 1 FROM chains WHERE name = ? AND n >= ?"
        return database.read(lambda tx: tx.row(sql, chain, n)) is not None

    def _entry(self, row: Row, page: _Page) -> None:
        seq, stored, body, chain, n, kind = row[:6]
        count, previous = self._past_gaps(chain)
        if n != count + 1:
            raise _Damage(
                f"entry {count + 1} of chain {chain} was removed or moved:"
                f" number {n} (seq {seq}) is in its place"
            )
        try:
            is_whole = seq in page.erased or digest(body.encode()) == row[-1]
            if not is_whole or link(previous, row[3:]) != stored:
                raise ValueError
            if kind == "prune":
                said = parse(body)
                self.pruned = max(self.pruned, (said["number"], said["gaps"]))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise _Damage(f"entry {n} of chain {chain} (seq {seq}) was changed") from None
        if page.lost and not page.lost.isdisjoint(pieces.references(body)):
            raise _Damage(f"shared content of entry {n} of chain {chain} (seq {seq}) was removed")
        self._reach(chain, n, stored)
        self.verified += 1

    def _past_gaps(self, chain: str) -> tuple[int, str]:
        """Skip any gaps that come next in a chain, and return the number and hash reached."""
        count, previous = self._reached.get(chain, (0, ""))
        while gap := self._ahead.pop((chain, count + 1), None):
            if gap.previous != previous or type(gap.last) is not int:
                raise _Damage(f"entry {count} of chain {chain}, or the gap that follows it, was changed")
            count, previous = gap.last, gap.hash
            self._reach(chain, count, previous)
        return count, previous

    def _reach(self, chain: str, n: int, head: str) -> None:
        self._reached[chain] = (n, head)
        if self._expected and self._expected.pop((chain, n), {head}) != {head}:
            raise _Damage(f"entry {n} of chain {chain} is not the checkpoint's: the record was rewritten")

    def _ends(self) -> None:
        """Check that each chain ends at its head, and that every gap and checkpoint is accounted for."""
        for chain in sorted(self._heads.keys() | self._reached.keys()):
            head, reached = self._heads.get(chain, (0, "")), self._past_gaps(chain)
            if type(head[0]) is int and reached[0] < head[0]:
                raise _Damage(
                    f"entry {reached[0] + 1} of chain {chain} was removed, with all that followed it"
                )
            if head != reached:
                raise _Damage(f"the head of chain {chain} was changed")
        if self._ahead or gaps.format_sum(sum(gap.weight for gap in self.gaps)) != self.pruned[1]:
            raise _Damage("entries were removed that no prune entry accounts for")
        for chain, n in sorted(self._expected):
            count = self._reached.get(chain, (0, ""))[0]
            fate = f"the record was cut short at entry {count}" if count < n else "the record was rewritten"
            raise _Damage(f"the checkpoint's entry {n} of chain {chain} is missing: {fate}")


def verify(database: Database, checkpoint: str | None = None) -> Verification:
    expected = {} if checkpoint is None else checkpoints.read(checkpoint)
    check = ChainCheck(database, expected)
    while check.problem and database.read(gaps.every) != check.gaps:
        # A prune ran during the check, which can look like damage. Check again with pruning locked out.
        with gaps.locked(database):
            check = ChainCheck(database, expected)
    return Verification(ok=check.problem is None, entries=check.verified, problem=check.problem)
