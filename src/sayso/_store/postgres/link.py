"""One connection, which sends many statements in one round trip and never waits past a deadline.

This drives psycopg's libpq layer. Its cursors can't give up on a server that has gone silent, and cost
more than the server takes for sayso's small statements.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import pq

from sayso._model.errors import InputError
from sayso._model.system import socket_ready

Statement = tuple[str, Sequence[Any]]

_MOST_PREPARED = 500
#: By type number: boolean, three sizes of integer, float, and numeric (which sums of integers are).
_READERS: dict[int, Callable[[bytes], Any]] = {
    16: lambda data: data == b"t",
    20: int,
    21: int,
    23: int,
    701: float,
    1700: lambda data: float(data) if b"." in data else int(data),
}


class Lost(Exception):
    """The connection is gone, or silent. What was sent last may or may not have been done."""


class Rejected(Exception):
    """The server refused a statement, so its transaction will not commit."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${n}{piece}" for n, piece in enumerate(rest, 1))).encode()


def _sent(value: Any) -> bytes | None:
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


class Link:
    """`direct` is false behind a pooler, where nothing outlasts a transaction."""

    def __init__(self, address: str, seconds: float) -> None:
        try:
            self._connection = psycopg.connect(
                address,
                autocommit=True,
                connect_timeout=max(2, int(seconds)),
                client_encoding="utf8",
                fallback_application_name="sayso",
            )
        except psycopg.Error as error:
            raise Lost(" ".join(str(error).split())) from None
        self._wire = self._connection.pgconn
        self._prepared: dict[str, bytes] = {}
        self.direct = False
        #: The receipt of this connection's last commit.
        self.receipt = ""
        self._wire.enter_pipeline_mode()
        try:
            (result,) = self.exchange([("SELECT pg_backend_pid()", ())], seconds)
        except BaseException:
            self.close()
            raise
        # A pooler makes up the process id that it greets a client with.
        self.direct = rows_of(result) == [(self._wire.backend_pid,)]

    def exchange(self, statements: Sequence[Statement], seconds: float) -> list[pq.abc.PGresult]:
        """A result for each statement. After any error, the link must be closed."""
        try:
            wanted = [keep for statement in statements for keep in self._send(*statement)]
            self._wire.pipeline_sync()
            results = self._receive(time.monotonic() + seconds)
        except (psycopg.Error, OSError) as error:
            raise Lost(" ".join(str(error).split())) from None
        return [result for result, keep in zip(results, wanted, strict=True) if keep]

    def _send(self, sql: str, values: Sequence[Any]) -> tuple[bool, ...]:
        """Says, for each result that this will bring, whether it is the statement's own."""
        sent, name = [_sent(value) for value in values], self._prepared.get(sql)
        if name is not None:
            self._wire.send_query_prepared(name, sent)
            return (True,)
        if not self.direct or len(self._prepared) >= _MOST_PREPARED:
            self._wire.send_query_params(_numbered(sql), sent)
            return (True,)
        name = self._prepared[sql] = b"s%d" % len(self._prepared)
        self._wire.send_prepare(name, _numbered(sql))
        self._wire.send_query_prepared(name, sent)
        return (False, True)

    def _receive(self, deadline: float) -> list[pq.abc.PGresult]:
        wire, results = self._wire, list[pq.abc.PGresult]()
        while True:
            while (unsent := wire.flush()) or wire.is_busy():
                if not socket_ready(wire.socket, max(deadline - time.monotonic(), 0), write=bool(unsent)):
                    raise Lost("the server did not answer in time")
                wire.consume_input()
            result = wire.get_result()
            if result is None:
                if wire.status != pq.ConnStatus.OK:
                    raise Lost("the connection was closed")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                return results
            elif result.status == pq.ExecStatus.FATAL_ERROR:
                raise _failure(result)
            else:
                results.append(result)

    def heard(self, seconds: float) -> bool:
        """Wait for a notification."""
        try:
            socket_ready(self._wire.socket, seconds, write=False)
            self._wire.consume_input()
        except (psycopg.Error, OSError) as error:
            raise Lost(str(error)) from None
        return bool(list(iter(self._wire.notifies, None)))

    def close(self) -> None:
        self._connection.close()


def _failure(result: pq.abc.PGresult) -> Exception:
    code = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode()
    text = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    message = " ".join(text.decode("utf-8", "replace").split())
    # Only a plain ERROR says that the transaction failed; a FATAL one can follow its commit.
    plain = result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) == b"ERROR"
    return Rejected(message, code) if plain and not code.startswith("08") else Lost(message)
