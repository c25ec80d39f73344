"""The store's format number, and the migrations that upgrade an older store.

`migrations/N/` contains the SQL that turns format N-1 into N. Once released, its statements never
change. In them, `{serial}` stands for an auto-incrementing primary key, and `{keyed}` asks for a table
to be stored in primary key order. Each new table needs a row in `tables.py`.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from sayso._model.errors import StoreError
from sayso._store.database import Transaction

FORMAT = 2
MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")


def stored_format(tx: Transaction, location: str) -> int:
    """Return the format of a store that has a `meta` table. Raise StoreError if it is too new."""
    row = tx.row("SELECT value FROM meta WHERE name = 'format'")
    if row is None or not row[0].isdigit():
        raise StoreError(f"the store {location} has no format version; restore it from a backup")
    if int(row[0]) > FORMAT:
        raise StoreError(
            f"the store {location} has format {row[0]}, newer than this sayso's {FORMAT}; upgrade sayso"
        )
    return int(row[0])


def migrate(tx: Transaction, found: int, in_dialect: Callable[[str], str]) -> None:
    """Upgrade a store from format `found`, which is 0 for an empty store."""
    if found == 0:
        tx.run("CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        tx.run("INSERT INTO meta VALUES ('format', '0'), ('key', ?)", os.urandom(32).hex())
    for version in range(found + 1, FORMAT + 1):
        folder = os.path.join(MIGRATIONS, str(version))
        for name in sorted(name for name in os.listdir(folder) if name.endswith(".sql")):
            with open(os.path.join(folder, name), encoding="utf-8") as file:
                script = "\n".join(line.partition("--")[0].rstrip() for line in file)
            for statement in filter(str.strip, in_dialect(script).split(";")):
                tx.run(statement)
    tx.run("UPDATE meta SET value = ? WHERE name = 'format'", str(FORMAT))
