"""Copying a SQLite store to one file, and putting such a copy back. Both are safe while agents run."""

from __future__ import annotations

import glob
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from sayso._model import system
from sayso._model.digest import short_id
from sayso._model.errors import InputError, SaysoError, StoreError
from sayso._model.times import moment
from sayso._store import halts, record, tokens
from sayso._store.database import TIMEOUT, Database, Transaction, WouldWait
from sayso._store.sealing import SealError, check_key
from sayso._store.sqlite import SQLite
from sayso._store.sqlite_files import StoreFiles, locked
from sayso._store.verify import Verification, verify

_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_VAULT_TABLES = ("vault", "vault_fields", "vault_logins")


@dataclass(frozen=True)
class Restoration:
    """What a restore did.

    entries      How many entries the backup's record has. `until` is the time of the last.
    kept         Where the replaced store now is, or None if there was none.
    rolled_back  How many entries of each kind only the replaced store has, or None if it can't be read.
    key_fault    Why this machine's key can't open the backup's secrets, if so.
    """

    entries: int
    until: datetime | None
    kept: str | None
    rolled_back: dict[str, int] | None
    key_fault: str | None


def back_up(database: Database, path: str) -> Verification:
    """Write a new file with one snapshot of the store, and verify the record in it."""
    store = _local(database, "pg_dump")
    if not store.exists():
        raise InputError(f"there is no store at {store.location}, so there is nothing to back up")
    for taken in (path, path + "-wal"):
        if os.path.lexists(taken):
            raise InputError(f"{taken} exists already; name a new file for the backup")
    with _draft(os.path.dirname(path), f"the backup {path} can't be written") as draft:
        # A backup made before an upgrade is the way back, so neither file may change its format.
        with closing(SQLite(store.location, migrates=False)) as unchanged:
            unchanged.copy_to(draft)
        verification = _verify(draft)
        _put_in_place(draft, path)
    return verification


def restore(database: Database, path: str, by: str) -> Restoration:
    """Replace the store by a halted copy of a backup. Running processes follow it from their next call."""
    store = _local(database, "pg_restore")
    files = StoreFiles(store.location)
    if not os.path.isfile(path) or not os.path.getsize(path):
        raise InputError(f"there is no backup at {path}; `sayso backup FILE` makes one")
    if store.exists() and os.path.samefile(path, files.main):
        raise InputError(f"{path} is the store itself; name a backup of it")
    store.close()
    with _draft(files.folder, f"the store {store.location} can't be restored", files) as draft:
        verification = _copy_verified(path, draft)
        if not verification.ok:
            raise StoreError(
                f"the backup {path} is damaged ({verification.problem}), so nothing was restored"
            )
        # Calls wait from here on, so that none is recorded in the old store after it has been compared.
        with locked(files.open_lock, TIMEOUT), locked(files.write_lock, TIMEOUT):
            kept = _keep(files)
            with closing(SQLite(draft)) as new:
                until, key_fault = new.read(_last_time), new.read(_key_fault)
                rolled_back = {} if kept is None else _carry_over(kept, new, by)
                entry = {"backup": path, "kept": kept, "rolled_back": rolled_back, "by": by}
                new.write(_record_and_halt, entry, by)
            if os.path.exists(draft + "-wal"):
                raise StoreError(
                    f"the store {store.location} can't be restored; check that its disk has room"
                )
            files.drop_wal()
            _put_in_place(draft, files.main)
    if kept is not None:
        _make_whole(kept)
    return Restoration(verification.entries, until, kept, rolled_back, key_fault)


def _local(database: Database, program: str) -> SQLite:
    if not isinstance(database, SQLite):
        raise InputError(
            f"the store {database.location} is on PostgreSQL, so use {program} on its schema;"
            ' see "Backup and restore" in docs/fleet.md'
        )
    return database


@contextmanager
def _draft(folder: str, failure: str, files: StoreFiles | None = None) -> Iterator[str]:
    """Give an empty private file in `folder`, and remove whatever is left of it afterwards."""
    try:
        if files is not None:
            files.make_folders()
        with tempfile.TemporaryDirectory(prefix=".sayso-draft-", dir=folder) as scratch:
            os.close(system.open_private(draft := os.path.join(scratch, "store.db")))
            yield draft
    except OSError as error:
        raise StoreError(f"{failure} ({error.strerror}); check the folder, its mode and its disk") from error
    except WouldWait:
        raise StoreError(f"{failure}: another process has it locked; end that, and try again") from None


