"""Large results, called contents.

Each is stored once, under its digest. It is kept outside the record, so that it can be erased without
breaking the record's hashes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sayso._model.digest import digest
from sayso._model.errors import InputError, StoreError
from sayso._model.value import Report
from sayso._model.values import decode
from sayso._store import record, steps
from sayso._store.database import Transaction
from sayso._text.jsontext import parse

SHORTEST_PREFIX = 12


@dataclass(frozen=True, kw_only=True)
class Content(Report):
    """A large result, masked as the record is. `size` is in bytes; `value` is None once it is `erased`."""

    digest: str
    size: int
    erased: bool
    value: Any


def _lock(tx: Transaction, *digests: str) -> None:
    tx.lock(*(f"content {each}" for each in digests))


def keep(tx: Transaction, call: str, tenant: str | None, address: str, size: int, body: str | None) -> None:
    """Store a content that a call returned. With no `body`, note only that the call read from it."""
    _lock(tx, address)
    if body is not None:
        tx.send("INSERT INTO contents (digest, body) VALUES (?, ?) ON CONFLICT DO NOTHING", address, body)
    gone = body is None and tx.row("SELECT 1 FROM contents WHERE digest = ?", address) is None
    tx.send(
        "INSERT INTO content_uses (digest, call_id, tenant, size, erased) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        address,
        call,
        tenant or "",
        size,
        int(gone),
    )


def find(tx: Transaction, start: str) -> str:
    """Return the full digest of the one content whose digest begins with `start`."""
    start = start.strip().lower() if isinstance(start, str) else ""
    if not SHORTEST_PREFIX <= len(start) <= 64 or start.strip("0123456789abcdef"):
        raise InputError(f"a content is named by its digest, or the first {SHORTEST_PREFIX} or more digits")
    sql = "SELECT DISTINCT digest FROM content_uses WHERE digest >= ? AND digest <= ? LIMIT 2"
    found = tx.rows(sql, start.ljust(64, "0"), start.ljust(64, "f"))
    if len(found) != 1:
        cause = "more than one content; give more digits" if found else "no content; it may have been pruned"
        raise InputError(f"{start} names {cause}")
    return str(found[0][0])


def read(tx: Transaction, start: str) -> Content:
    content = _read(tx, find(tx, start), "")
    assert content is not None
    return content


def read_as(tx: Transaction, address: str, tenant: str | None) -> Content | None:
    """Return a content, or None if no call of this tenant has returned it."""
    return _read(tx, address, " AND tenant = ?", tenant or "")


def _read(tx: Transaction, address: str, where: str, *values: str) -> Content | None:
    sql = f"SELECT min(size), min(erased) FROM content_uses WHERE digest = ?{where}"
    size, erased = tx.rows(sql, address, *values)[0]
    if size is None:
        return None
    row = None if erased else tx.row("SELECT body FROM contents WHERE digest = ?", address)
    if not erased and (row is None or digest(row[0].encode()) != address):
        raise StoreError(f"the content {address} was changed or removed; restore the store from a backup")
    return Content(digest=address, size=size, erased=bool(erased), value=row and decode(parse(row[0])))


def erase(tx: Transaction, start: str, reason: str, by: str) -> int:
    """Remove a content and the replay copies of the calls that used it. Return how many calls did."""
    address = find(tx, start)
    _lock(tx, address)
    sql = "SELECT call_id FROM content_uses WHERE digest = ? AND erased = 0"
    calls = sorted(call for (call,) in tx.rows(sql, address))
    for call in calls:
        steps.erase(tx, call)
    tx.run("DELETE FROM contents WHERE digest = ?", address)
    tx.run("UPDATE content_uses SET erased = 1 WHERE digest = ?", address)
    if calls:
        record.append(tx, "erase", {"digest": address, "calls": calls, "reason": reason, "by": by})
    return len(calls)


def erase_uses(tx: Transaction, call: str) -> None:
    """Give up a call's contents. `drop_unused` removes those that no other call has."""
    tx.send("UPDATE content_uses SET erased = 1 WHERE call_id = ?", call)


def forget_call(tx: Transaction, call: str) -> None:
    tx.send("DELETE FROM content_uses WHERE call_id = ?", call)


def drop_unused(tx: Transaction, most: int) -> int:
    """Remove up to `most` contents that no call refers to. Return how many were found."""
    unused = "NOT EXISTS (SELECT 1 FROM content_uses u WHERE u.digest = contents.digest AND u.erased = 0)"
    found = [row[0] for row in tx.page(f"SELECT digest, body FROM contents WHERE {unused} LIMIT ?", most)]
    if found:
        _lock(tx, *found)
    for address in found:
        tx.send(f"DELETE FROM contents WHERE digest = ? AND {unused}", address)
    return len(found)
