"""The transaction that a group of calls shares. `writer.py` forms the groups.

The members run one after another, and each sees what those before it wrote. What they would all read,
such as the halts, is read once, and what they would all overwrite, such as a meter, is written once.
"""

from __future__ import annotations

from typing import Any

from sayso._store.database import Row, Statement, Transaction


class GroupTransaction(Transaction):
    """Wraps a dialect's transaction. The members announce their needs, and `begin` then acts on them."""

    __slots__ = ("_expected", "_head", "_known", "_locks", "_tx", "_unsaved", "has_begun", "wrote")

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.has_begun = False
        #: Set by every write. The writer clears it before each member, to learn whether that one wrote.
        self.wrote = False
        self._locks: set[str] = set()
        self._expected: dict[Statement, None] = {}
        self._known: dict[Statement, list[Row]] = {}
        self._unsaved: dict[Statement, Statement] = {}
        self._head: Row | None = None

    def begin(self) -> None:
        """Take all the announced locks in the order that a lone call takes its own, so that none deadlocks.

        A lock that is wanted later is out of that order, so the group hardly waits for it.
        """
        self._tx.lock(*sorted(self._locks))
        self._tx.shorten_waits()
        for sql, values in self._expected:
            self._tx.expect(sql, *values)
        self._tx.expect_append()
        self.now, self.has_begun = self._tx.now, True

    def save(self) -> None:
        """Send what has been held back. This must come before the commit, and before any other query."""
        for sql, values in self._unsaved.values():
            self._tx.send(sql, *values)
        self._unsaved.clear()

    def expect(self, sql: str, *values: Any) -> None:
        self._expected[sql, values] = None

    def lock(self, *keys: str) -> None:
        new = [key for key in keys if key not in self._locks]
        self._locks.update(new)
        if new and self.has_begun:
            self._tx.lock(*new)
            # What was read without this lock may be out of date.
            self._known.clear()

    def lock_shared(self, key: str) -> None:
        self._tx.lock_shared(key)

    def cached_rows(self, sql: str, *values: Any) -> list[Row]:
        rows = self._known.get((sql, values))
        if rows is None:
            rows = self._known[sql, values] = self.rows(sql, *values)
        return rows

    def overwrite(self, query: Statement, row: Row, sql: str, *values: Any) -> None:
        self.wrote = True
        self._known[query], self._unsaved[query] = [row], (sql, values)

    def head(self) -> Row:
        return self._head or self._tx.head()

    def move_head(self, chain: str, n: int, hash: str) -> None:
        self._head = chain, n, hash

    def finish(self) -> None:
        self.save()
        if self._head is not None:
            self._tx.move_head(*self._head)

    def send(self, sql: str, *values: Any) -> None:
        self.wrote = True
        self._tx.send(sql, *values)

    def run(self, sql: str, *values: Any) -> int:
        self.wrote = True
        self.save()
        return self._tx.run(sql, *values)

    def rows(self, sql: str, *values: Any) -> list[Row]:
        self.wrote = self.wrote or not sql.lstrip().startswith("SELECT")
        self.save()
        return self._tx.rows(sql, *values)

    def page(self, sql: str, *values: Any, large: tuple[str, ...] = ("body",)) -> list[Row]:
        self.save()
        return self._tx.page(sql, *values, large=large)

    def announce(self) -> None:
        self._tx.announce()