def _verify(path: str) -> Verification:
    """Verify a copy's record, and also the file's structure, on which the limits and approvals rest."""
    with closing(SQLite(path, read_only=True)) as copy:
        (fault,) = copy.read(lambda tx: tx.rows("PRAGMA integrity_check(1)")[0])
        return verify(copy) if fault == "ok" else Verification(ok=False, entries=0, problem=fault)


def _copy_verified(path: str, draft: str) -> Verification:
    try:
        with closing(SQLite(path, read_only=True)) as backup:
            backup.copy_to(draft)
        return _verify(draft)
    except StoreError as error:
        if not getattr(error.__cause__, "sqlite_errorname", "").startswith(_DAMAGED):
            raise
        return Verification(ok=False, entries=0, problem=str(error.__cause__))


def _put_in_place(draft: str, path: str) -> None:
    system.sync(draft)
    os.replace(draft, path)
    system.sync(os.path.dirname(path))


def _keep(files: StoreFiles) -> str | None:
    """Copy the store as it is, even if it is corrupt, into its folder, which is denied to agents."""
    if not os.path.exists(files.main):
        return None
    kept = os.path.join(files.folder, f"replaced-{time.strftime('%Y%m%d-%H%M%S')}-{short_id()[:4]}.db")
    # Copy the WAL first. A process that closes the store meanwhile merges it into the main file.
    for source, copy in ((files.wal, kept + "-wal"), (files.main, kept)):
        with suppress(FileNotFoundError):
            shutil.copy(source, copy)
            system.sync(copy)
    system.sync(files.folder)
    return kept


def replaced_stores(database: Database) -> list[str]:
    """Return the paths of the stores that restores have replaced and kept."""
    return sorted(glob.glob(os.path.join(glob.escape(database.folder), "replaced-*.db")))


@contextmanager
def opened_copy(path: str) -> Iterator[Database]:
    """Open a replaced store for writing, and leave it as the one file that it was."""
    copy = SQLite(path)
    try:
        yield copy
    finally:
        copy.close()
        shutil.rmtree(copy.folder, ignore_errors=True)


def _make_whole(path: str) -> None:
    """Merge a copy's WAL into it. A damaged copy is left as it is, for whoever tries to mend it."""
    with suppress(StoreError, sqlite3.Error):
        if os.path.exists(path + "-wal") and _verify(path).ok:
            with closing(StoreFiles(path).connect()) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _last_time(tx: Transaction) -> datetime | None:
    row = tx.row("SELECT at FROM entries ORDER BY seq DESC LIMIT 1")
    return None if row is None else moment(row[0])


def _key_fault(tx: Transaction) -> str | None:
    try:
        for table in _VAULT_TABLES:
            if row := tx.row(f"SELECT sealed FROM {table} LIMIT 1"):
                check_key(row[0])
    except SealError as error:
        return str(error)
    return None


def _carry_over(kept: str, new: SQLite, by: str) -> dict[str, int] | None:
    """Keep the old store's halts and revoked tokens in force, and count the entries that only it has."""
    try:
        with closing(SQLite(kept, read_only=True)) as old:
            halted, revoked = old.read(halts.halts), old.read(tokens.revoked)
            rolled_back = old.read(_count_missing, new)
    except (SaysoError, KeyError, TypeError):  # Its rows may be damaged too.
        return None

    def apply(tx: Transaction) -> None:
        in_force = {(halt.scope, halt.name) for halt in halts.halts(tx)}
        for halt in halted:
            if halt.scope != "all" and (halt.scope, halt.name) not in in_force:
                halts.halt(tx, halt.scope, halt.name or "", halt.reason, halt.by)
        for token in tokens.tokens(tx):
            if revoked.get(token.name, 0) > token.time.timestamp():
                tokens.revoke(tx, token.name, by)

    new.write(apply)
    return rolled_back


def _count_missing(old: Transaction, new: SQLite) -> dict[str, int]:
    """Count, by kind, the old store's entries after the last one that the new store has too."""
    shared = 0
    page = "SELECT seq, hash FROM entries WHERE seq < ? ORDER BY seq DESC LIMIT 1000"
    rows = new.read(lambda tx: tx.rows(page, 2**62))
    while rows and not shared:
        same = (row[0] for row in rows if old.row("SELECT 1 FROM entries WHERE seq = ? AND hash = ?", *row))
        shared = next(same, 0)
        rows = new.read(lambda tx, before: tx.rows(page, before), rows[-1][0])
    return dict(old.rows("SELECT kind, count(*) FROM entries WHERE seq > ? GROUP BY kind", shared))


def _record_and_halt(tx: Transaction, entry: dict[str, object], by: str) -> None:
    record.append(tx, "restore", entry)
    halts.halt(tx, "all", "", "the store was restored from a backup", by)
