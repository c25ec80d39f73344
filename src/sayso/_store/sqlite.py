"""The SQLite dialect.

The store uses a write-ahead log (WAL), which SQLite copies into the main file in what it calls a
checkpoint. Before SQLite 3.51.3, a checkpoint that races another process's write can corrupt the
database. So every write takes one file lock, and checkpoints happen only under that lock.

People copy, move and replace the main file, so two more rules hold. A connection closes after a second
without a write, which leaves an idle store whole in that one file. And each transaction first checks that
the store's path still leads to the files that are open (see `sqlite_files.py`).
"""

from __future__ import annotations

import atexit
import errno
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

from sayso._model import system
from sayso._model.errors import StoreError
from sayso._model.text import warn
from sayso._store import cancellation, file_locks, schema
from sayso._store.database import PAGE_BYTES, TIMEOUT, Database, Row, T, Transaction, WouldWait, size_of
from sayso._store.reentry import without_reentry
from sayso._store.sqlite_files import NO_STORE, Position, StoreFiles, locked, wait_for_lock

#: Seconds without a write after which the connection closes.
IDLE = 1.0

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

    def page(self, sql: str, *values: Any, large: tuple[str, ...] = ("body",)) -> list[Row]:
        rows, size = [], 0
        with closing(self._execute(sql, values)) as cursor:
            for row in cursor:
                rows.append(row)
                if (size := size + size_of(row)) >= PAGE_BYTES:
                    break
        return rows

    def each(self, sql: str) -> Iterator[Row]:
        """Yield rows one at a time, for results that may not fit in memory."""
        return self._execute(sql)

    def lock(self, *keys: str) -> None:
        """Do nothing, because SQLite has only one writer at a time."""

    def head(self) -> Row:
        return self.row("SELECT name, n, hash FROM chains WHERE name = 'main'") or ("main", 0, "")


