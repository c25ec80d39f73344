"""Finding out whether a store could record a call now."""

from __future__ import annotations

import os
from contextlib import suppress

from sayso._store import meters, record
from sayso._store.database import Database, Transaction

_KEY = "probe"
#: Enough to need new room on the disk.
_BYTES = 32 * 1024


class _RollBack(Exception):
    pass


def try_write(database: Database) -> None:
    """Raise the StoreError that a call would meet. It leaves nothing in the store."""

    def append(tx: Transaction) -> None:
        record.append(tx, _KEY, {})
        tx.rows("SELECT 1")  # This sends the statements that a dialect has queued.
        raise _RollBack

    with suppress(_RollBack):
        database.write(append)
    # A full disk shows only in a commit.
    database.write(meters.note, _KEY, os.urandom(_BYTES).hex(), durable=True)
    database.write(lambda tx: tx.run("DELETE FROM counted WHERE id = ?", _KEY))
