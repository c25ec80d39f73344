"""A transaction that queues its statements, and contacts the server only when it needs a result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from psycopg import pq

from sayso._model.digest import digest, short_id
from sayso._store.database import PAGE_BYTES, Row, Statement, Transaction, size_of
from sayso._store.postgres.connection import Connection, rows_of

_NOW = "SELECT extract(epoch FROM clock_timestamp())::float8"
_FREE_CHAIN = "SELECT name, n, hash FROM chains ORDER BY name LIMIT 1 FOR UPDATE SKIP LOCKED"


class PostgresTransaction(Transaction):
    """A write runs at READ COMMITTED, so it relies on `lock` and row locks to exclude others."""

    __slots__ = (
        "_chain",
        "_expected",
        "_locked",
        "_now",
        "_schema",
        "_unsent",
        "_unsent_size",
        "connection",
        "seconds",
        "wrote",
    )

    def __init__(
        self,
        connection: Connection,
        schema: str,
        opening: list[Statement],
        seconds: float,
        clock: Callable[[], float] | None,
    ) -> None:
        self.connection, self.seconds, self._schema = connection, seconds, schema
        self.wrote = False
        self._now = None if clock is None else clock()
        self._unsent, self._unsent_size = opening, 0
        self._chain: str | None = None
        self._locked: set[str] = set()
        self._expected: dict[Statement, pq.abc.PGresult | None] = {}

    @property
    def now(self) -> float:  # type: ignore[override]
        if self._now is None:
            self.flush()
        assert self._now is not None
        return self._now

    def flush(self, *last: Statement) -> list[pq.abc.PGresult]:
        """Send the queued statements and then `last`. Return the results of `last`."""
        timed = self._now is None
        ahead = [read for read, result in self._expected.items() if result is None]
        waiting, self._unsent, self._unsent_size = self._unsent, [], 0
        results = self.connection.exchange([*waiting, *ahead, *[(_NOW, ())] * timed, *last], self.seconds)
        del results[: len(waiting)]
        for read in ahead:
            self._expected[read] = results.pop(0)
        if timed:
            self._now = rows_of(results.pop(0))[0][0]
        return results

    def expect(self, sql: str, *values: Any) -> None:
        self._expected.setdefault((sql, values), None)

    def expect_append(self) -> None:
        self.expect(_FREE_CHAIN)

    def send(self, sql: str, *values: Any) -> None:
        self.wrote = True
        self._unsent.append((sql, values))
        self._unsent_size += size_of(values)
        if len(self._unsent) >= 500 or self._unsent_size >= PAGE_BYTES:
            self.flush()

    def run(self, sql: str, *values: Any) -> int:
        self.wrote = True
        return self._result((sql, values)).command_tuples or 0

    def rows(self, sql: str, *values: Any) -> list[Row]:
        self.wrote = self.wrote or "RETURNING" in sql
        return rows_of(self._result((sql, values)))

    def _result(self, statement: Statement) -> pq.abc.PGresult:
        early = self._expected.pop(statement, None)
        return self.flush(statement)[0] if early is None else early

    def page(self, sql: str, *values: Any, large: tuple[str, ...] = ("body",)) -> list[Row]:
        # The server knows a long value's size without reading it, so rows past the page's end cost little.
        size = " + ".join(f"coalesce(octet_length({column}), 0)" for column in large)
        earlier = f"sum({size}) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        sized = f"SELECT *, coalesce({earlier}, 0) AS earlier FROM ({sql}) AS found"
        rows = self.rows(f"SELECT * FROM ({sized}) AS sized WHERE earlier < {PAGE_BYTES}", *values)
        return [row[:-1] for row in rows]

    def lock(self, *keys: str) -> None:
        for key in keys:
            if key not in self._locked:
                self._locked.add(key)
                self._unsent.append(("SELECT pg_advisory_xact_lock(?)", (self._lock_number(key),)))

    def shorten_waits(self) -> None:
        # This is well under the server's `deadlock_timeout`, so a lone call is never a deadlock's victim.
        self._unsent.append(("SET LOCAL lock_timeout = '200ms'", ()))

    def lock_shared(self, key: str) -> None:
        self._unsent.append(("SELECT pg_advisory_xact_lock_shared(?)", (self._lock_number(key),)))

    def _lock_number(self, key: str) -> int:
        return int(digest(f"{self._schema}:{key}".encode("utf-8", "surrogatepass"))[:15], 16)

    def head(self) -> Row:
        """Lock one of the record's hash chains that no other writer is using, or start one.

        The store therefore has as many chains as it has ever had writers at one time.
        """
        if self._chain is not None:
            row = self.row("SELECT name, n, hash FROM chains WHERE name = ?", self._chain)
        else:
            row = self.row(_FREE_CHAIN)
        row = row or (self._chain or short_id(), 0, "")
        self._chain = row[0]
        return row

    def announce(self) -> None:
        self._unsent.append(("SELECT pg_notify('sayso', '')", ()))

    def rollback(self) -> None:
        self.connection.exchange([("ROLLBACK", ())], self.seconds)
