"""`Database.try_lock` for a store that many machines share.

A lease is a row with an expiry time, which a thread renews while the owner lives. It needs no state on
a connection, so it also works through a connection pooler.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from sayso._model.digest import new_id
from sayso._model.errors import StoreError
from sayso._store.database import CLOCK_SLACK, Database, Transaction

#: A lease expires this many seconds after it was last renewed.
TERM = 10.0


def _extend(tx: Transaction, name: str, owner: str) -> bool:
    """Take or renew a lease. Return False if another owner's lease has not expired."""
    sql = (
        "INSERT INTO leases (name, holder, ends) VALUES (?, ?, ?) ON CONFLICT (name)"
        " DO UPDATE SET holder = excluded.holder, ends = excluded.ends"
        " WHERE leases.holder = excluded.holder OR leases.ends <= ? OR leases.ends > ?"
    )
    # A lease that ends too far ahead was renewed on a wrong clock, and a living owner would have mended it.
    return tx.run(sql, name, owner, tx.now + TERM, tx.now, tx.now + TERM + CLOCK_SLACK) > 0


def take(database: Database, name: str) -> Callable[[], None] | None:
    """Take a lock and return the function that releases it, or return None if it is taken."""
    owner, process = new_id(), os.getpid()
    if not database.write(_extend, name, owner):
        return None
    released, mutex = threading.Event(), threading.Lock()

    def renew() -> None:
        while not released.wait(TERM / 4):
            with mutex, suppress(StoreError):
                if not released.is_set():
                    database.write(_extend, name, owner)

    def release() -> None:
        if os.getpid() == process and not released.is_set():
            released.set()
            # If the store can't be reached, the lease simply expires.
            with mutex, suppress(StoreError):
                database.write(
                    lambda tx: tx.run("DELETE FROM leases WHERE name = ? AND holder = ?", name, owner)
                )

    threading.Thread(target=renew, name="sayso-lease", daemon=True).start()
    return release
