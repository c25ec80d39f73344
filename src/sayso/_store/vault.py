"""The vault, which stores secrets. Callers encrypt and decrypt the values with `sealing`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sayso._model.errors import InputError
from sayso._model.times import moment
from sayso._model.value import Report
from sayso._store import record
from sayso._store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class StoredSecret(Report):
    """A secret in the vault, and when it was last set."""

    name: str
    time: datetime


def put(tx: Transaction, name: str, sealed: str, by: str) -> None:
    tx.run(
        "INSERT INTO vault (name, at, sealed) VALUES (?, ?, ?)"
        " ON CONFLICT (name) DO UPDATE SET at = excluded.at, sealed = excluded.sealed",
        name,
        tx.now,
        sealed,
    )
    record.append(tx, "secret", {"action": "set", "name": name, "by": by})


def remove(tx: Transaction, name: str, by: str) -> None:
    if not tx.run("DELETE FROM vault WHERE name = ?", name):
        raise InputError(f"the vault has no secret {name}; `sayso secret list` shows those that it has")
    record.append(tx, "secret", {"action": "remove", "name": name, "by": by})


def listing(tx: Transaction) -> list[StoredSecret]:
    return [
        StoredSecret(name=name, time=moment(at)) for name, at in sorted(tx.rows("SELECT name, at FROM vault"))
    ]


def get(tx: Transaction, name: str) -> str | None:
    row = tx.row("SELECT sealed FROM vault WHERE name = ?", name)
    return None if row is None else str(row[0])


def put_fields(tx: Transaction, call: str, fields: Mapping[str, str]) -> None:
    """Store the secret fields of a call's result. A step that runs again replaces its earlier ones."""
    for name, sealed in fields.items():
        tx.send(
            "INSERT INTO vault_fields (name, call_id, sealed) VALUES (?, ?, ?)"
            " ON CONFLICT (name) DO UPDATE SET call_id = excluded.call_id, sealed = excluded.sealed",
            name,
            call,
            sealed,
        )


def get_field(tx: Transaction, name: str) -> str | None:
    row = tx.row("SELECT sealed FROM vault_fields WHERE name = ?", name)
    return None if row is None else str(row[0])


def forget_call(tx: Transaction, call: str) -> None:
    tx.send("DELETE FROM vault_fields WHERE call_id = ?", call)


def logins(tx: Transaction, owner: str) -> dict[str, str]:
    """Return the sealed tokens of an owner's logins, by their addresses."""
    rows = tx.rows("SELECT address, sealed FROM vault_logins WHERE owner = ?", owner)
    return {str(address): str(sealed) for address, sealed in rows}


def swap_login(tx: Transaction, owner: str, address: str, old: str | None, new: str | None) -> bool:
    """Replace a login's sealed tokens if they are still `old`, and say whether they were. None is no row."""
    if old is None:
        insert = "INSERT INTO vault_logins (owner, address, sealed) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        return bool(tx.run(insert, owner, address, new))
    unchanged = "WHERE owner = ? AND address = ? AND sealed = ?"
    if new is None:
        return bool(tx.run(f"DELETE FROM vault_logins {unchanged}", owner, address, old))
    return bool(tx.run(f"UPDATE vault_logins SET sealed = ? {unchanged}", new, owner, address, old))