class SQLite(Database):
    """With `read_only`, or where its files can't be written, it makes and changes no file.

    Without `migrates`, a store of an older format stays in it, and is only fit to be copied.
    """

    local = True
    #: The thread that is inside `at_once`.
    _at_once_thread: int | None = None

    def __init__(self, path: str, *, read_only: bool = False, migrates: bool = True) -> None:
        super().__init__()
        self._migrates = migrates
        self.location = self.url = path
        self._find_files()
        self._never_writes = self._read_only = read_only
        self._connection: sqlite3.Connection | None = None
        #: Descriptors of the write lock and of the note on the WAL's owner, while the connection is open.
        self._lock_file = self._note = -1
        #: How the files looked, and what they held, when this object last saw them.
        self._stamp, self._position = self._files.stamp(), NO_STORE
        self._has_written, self._idle_at = False, 0.0
        self._closer: tuple[threading.Thread, threading.Event] | None = None
        self._locked_until = 0.0
        self._mutex = threading.Lock()
        _instances.add(weakref.ref(self, _instances.discard))

    def _find_files(self) -> None:
        self._files = files = StoreFiles(self.location)
        self.folder = files.folder
        self.files = (
            self.location,
            files.main,
            files.wal,
            files.index,
            files.main + "-journal",
            files.folder,
        )

    def write(self, work: Callable[..., T], *args: Any, durable: bool = False) -> T:
        return without_reentry(self._use, self._write, work, args, durable)  # type: ignore[no-any-return]

    def read(self, work: Callable[..., T], *args: Any) -> T:
        return without_reentry(self._use, self._transact, "BEGIN", work, args)  # type: ignore[no-any-return]

    def query(self, work: Callable[..., T], *args: Any) -> T:
        return without_reentry(self._use, self._run, work, args)  # type: ignore[no-any-return]

    def at_once(self, work: Callable[[], T]) -> T:
        self._at_once_thread = threading.get_ident()
        try:
            return work()
        finally:
            self._at_once_thread = None

    def exists(self) -> bool:
        return os.access(self.location, os.F_OK)

    def try_lock(self, name: str) -> Callable[[], None] | None:
        self.read(lambda tx: None)  # Opening the store makes its folder.
        return file_locks.take(self.folder, name)

    def close(self) -> None:
        with self._mutex:
            self._disconnect()

    def __del__(self) -> None:
        self._disconnect()

    def leave(self) -> None:
        self._idle_at = 0.0
        self._close_if_idle()

    def scrub(self) -> None:
        self._empty_log()

    def _empty_log(self) -> bool:
        def empty_log(connection: sqlite3.Connection) -> bool:
            self._take_file_lock()
            try:
                # Wait for readers, since the WAL can't be emptied under them.
                connection.execute(f"PRAGMA busy_timeout = {int(TIMEOUT * 1000)}")
                busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                connection.execute("PRAGMA busy_timeout = 0")
                return not busy
            finally:
                system.unlock(self._lock_file)

        return bool(without_reentry(self._use, empty_log))

    def compact(self) -> None:
        # Deleted rows are overwritten, but moving a row between pages can leave an earlier copy behind.
        def rewrite(connection: sqlite3.Connection) -> None:
            self._take_file_lock()
            try:
                connection.execute("VACUUM")
            finally:
                system.unlock(self._lock_file)

        without_reentry(self._use, rewrite)
        if not self._empty_log():
            raise StoreError(
                f"another process is reading {self.location}, so its log still holds deleted data;"
                " end that, and try again"
            )

    def copy_to(self, path: str) -> None:
        """Write one snapshot of the store into an empty file. Writers don't wait for it."""

        def copy(connection: sqlite3.Connection) -> None:
            with closing(sqlite3.connect(path)) as target:
                try:
                    connection.backup(target)
                except sqlite3.OperationalError as error:
                    raise StoreError(
                        f"{self.location} can't be copied ({error}); check that the disk has room"
                    ) from error

        without_reentry(self._use, copy)

    def _use(self, action: Callable[..., Any], *args: Any) -> Any:
        """Run `action` with sole use of the connection. While a lock is taken, retry until the time-out."""
        start, delay = time.monotonic(), 0.0005
        # Just after a time-out, wait only briefly. Otherwise calls that were queued would each wait in turn.
        deadline = start + (min(TIMEOUT, 0.25) if start < self._locked_until else TIMEOUT)
        while True:
            try:
                return self._attempt(action, args)
            except WouldWait:
                if not self._patience():
                    raise
            cancellation.keep_waiting()
            if time.monotonic() >= deadline:
                self._locked_until = time.monotonic() + 0.5
                raise StoreError(f"the store {self.location} {_LOCKED}")
            time.sleep(delay)
            delay = min(delay * 2, 0.02)

    def _patience(self) -> float:
        """The seconds that this thread may block on one lock."""
        return 0 if self._at_once_thread == threading.get_ident() else cancellation.INTERVAL

    def _attempt(self, action: Callable[..., Any], args: Row) -> Any:
        """Run `action` once. Raise WouldWait for a lock that is taken, and StoreError for other failures."""
        if not (self._mutex.acquire(False) or self._mutex.acquire(timeout=self._patience())):
            raise WouldWait
        try:
            connection = self._connection
            if connection is None or self._files.stamp() != self._stamp:
                if not self._patience():
                    raise WouldWait
                connection = self._follow_path()
            return action(connection, *args)
        except sqlite3.Error as error:
            code = (getattr(error, "sqlite_errorname", None) or "_").split("_")[1]
            if code == "BUSY":
                raise WouldWait from None
            self._disconnect()
            cause = _CAUSES.get(code, "can't be used; run `sayso doctor`")
            raise StoreError(f"the store {self.location} {cause} ({error})") from error
        finally:
            self._mutex.release()

    def _write(self, connection: sqlite3.Connection, work: Callable[..., T], args: Row, durable: bool) -> T:
        if self._read_only:
            raise StoreError(f"the store {self.location} {_CAUSES['READONLY']}, and its folder's")
        self._take_file_lock()
        try:
            if durable:
                connection.execute("PRAGMA synchronous = FULL")
            result = self._transact(connection, "BEGIN IMMEDIATE", work, args)
            self._has_written, self._idle_at, self._locked_until = True, time.monotonic() + IDLE, 0.0
            if not self._patience():
                self._at_once_thread = None
            return result
        finally:
            system.unlock(self._lock_file)
            if durable:
                connection.execute("PRAGMA synchronous = NORMAL")

    def _transact(self, connection: sqlite3.Connection, begin: str, work: Callable[..., T], args: Row) -> T:
        try:
            connection.execute(begin)
            result = self._run(connection, work, args)
            connection.execute("COMMIT")
        except BaseException:
            connection.rollback()
            raise
        return result

    def _run(self, connection: sqlite3.Connection, work: Callable[..., T], args: Row) -> T:
        return work(SQLiteTransaction(connection, (self.clock or time.time)()), *args)

    def _take_file_lock(self) -> None:
        wait_for_lock(self._lock_file, self._patience())
        # A restore replaces the store under this lock, perhaps since the files were last looked at.
        if not self._files.is_main(self._stamp):
            system.unlock(self._lock_file)
            raise WouldWait

    def _follow_path(self) -> sqlite3.Connection:
        """Return a connection to whatever the store's path now leads to."""
        try:
            if self._connection is not None and self._keeps_its_files(cancellation.INTERVAL):
                return self._connection
            self._disconnect()
            return self._connect()
        except OSError as error:
            cause = _CAUSES["FULL" if error.errno == errno.ENOSPC else "CANTOPEN"]
            raise StoreError(
                f"the store {self.location} {cause} ({error.strerror}: {error.filename})"
            ) from error

    def _keeps_its_files(self, seconds: float) -> bool:
        """Return whether the open files are still the store's, though a checkpoint may have changed them."""
        files = self._files
        if self._read_only or not files.is_main(self._stamp):
            return False
        files.make_folders()
        with locked(files.open_lock, seconds):
            # Look first, so that a change during the check is seen next time.
            stamp = files.stamp()
            files.drop_foreign_wal()
            if files.stamp().inodes != self._stamp.inodes:
                return False
            earlier, self._note, self._stamp = self._note, files.write_note(), stamp
            os.close(earlier)
        return True

    def _connect(self) -> sqlite3.Connection:
        self._find_files()
        files, inode = self._files, self._stamp.inodes[0]
        self._read_only = self._never_writes or files.are_read_only()
        try:
            connection = self._open_to_read() if self._read_only else self._open_to_write()
            position = Position.of(connection)
        except BaseException:
            self._release()
            raise
        if self._position.key and (inode != self._stamp.inodes[0] or not position.follows(self._position)):
            warn(
                f"the store {self.location} changed: it was deleted, moved or replaced."
                " Going on with what is there now"
            )
            self.forget()
        self._position = position
        return connection

    def _open_to_read(self) -> sqlite3.Connection:
        stamp = self._files.stamp()
        connection = self._connection = self._files.connect_to_read()
        if self._transact(connection, "BEGIN", self._format, ()) < schema.FORMAT:
            # It can't be upgraded where it is, so upgrade a temporary copy, which SQLite deletes on closing.
            with closing(connection) as original:
                connection = self._connection = sqlite3.connect(
                    "", isolation_level=None, check_same_thread=False
                )
                original.backup(connection)
            self._transact(connection, "BEGIN", self._migrate, ())
        self._stamp = stamp
        return connection

    def _open_to_write(self) -> sqlite3.Connection:
        files = self._files
        files.make_folders()
        self._lock_file = system.open_private(files.write_lock)
        with locked(files.open_lock, cancellation.INTERVAL):
            files.drop_foreign_wal()
            files.make_main()
            connection = self._connection = files.connect()
            connection.execute("PRAGMA synchronous = NORMAL")
            # On macOS, a plain fsync leaves data in the drive's cache. Elsewhere this does nothing.
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("PRAGMA secure_delete = ON")
            # Checkpoint rarely. Each one waits for the disk, and copies a page once however often it changed.
            connection.execute("PRAGMA wal_autocheckpoint = 10000")
            if self._transact(connection, "BEGIN", self._format, ()) < schema.FORMAT or not os.path.exists(
                files.wal
            ):
                self._upgrade(connection)
            self._stamp, self._note = files.stamp(), files.write_note(Position.of(connection))
        self._start_closer()
        return connection

    def _format(self, tx: Transaction) -> int:
        tables = {name for (name,) in tx.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if tables and not {"meta", "chains"} <= tables:
            raise StoreError(f"{self.location} is another program's database; give sayso a file of its own")
        return schema.stored_format(tx, self.location) if tables else 0

    def _upgrade(self, connection: sqlite3.Connection) -> None:
        wait_for_lock(self._lock_file, cancellation.INTERVAL)
        try:
            # Use small pages, because a commit logs every page that it touches and sayso's rows are small.
            connection.execute("PRAGMA page_size = 2048")
            connection.execute("PRAGMA journal_mode = WAL")
            self._transact(connection, "BEGIN IMMEDIATE", self._migrate, ())
            # Put the store's key in the main file, by which that file is recognised.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            system.unlock(self._lock_file)

    def _migrate(self, tx: Transaction) -> None:
        stored = self._format(tx)
        if self._migrates or not stored:
            schema.migrate(tx, stored, _in_dialect)

    def _start_closer(self) -> None:
        stop, self._idle_at = threading.Event(), time.monotonic() + IDLE
        thread = threading.Thread(
            target=_close_when_idle, args=(weakref.ref(self), stop), name="sayso-idle", daemon=True
        )
        with suppress(RuntimeError):  # The interpreter is shutting down, and will close the store itself.
            thread.start()
            self._closer = thread, stop

    def _close_if_idle(self) -> float:
        """Return the seconds after which to look again."""
        if time.monotonic() >= self._idle_at and self._mutex.acquire(blocking=False):
            try:
                self._disconnect()
            finally:
                self._mutex.release()
        return max(self._idle_at - time.monotonic(), cancellation.INTERVAL)

    def _disconnect(self) -> None:
        """Copy the WAL into the file that it belongs to, wherever that is now, and close the connection."""
        if (connection := self._connection) is None:
            return
        try:
            # Every commit is safe in the WAL. If the lock is taken, its owner will do this later.
            with suppress(sqlite3.Error, OSError, StoreError, WouldWait):
                if self._files.stamp() == self._stamp or self._keeps_its_files(1):
                    self._position = Position.of(connection)
                if self._has_written:
                    wait_for_lock(self._lock_file, cancellation.INTERVAL)
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self._release()

    def _release(self) -> None:
        connection, note, lock = self._connection, self._note, self._lock_file
        self._connection, self._note, self._lock_file, self._has_written = None, -1, -1, False
        if self._closer is not None:
            self._closer[1].set()
        if note >= 0:
            os.close(note)
        if connection is not None:
            connection.close()
        if lock >= 0:
            os.close(lock)


def _close_when_idle(reference: weakref.ReferenceType[SQLite], stop: threading.Event) -> None:
    seconds = IDLE
    while not stop.wait(seconds) and (database := reference()) is not None:
        seconds = without_reentry(database._close_if_idle)
        del database  # This thread must not keep it alive.


def _in_dialect(script: str) -> str:
    return script.replace("{serial}", "INTEGER PRIMARY KEY").replace("{keyed}", "WITHOUT ROWID")


_instances: set[weakref.ReferenceType[SQLite]] = set()
_forking: list[SQLite] = []


def _before_fork() -> None:
    """Close every store before a fork, because a child must not share a connection or a file lock."""
    _fork_mutex.acquire()
    _forking.extend(filter(None, [reference() for reference in list(_instances)]))
    for database in _forking:
        database._mutex.acquire()
        database._disconnect()
        if database._closer is not None:
            database._closer[0].join(1)  # Python warns of a fork while other threads run.


def _after_fork() -> None:
    while _forking:
        _forking.pop()._mutex.release()
    _fork_mutex.release()


@atexit.register
def _at_exit() -> None:
    for database in filter(None, [reference() for reference in list(_instances)]):
        database.leave()


_fork_mutex = threading.Lock()
system.around_fork(_before_fork, _after_fork, _after_fork)
