"""The SQLite dialect.

The store uses a write-ahead log (WAL), which SQLite copies into the main file in what it calls a
checkpoint. Before SQLite 3.51.3, a checkpoint that races another process's write can corrupt the
database. So every write takes one file lock, and checkpoints happen only under that lock.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from sayso._model import system
from sayso._model.errors import StoreError
from sayso._store import file_locks, schema
from sayso._store.database import TIMEOUT, Database, Row, T, Transaction, WouldWait
from sayso._store.reentry import without_reentry

#: A process that exits empties the WAL if it has this many bytes, because the next to open it reads it all.
_LONGEST_IDLE_LOG = 1024 * 1024

_LOCKED = "is locked by another process; end what holds it, and try again"
_CORRUPT = "is corrupt, or is not a sayso store; restore it from a backup, or move it aside"
_CAUSES = {
    "BUSY": _LOCKED,
    "LOCKED": _LOCKED,
    "FULL": "can't grow because the disk is full; free some space",
    "IOERR": "can't be read or written; check that the disk is sound and not full",
    "CORRUPT": _CORRUPT,
    "NOTADB": _CORRUPT,
    "READONLY": "is read-only; check its owner and mode",
    "CANTOPEN": "can't be opened; check its path, owner and mode",
}


class SQLiteTransaction(Transaction):
    __slots__ = ("_execute",)

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._execute = connection.execute
        self.now = now

    def run(self, sql: str, *values: Any) -> int:
        return self._execute(sql, values).rowcount

    def send(self, sql: str, *values: Any) -> None:
        self._execute(sql, values)

    def rows(self, sql: str, *values: Any) -> list[Row]:
        return self._execute(sql, values).fetchall()

    def each(self, sql: str) -> Iterator[Row]:
        """Yield rows one at a time, for results that may not fit in memory."""
        return self._execute(sql)

    def lock(self, *keys: str) -> None:
        """Do nothing, because SQLite has only one writer at a time."""

    def head(self) -> Row:
        return self.row("SELECT name, n, hash FROM chains WHERE name = 'main'") or ("main", 0, "")


class SQLite(Database):
    local = True
    #: The thread that is inside `at_once`, and whether the connection waits for SQLite's own locks.
    _at_once_thread: int | None = None
    _waits = True

    def __init__(self, path: str) -> None:
        self.location = path
        # SQLite follows links, so two names for one store must share its lock and side files.
        self._path = path = os.path.realpath(path)
        self.folder = path + "-files"
        self.files = (self.location, path, path + "-wal", path + "-shm", path + "-journal", self.folder)
        self._connection: sqlite3.Connection | None = None
        self._lock_file = -1
        self._mutex = threading.Lock()
        _instances.add(weakref.ref(self, _instances.discard))

    def write(self, work: Callable[..., T], *args: Any, durable: bool = False) -> T:
        return without_reentry(self._use, self._write, work, args, durable)  # type: ignore[no-any-return]

    def read(self, work: Callable[..., T], *args: Any) -> T:
        return without_reentry(self._use, self._transact, "BEGIN", work, args)  # type: ignore[no-any-return]

    def at_once(self, work: Callable[[], T]) -> T:
        self._at_once_thread = threading.get_ident()
        try:
            return work()
        finally:
            self._at_once_thread = None

    def exists(self) -> bool:
        return self._connection is not None or os.access(self._path, os.F_OK)

    def try_lock(self, name: str) -> Callable[[], None] | None:
        self.read(lambda tx: None)  # Opening the store makes its folder.
        return file_locks.take(self.folder, name)

    def close(self) -> None:
        with self._mutex:
            self._disconnect()

    def __del__(self) -> None:
        self._disconnect()

    def leave(self) -> None:
        if self._connection is None or os.path.getsize(self._path + "-wal") < _LONGEST_IDLE_LOG:
            return
        if system.try_lock(self._lock_file):
            self._connection.execute("PRAGMA busy_timeout = 0")
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            system.unlock(self._lock_file)

    def scrub(self) -> None:
        without_reentry(self._use, self._empty_log)

    def _empty_log(self, connection: sqlite3.Connection) -> None:
        self._take_file_lock()
        try:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            system.unlock(self._lock_file)

    def _use(self, action: Callable[..., Any], *args: Any) -> Any:
        """Run `action` with sole use of the connection, and turn SQLite's errors into StoreError."""
        waits = self._at_once_thread != threading.get_ident()
        if not self._mutex.acquire(timeout=TIMEOUT if waits else 0):
            raise StoreError(f"the store {self.location} {_LOCKED}") if waits else WouldWait
        try:
            if self._connection is None and not waits:
                raise WouldWait
            connection = self._connection or self._connect()
            if waits != self._waits:
                connection.execute(f"PRAGMA busy_timeout = {int(TIMEOUT * 1000) if waits else 0}")
                self._waits = waits
            return action(connection, *args)
        except sqlite3.Error as error:
            code = (getattr(error, "sqlite_errorname", None) or "_").split("_")[1]
            if code == "BUSY" and not waits:
                raise WouldWait from None
            self._disconnect()
            cause = _CAUSES.get(code, "can't be used; run `sayso doctor`")
            raise StoreError(f"the store {self.location} {cause} ({error})") from error
        finally:
            self._mutex.release()

    def _write(self, connection: sqlite3.Connection, work: Callable[..., T], args: Row, durable: bool) -> T:
        self._take_file_lock()
        try:
            if durable:
                connection.execute("PRAGMA synchronous = FULL")
            result = self._transact(connection, "BEGIN IMMEDIATE", work, args)
            if not self._waits:
                self._at_once_thread = None
            return result
        finally:
            system.unlock(self._lock_file)
            if durable:
                connection.execute("PRAGMA synchronous = NORMAL")

    def _transact(self, connection: sqlite3.Connection, begin: str, work: Callable[..., T], args: Row) -> T:
        try:
            connection.execute(begin)
            result = work(SQLiteTransaction(connection, (self.clock or time.time)()), *args)
            connection.execute("COMMIT")
        except BaseException:
            connection.rollback()
            raise
        return result

    def _take_file_lock(self) -> None:
        # Poll, because a blocking lock has no time-out: a suspended process would hang every call.
        if system.try_lock(self._lock_file):
            return
        if not self._waits:
            raise WouldWait
        deadline, delay = time.monotonic() + TIMEOUT, 0.0001
        while not system.try_lock(self._lock_file):
            if time.monotonic() > deadline:
                raise StoreError(f"the store {self.location} {_LOCKED}")
            time.sleep(delay)
            delay = min(delay * 1.5, 0.003)

    def _connect(self) -> sqlite3.Connection:
        try:
            self._open_files()
            connection = self._connection = sqlite3.connect(
                self._path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False
            )
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = ON")
            # Checkpoint rarely. Each one waits for the disk, and copies a page once however often it changed.
            connection.execute("PRAGMA wal_autocheckpoint = 10000")
            if self._transact(connection, "BEGIN", self._format, ()) < schema.FORMAT:
                self._upgrade(connection)
        except BaseException:
            self._disconnect()
            raise
        return connection

    def _open_files(self) -> None:
        try:
            if not os.path.isdir(self.folder):
                system.make_private_folder(os.path.dirname(self._path))
            # Closing any descriptor of a file drops this process's SQLite locks on it, so an
            # existing store is never opened here. SQLite gives its side files the store's mode.
            if not os.path.exists(self._path):
                with _creating:
                    if not os.path.exists(self._path):
                        os.close(system.open_private(self._path))
            if not os.path.isdir(self.folder):
                system.make_private_folder(self.folder)
            self._lock_file = system.open_private(os.path.join(self.folder, "lock"))
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}"
            raise StoreError(f"the store {self.location} {_CAUSES['CANTOPEN']} ({cause})") from error

    def _format(self, tx: Transaction) -> int:
        tables = {name for (name,) in tx.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if tables and not {"meta", "chains"} <= tables:
            raise StoreError(f"{self.location} is another program's database; give sayso a file of its own")
        return schema.stored_format(tx, self.location) if tables else 0

    def _upgrade(self, connection: sqlite3.Connection) -> None:
        self._take_file_lock()
        try:
            # Use small pages, because a commit logs every page that it touches and sayso's rows are small.
            connection.execute("PRAGMA page_size = 2048")
            connection.execute("PRAGMA journal_mode = WAL")
            self._transact(connection, "BEGIN IMMEDIATE", self._migrate, ())
        finally:
            system.unlock(self._lock_file)

    def _migrate(self, tx: Transaction) -> None:
        schema.migrate(tx, self._format(tx), _in_dialect)

    def _disconnect(self) -> None:
        connection, self._connection, self._waits = self._connection, None, True
        if connection is not None:
            connection.close()
        if self._lock_file >= 0:
            os.close(self._lock_file)
            self._lock_file = -1


def _in_dialect(script: str) -> str:
    return script.replace("{serial}", "INTEGER PRIMARY KEY").replace("{keyed}", "WITHOUT ROWID")


_creating = threading.Lock()
_instances: set[weakref.ReferenceType[SQLite]] = set()
_forking: list[SQLite] = []


def _before_fork() -> None:
    """Close every store before a fork, because a child must not share a connection or a file lock."""
    _fork_mutex.acquire()
    _forking.extend(filter(None, [reference() for reference in list(_instances)]))
    for database in _forking:
        database._mutex.acquire()
        database._disconnect()


def _after_fork() -> None:
    while _forking:
        _forking.pop()._mutex.release()
    _fork_mutex.release()


_fork_mutex = threading.Lock()
system.around_fork(_before_fork, _after_fork, _after_fork)
