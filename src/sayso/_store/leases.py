"""Holds as leases, for a store that many machines share. Nothing outlasts a transaction but a row."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from sayso._model.digest import new_id
from sayso._model.errors import StoreError
from sayso._store.database import Database, Transaction

#: A dead holder's lease ends after at most this many seconds.
TERM = 10.0


def _extend(tx: Transaction, name: str, holder: str) -> bool:
    sql = (
        "INSERT INTO leases (name, holder, ends) VALUES (?, ?, ?) ON CONFLICT (name)"
        " DO UPDATE SET holder = excluded.holder, ends = excluded.ends"
        " WHERE leases.holder = excluded.holder OR leases.ends <= ?"
    )
    return tx.run(sql, name, holder, tx.now + TERM, tx.now) > 0


def take(database: Database, name: str) -> Callable[[], None] | None:
    """The function that lets the hold go, or None if another has it."""
    holder, process = new_id(), os.getpid()
    if not database.write(_extend, name, holder):
        return None
    released, turn = threading.Event(), threading.Lock()

    def renew() -> None:
        while not released.wait(TERM / 4):
            with turn, suppress(StoreError):
                if not released.is_set():
                    database.write(_extend, name, holder)

    def release() -> None:
        if os.getpid() == process and not released.is_set():
            released.set()
            # If the store is out of reach, the lease runs out.
            with turn, suppress(StoreError):
                database.write(
                    lambda tx: tx.run("DELETE FROM leases WHERE name = ? AND holder = ?", name, holder)
                )

    threading.Thread(target=renew, name="sayso-lease", daemon=True).start()
    return release
