"""Appending to the record, the log of everything that sayso decides and does.

The record's entries form chains. A chain is a sequence of entries, numbered from 1, in which each
entry's hash covers the previous entry's hash, its own columns and its body's digest. Changing or
removing an entry therefore breaks every hash after it. The last entry of a chain is its head.

SQLite has one writer at a time, and so one chain. On PostgreSQL each writer appends to a chain that no
other is using, so that writers don't wait for each other. `seq` orders entries across chains.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sayso._model.call import NO_SCOPE, Scope
from sayso._model.digest import digest
from sayso._store import pieces
from sayso._store.database import PAGE_BYTES, Row, Transaction, size_of
from sayso._text.jsontext import dump, parse

#: The hashed columns, in the order in which they are hashed.
COLUMNS = "chain, n, kind, at, call_id, tool, run, session, agent, user_name, tenant, effect, digest"
_INSERT = f"INSERT INTO entries ({COLUMNS}, hash, body) VALUES ({', '.join('?' * 15)})"
_CLOSE = "DELETE FROM open_calls WHERE id = ?"


def link(previous: str, columns: Row) -> str:
    """Return an entry's hash, given the previous entry's hash and the values of COLUMNS."""
    return digest((previous + dump(columns)).encode())


def append(
    tx: Transaction,
    kind: str,
    body: Mapping[str, Any],
    *,
    call: str | None = None,
    tool: str | None = None,
    scope: Scope = NO_SCOPE,
    effect: str | None = None,
) -> None:
    """Add an entry. `body` is JSON data in which the caller has already masked any secrets."""
    text = pieces.store(tx, body, scope)
    chain, n, previous = tx.head()
    where = (scope.run, scope.session, scope.agent, scope.user, scope.tenant)
    columns = (chain, n + 1, kind, float(tx.now), call, tool, *where, effect, digest(text.encode()))
    head = link(previous, columns)
    tx.send(_INSERT, *columns, head, text)
    tx.move_head(chain, n + 1, head)


def whole(tx: Transaction, rows: Iterable[Row], at: int) -> Iterator[Row]:
    """Yield rows of entries, with the body in column `at` made whole. Readers of arguments must use this.

    Large arguments are stored apart (see `pieces.py`), so a page of short entries can stand for gigabytes.
    Like `Transaction.page`, this ends with the row that brings the text to PAGE_BYTES.
    """
    size = 0
    for stored in rows:
        row = (*stored[:at], pieces.joined(tx, stored[at]), *stored[at + 1 :])
        yield row
        if (size := size + size_of(row)) >= PAGE_BYTES:
            return


def first_use_of_policy(tx: Transaction, policy_digest: str) -> bool:
    """Return True once for each policy. The transaction that gets True must record its text."""
    if tx.row("SELECT 1 FROM policies WHERE digest = ?", policy_digest):
        return False
    return tx.run("INSERT INTO policies (digest) VALUES (?) ON CONFLICT DO NOTHING", policy_digest) > 0


def open_call(tx: Transaction, call: str, lookup_key: str | None, carried: Mapping[str, Any]) -> None:
    """Note that a call has started, with the `carried` state that is needed to finish it.

    Another process, such as a host's after-tool hook, can find the call by `lookup_key`.
    """
    tx.send(
        "INSERT INTO open_calls (id, at, sighting, carried) VALUES (?, ?, ?, ?)",
        call,
        tx.now,
        lookup_key,
        dump(carried),
    )


def close_call(tx: Transaction, call: str) -> bool:
    """Note that a call has ended. Return False if it had ended already."""
    return tx.run(_CLOSE, call) > 0


def expect_close(tx: Transaction, call: str) -> None:
    tx.expect(_CLOSE, call)


def find_open_call(tx: Transaction, lookup_key: str) -> tuple[str, float, dict[str, Any]] | None:
    """Return the id, start time and carried state of the latest open call with this key."""
    row = tx.row(
        "SELECT id, at, carried FROM open_calls WHERE sighting = ? ORDER BY at DESC LIMIT 1", lookup_key
    )
    return None if row is None else (row[0], row[1], parse(row[2]))
