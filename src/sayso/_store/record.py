"""Appending to the record.

An entry's hash covers the one before it in its chain, its own columns, and its body's digest.
"""

from __future__ import annotations

from sayso._model.call import NO_SCOPE
from sayso._model.digest import digest
from sayso._text.jsontext import dump, parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from sayso._model.call import Scope
    from sayso._store.database import Row, Transaction

#: The hashed columns, in the order in which they are hashed.
COLUMNS = "chain, n, kind, at, call_id, tool, run, session, agent, user_name, tenant, effect, digest"
_INSERT = f"INSERT INTO entries ({COLUMNS}, hash, body) VALUES ({', '.join('?' * 15)})"


def link(previous: str, columns: Row) -> str:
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
    """Add an entry. `body` is JSON data in which the caller has masked others' text."""
    text = dump(body)
    chain, n, previous = tx.head()
    where = (scope.run, scope.session, scope.agent, scope.user, scope.tenant)
    columns = (chain, n + 1, kind, float(tx.now), call, tool, *where, effect, digest(text.encode()))
    head = link(previous, columns)
    tx.send(_INSERT, *columns, head, text)
    if n:
        tx.send("UPDATE chains SET n = ?, hash = ? WHERE name = ?", n + 1, head, chain)
    else:
        tx.send("INSERT INTO chains (name, n, hash) VALUES (?, 1, ?)", chain, head)


def first_use_of_policy(tx: Transaction, policy_digest: str) -> bool:
    """True once for each policy, to the transaction that must record its text."""
    if tx.row("SELECT 1 FROM policies WHERE digest = ?", policy_digest):
        return False
    return tx.run("INSERT INTO policies (digest) VALUES (?) ON CONFLICT DO NOTHING", policy_digest) > 0


def open_call(tx: Transaction, call: str, sighting: str | None, carried: Mapping[str, Any]) -> None:
    tx.send(
        "INSERT INTO open_calls (id, at, sighting, carried) VALUES (?, ?, ?, ?)",
        call,
        tx.now,
        sighting,
        dump(carried),
    )


def close_call(tx: Transaction, call: str) -> bool:
    """False if the call has ended already."""
    return tx.run("DELETE FROM open_calls WHERE id = ?", call) > 0


def find_open_call(tx: Transaction, sighting: str) -> tuple[str, float, dict[str, Any]] | None:
    """The id, start and carried state of the latest open call that was sighted so."""
    row = tx.row(
        "SELECT id, at, carried FROM open_calls WHERE sighting = ? ORDER BY at DESC LIMIT 1", sighting
    )
    return None if row is None else (row[0], row[1], parse(row[2]))
