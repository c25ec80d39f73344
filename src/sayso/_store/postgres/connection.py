"""A connection that sends many statements in one round trip and never waits past a deadline.

It uses psycopg's low-level libpq interface. psycopg's cursors can't time out on a server that has gone
silent, and their overhead is more than the server's own time for sayso's small statements.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from sayso._model.errors import InputError
from sayso._model.system import socket_ready
from sayso._store import cancellation
from sayso._store.database import Statement

_MOST_PREPARED = 500
#: The seconds that the server has to act on a cancel request.
_CANCELLING = 0.5
#: Parsers by type OID: boolean, three sizes of integer, float, and numeric (the type of a sum of integers).
_READERS: dict[int, Callable[[bytes], Any]] = {
    16: lambda data: data == b"t",
    20: int,
    21: int,
    23: int,
    701: float,
    1700: lambda data: float(data) if b"." in data else int(data),
}


class ConnectionLost(Exception):
    """The connection closed or timed out. The last statements may or may not have run."""


class StatementRejected(Exception):
    """The server refused a statement, so its transaction will not commit."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> bytes:
    """Replace `?` placeholders with PostgreSQL's `$1`, `$2` and so on."""
    first, *rest = sql.split("?")
    return (first + "".join(f"${n}{piece}" for n, piece in enumerate(rest, 1))).encode()


def _encode(value: Any) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, str):
        return repr(value + 0).encode()
    if "\0" in value:
        raise InputError("a name or an id can't hold a NUL character")
    return value.encode("utf-8", "backslashreplace")


def rows_of(result: pq.abc.PGresult) -> list[tuple[Any, ...]]:
    readers = list(enumerate(_READERS.get(result.ftype(n), bytes.decode) for n in range(result.nfields)))
    get = result.get_value
    return [
        tuple([None if (data := get(row, n)) is None else read(data) for n, read in readers])
        for row in range(result.ntuples)
    ]


def _defaults() -> dict[str, str]:
    """Return the connection options that come from libpq's environment variables."""
    return {it.keyword.decode(): os.fsdecode(it.val) for it in pq.Conninfo.get_defaults() if it.val}


class Connection:
    """One connection to the server.

    `direct` is false behind a connection pooler such as PgBouncer. There, settings and prepared
    statements don't outlast a transaction.
    """

    def __init__(self, address: str, seconds: float, *, primary: bool = False) -> None:
        """Connect. With `primary`, or if `address` lists several hosts, pass over read-only ones."""
        try:
            given = {**_defaults(), **conninfo_to_dict(address)}
            several = "," in f"{given.get('host')}{given.get('hostaddr')}"
            role = given.get("target_session_attrs", "any")
            self._psycopg = psycopg.connect(
                address,
                autocommit=True,
                # This is for each host, so a silent one must leave time for the next.
                connect_timeout=3 if several else max(2, int(seconds)),
                target_session_attrs="read-write" if role == "any" and (primary or several) else role,
                client_encoding="utf8",
                fallback_application_name="sayso",
            )
        except psycopg.Error as error:
            raise ConnectionLost(" ".join(str(error).split())) from None
        self._libpq = self._psycopg.pgconn
        self._prepared: dict[str, bytes] = {}
        self.direct = False
        #: The receipt of this connection's last commit.
        self.receipt = ""
        #: Whether a cancel request was sent. It may arrive late, so the connection must not be used again.
        self.was_cancelled = False
        self._libpq.enter_pipeline_mode()
        try:
            (result,) = self.exchange([("SELECT pg_backend_pid()", ())], seconds)
        except BaseException:
            self.close()
            raise
        # A pooler reports a made-up process id on connecting, which differs from the server's real one.
        self.direct = rows_of(result) == [(self._libpq.backend_pid,)]

    def exchange(self, statements: Sequence[Statement], seconds: float) -> list[pq.abc.PGresult]:
        """Run statements in one round trip and return their results. After an error, call `close`."""
        try:
            wanted = [keep for statement in statements for keep in self._send(*statement)]
            self._libpq.pipeline_sync()
            results = self._receive(time.monotonic() + seconds)
        except (psycopg.Error, OSError) as error:
            raise ConnectionLost(" ".join(str(error).split())) from None
        return [result for result, keep in zip(results, wanted, strict=True) if keep]

    def _send(self, sql: str, values: Sequence[Any]) -> tuple[bool, ...]:
        """Queue a statement. Return a flag for each result to come: False if it is only a prepare's."""
        sent, name = [_encode(value) for value in values], self._prepared.get(sql)
        if name is not None:
            self._libpq.send_query_prepared(name, sent)
            return (True,)
        if not self.direct or len(self._prepared) >= _MOST_PREPARED:
            self._libpq.send_query_params(_numbered(sql), sent)
            return (True,)
        name = self._prepared[sql] = b"s%d" % len(self._prepared)
        self._libpq.send_prepare(name, _numbered(sql))
        self._libpq.send_query_prepared(name, sent)
        return (False, True)

    def _receive(self, deadline: float) -> list[pq.abc.PGresult]:
        libpq, results = self._libpq, list[pq.abc.PGresult]()
        while True:
            while (unsent := libpq.flush()) or libpq.is_busy():
                while not socket_ready(libpq.socket, cancellation.INTERVAL, write=bool(unsent)):
                    cancellation.note_wait()
                    if time.monotonic() >= deadline:
                        self._cancel()
                        raise ConnectionLost("the server did not answer in time")
                    if cancellation.is_requested() and not self.was_cancelled:
                        # Stay for the answer, which tells whether a commit got there first.
                        deadline = min(deadline, time.monotonic() + _CANCELLING)
                        self._cancel()
                libpq.consume_input()
            result = libpq.get_result()
            if result is None:
                if libpq.status != pq.ConnStatus.OK:
                    raise ConnectionLost("the connection was closed")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                return results
            elif result.status == pq.ExecStatus.FATAL_ERROR:
                raise _failure(result)
            else:
                results.append(result)

    def _cancel(self) -> None:
        """Stop the running statement. Only closing would leave it queued for its lock, holding others."""
        if not self.was_cancelled:
            self.was_cancelled = True
            with suppress(psycopg.Error):
                self._psycopg.cancel_safe(timeout=_CANCELLING)

    def wait_for_notification(self, seconds: float) -> bool:
        """Wait up to `seconds`, and return whether a notification has arrived."""
        try:
            socket_ready(self._libpq.socket, seconds, write=False)
            self._libpq.consume_input()
        except (psycopg.Error, OSError) as error:
            raise ConnectionLost(str(error)) from None
        return bool(list(iter(self._libpq.notifies, None)))

    def close(self) -> None:
        self._psycopg.close()


def _failure(result: pq.abc.PGresult) -> Exception:
    code = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode()
    text = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    message = " ".join(text.decode("utf-8", "replace").split())
    # Only severity ERROR proves that the transaction failed. A FATAL error can come after the commit.
    plain = result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) == b"ERROR"
    return (
        StatementRejected(message, code) if plain and not code.startswith("08") else ConnectionLost(message)
    )
