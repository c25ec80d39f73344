"""Fences. A hold can lapse while its process lives, so each of a holder's writes first checks that
nobody has taken over since. Both functions keep the name locked until the transaction ends."""

from __future__ import annotations

from sayso._store.database import Transaction


def take_over(tx: Transaction, name: str, holder: str) -> None:
    tx.lock(name)
    sql = "INSERT INTO fences VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET holder = excluded.holder"
    tx.run(sql, name, holder)


def is_holder(tx: Transaction, name: str, holder: str) -> bool:
    tx.lock(name)
    return tx.row("SELECT holder FROM fences WHERE name = ?", name) == (holder,)
