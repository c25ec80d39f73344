"""The files of a SQLite store, and keeping a write-ahead log (WAL) away from a main file that isn't its own.

SQLite finds a store's WAL by name. If someone replaces the main file and leaves the WAL, SQLite applies
the old store's pages to the new one, and corrupts it. So each connection notes which files it has opened
and how far the main file's record goes, and keeps a shared lock on that note. The next to connect compares
the note with what it finds. A checkpoint only moves a main file forward, so it never causes a mismatch.
"""

from __future__ import annotations

import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote

from msgspec import Struct

from sayso._model import system
from sayso._model.errors import StoreError
from sayso._store.database import WouldWait

_NOTE_SIZE = 160


class Position(NamedTuple):
    """Which store a file holds, by its key, and how many entries have ever been added to its record."""

    key: str
    entries: int

    @classmethod
    def of(cls, connection: sqlite3.Connection) -> Position:
        sql = "SELECT (SELECT value FROM meta WHERE name = 'key'), (SELECT total(n) FROM chains)"
        key, entries = connection.execute(sql).fetchall()[0]
        return cls(str(key)[:64], int(entries))

    def follows(self, earlier: Position) -> bool:
        return not earlier.key or (self.key == earlier.key and self.entries >= earlier.entries)


NO_STORE = Position("", 0)


class Stamp(Struct, frozen=True):
    """The inodes of the main file, the WAL and the write lock, then the main file's size and time."""

    inodes: tuple[int, int, int]
    version: tuple[int, int]


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def wait_for_lock(descriptor: int, seconds: float) -> None:
    """Lock an open file, or raise WouldWait. It polls, because a blocking lock has no time-out."""
    deadline, delay = time.monotonic() + seconds, 0.0001
    while not system.try_lock(descriptor):
        if time.monotonic() >= deadline:
            raise WouldWait
        time.sleep(delay)
        delay = min(delay * 1.5, 0.003)


@contextmanager
def locked(path: str, seconds: float) -> Iterator[None]:
    descriptor = system.open_private(path)
    try:
        wait_for_lock(descriptor, seconds)
        yield
    finally:
        os.close(descriptor)


class StoreFiles:
    """The files that the store's path leads to now."""

    def __init__(self, location: str) -> None:
        self._location = location
        # SQLite follows links, so two names for one store must share its lock and side files.
        self.main = os.path.realpath(location)
        self.wal, self.index, self.folder = self.main + "-wal", self.main + "-shm", self.main + "-files"
        self.write_lock = os.path.join(self.folder, "lock")
        #: Taken to connect, and to replace the store. Whoever needs both locks takes this one first.
        self.open_lock = os.path.join(self.folder, "open-lock")
        self._note = os.path.join(self.folder, "wal-owner")

    def stamp(self) -> Stamp:
        try:
            main = os.stat(self._location)
        except OSError:
            return Stamp((0, 0, 0), (0, 0))
        return Stamp(
            (main.st_ino, _inode(self.wal), _inode(self.write_lock)), (main.st_size, main.st_mtime_ns)
        )

    def is_main(self, stamp: Stamp) -> bool:
        """Return whether the path still leads to the main file that has this stamp."""
        return _inode(self._location) == stamp.inodes[0]

    def are_read_only(self) -> bool:
        needed = (
            self.main,
            self.folder if os.path.isdir(self.folder) else self.main,
            os.path.dirname(self.main),
        )
        return os.path.exists(self.main) and not all(os.access(path, os.W_OK) for path in needed)

    def make_folders(self) -> None:
        if not os.path.isdir(self.folder):
            system.make_private_folder(os.path.dirname(self.main))
            system.make_private_folder(self.folder)

    def make_main(self) -> None:
        # Closing any descriptor of a file drops this process's SQLite locks on it, so an existing store is
        # never opened here. SQLite gives its side files the store's mode.
        if not os.path.exists(self.main):
            os.close(system.open_private(self.main))

    def connect(self, options: str = "mode=rw") -> sqlite3.Connection:
        uri = f"file:{quote(os.fsencode(self.main))}?{options}"
        return sqlite3.connect(uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True)

    def connect_to_read(self) -> sqlite3.Connection:
        """Connect without making or changing any file."""
        if not os.path.exists(self.wal):
            return self.connect("immutable=1")
        if os.path.exists(self.index):
            return self.connect("mode=ro")
        # Only a connection that shares nothing keeps the WAL's index in memory.
        connection = self.connect("mode=ro&vfs=unix-none")
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return connection

    def _position_of_main(self) -> Position | None:
        """Read the main file without its WAL. Return None if that fails, as it may during a checkpoint."""
        try:
            with closing(self.connect("immutable=1")) as connection:
                return Position.of(connection)
        except sqlite3.Error as error:
            return NO_STORE if error.sqlite_errorname in ("SQLITE_ERROR", "SQLITE_NOTADB") else None

    def write_note(self, position: Position | None = None) -> int:
        """Note the files that a connection has open. Return a descriptor to close just before it closes.

        A new connection gives the `position` that it has just read. With an empty WAL that is the main
        file's own, which saves opening it again.
        """
        if position is None or self._wal_size():
            position = self._position_of_main() or NO_STORE
        text = f"{_inode(self.main)} {_inode(self.wal)} {position.entries} {position.key}"
        descriptor = system.open_private(self._note)
        system.share_lock(descriptor)
        with suppress(OSError):  # A store on a full disk can still be read.
            os.write(descriptor, text.encode().ljust(_NOTE_SIZE))
        return descriptor

    def drop_foreign_wal(self) -> None:
        """Make sure that the main file won't be opened with another's WAL. Call it under `open_lock`."""
        if not os.path.exists(self.main):
            self.drop_wal()
            return
        with open(system.open_private(self._note), "rb") as file:
            in_use = not system.try_lock(file.fileno())
            note = re.fullmatch(rb"(\d+) (\d+) (\d+) (\w*) *", file.read(_NOTE_SIZE))
        if note is None:
            return
        main, wal, noted = int(note[1]), int(note[2]), Position(note[4].decode(), int(note[3]))
        if in_use and main != _inode(self.main):
            self.drop_wal()
        elif in_use and (wal != _inode(self.wal) or self._was_overwritten(noted)):
            # The connections that are open would write their WAL into this file. Leave them the old inode.
            shutil.copy(self.main, draft := os.path.join(self.folder, "draft"))
            system.sync(draft)
            self.drop_wal()
            os.replace(draft, self.main)
        elif not in_use and self._wal_size() and self._was_overwritten(noted):
            raise StoreError(
                f"the store {self._location} was replaced, but its old {self.wal} would corrupt it;"
                f" delete that file, or if the two were copied together, delete {self._note}"
            )

    def _was_overwritten(self, noted: Position) -> bool:
        found = self._position_of_main()
        return found is not None and not found.follows(noted)

    def _wal_size(self) -> int:
        try:
            return os.path.getsize(self.wal)
        except FileNotFoundError:
            return 0

    def drop_wal(self) -> None:
        """Unlink the WAL. A connection that has it open can still copy it into its own main file."""
        for path in (self.wal, self.index, self._note):
            with suppress(FileNotFoundError):
                os.unlink(path)
