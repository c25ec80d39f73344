"""Fences, which stop a process from writing after it has lost a lock.

A lock from `Database.try_lock` can expire while its owner still runs. So each new owner records itself
with `take_over`, and checks `is_owner` in every transaction that writes. Both functions lock the name
until the transaction ends.
"""

from __future__ import annotations

from sayso._store.database import Transaction


def take_over(tx: Transaction, name: str, owner: str) -> None:
    tx.lock(name)
    sql = "INSERT INTO fences VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET holder = excluded.holder"
    tx.run(sql, name, owner)


def is_owner(tx: Transaction, name: str, owner: str) -> bool:
    tx.lock(name)
    return tx.row("SELECT holder FROM fences WHERE name = ?", name) == (owner,)
