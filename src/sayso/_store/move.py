"""Moving a whole SQLite store to PostgreSQL."""

from __future__ import annotations

from sayso._model.errors import InputError, StoreError
from sayso._store import halts
from sayso._store.database import Database, Transaction
from sayso._store.sqlite import SQLite, SQLiteTransaction
from sayso._store.verify import verify


def move(source: Database, target: Database, by: str) -> int:
    """Copy every table in one transaction, and return the number of entries in the record.

    The source is halted, so that no budget can be spent in both stores.
    """
    if not isinstance(source, SQLite) or isinstance(target, SQLite):
        raise InputError("a store moves from a SQLite file to a postgresql:// URL")
    if not source.exists():
        raise InputError(f"there is no store at {source.location}")
    _verified(source, "so nothing was moved")

    def copy_and_halt(old: SQLiteTransaction) -> None:
        target.write(_copy, old, durable=True)
        halts.halt(old, "all", "", f"this store has moved to {target.location}; use that", by)

    source.write(copy_and_halt, durable=True)
    target.forget()
    return _verified(target, "so drop its schema, resume the old store and move again")


def _verified(database: Database, consequence: str) -> int:
    result = verify(database)
    if not result.ok:
        raise StoreError(f"the record in {database.location} is damaged ({result.problem}), {consequence}")
    return result.entries


def _copy(new: Transaction, old: SQLiteTransaction) -> None:
    tables = [name for (name,) in old.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
    tables = [name for name in tables if not name.startswith("sqlite_")]
    new.run(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
    if any(new.row(f"SELECT 1 FROM {table} LIMIT 1") for table in tables if table != "meta"):
        raise InputError("the PostgreSQL store is in use already; move to a new database or schema")
    new.run("DELETE FROM meta")
    for table in tables:
        columns = old.rows(f"PRAGMA table_info({table})")
        listed = ", ".join(column[1] for column in columns)
        insert = f"INSERT INTO {table} ({listed}) VALUES ({', '.join('?' * len(columns))})"
        for row in old.each(f"SELECT {listed} FROM {table}"):
            new.send(insert, *row)
    counting = (
        "SELECT table_name, column_name FROM information_schema.columns"
        " WHERE table_schema = current_schema() AND is_identity = 'YES'"
    )
    for table, column in new.rows(counting):
        new.rows(f"SELECT setval(pg_get_serial_sequence(?, ?), max({column})) FROM {table}", table, column)
