"""The tables of an archive, and all the SQL on them. Paths are stored as bytes, since any name must fit."""

from __future__ import annotations

import os
import shutil
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from sayso._snapshots.entry import Entry, SnapshotError, content_digest, is_held_folder, parents
from sayso._snapshots.selection import SMALL_FILE, Standing

T = TypeVar("T")

FORMAT = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE contents (digest BLOB NOT NULL UNIQUE, packed INTEGER NOT NULL, data BLOB NOT NULL);

-- The workspace as it was last seen. A folder's path ends with a slash, and the root's is empty.
CREATE TABLE folders (path BLOB PRIMARY KEY, summary BLOB NOT NULL, entries BLOB NOT NULL);
CREATE INDEX summaries ON folders (path, summary);

-- What each snapshot found changed. `kind` is 'file' or 'ref'.
CREATE TABLE changes (
    n INTEGER PRIMARY KEY, snapshot INTEGER NOT NULL, kind TEXT NOT NULL, path BLOB NOT NULL,
    before BLOB NOT NULL, after BLOB NOT NULL, at REAL NOT NULL
);
CREATE INDEX changes_by_snapshot ON changes (snapshot);

CREATE TABLE calls (id TEXT PRIMARY KEY, session TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX calls_by_session ON calls (session);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
#: Compressing gains little for smaller files, or for larger ones, which are mostly media and archives.
_SMALLEST_PACKED, _LARGEST_PACKED = 2048, 8 * 1024 * 1024
#: A large file is not stored if that would leave less than this of the disk.
_SPARE_DISK = 512 * 1024 * 1024


class Known(msgspec.Struct, array_like=True):
    """An entry as it was last seen.

    stamp     What `lstat` said then. None if the file could change again without changing that.
    modified  Its `st_mtime`.
    """

    entry: Entry
    stamp: bytes | None
    modified: float


class Summary(msgspec.Struct, array_like=True):
    """All that is needed to pass over a folder that hasn't changed.

    listing     A digest of its entries' names and stamps. Empty if one of them must be looked at again.
    context     What decided which entries are held: the settings, the ignore rules and its own standing.
    names       Its entries' names, joined by slashes. They hold as long as its own `stamp` does.
    index_time  When git's index had last changed, if an entry is skipped only as long as it is untracked.
    subfolders  The standing of each folder in it that is held.
    counted     For each ignored folder in it, whether that is small.
    """

    listing: bytes
    context: bytes
    names: bytes
    stamp: tuple[int, int] | None
    index_time: int | None = None
    subfolders: dict[bytes, Standing] = {}
    counted: dict[bytes, bool] = {}


class Window(msgspec.Struct):
    """One call, and the snapshots around it. It covers those after `first`, up to `last`.

    last        None until the call's end is reported.
    named       The paths that the call is known to write.
    exact       Whether it writes nothing else.
    asked       Whether a host may have put it to a person, who may have refused it.
    ran_from    For such a call, when its tool began to run, if the host says.
    background  Whether it may leave a job running.
    undoes      For an undo, the session that it reverts. Its own `session` is the undo's id.
    ends_session  Whether it is no call, and only marks the end of its session.
    """

    id: str
    session: str
    at: float
    first: int = 0
    last: int | None = None
    named: list[bytes] = []
    exact: bool = False
    asked: bool = False
    ran_from: float = 0
    background: bool = False
    undoes: str | None = None
    ends_session: bool = False


class Change(msgspec.Struct):
    """A path or a ref that a snapshot found changed. A ref's values are bytes, and a path's are entries."""

    snapshot: int
    path: str
    before: Any
    after: Any
    at: float


_encode = msgspec.msgpack.encode
_summary = msgspec.msgpack.Decoder(Summary).decode
_entries = msgspec.msgpack.Decoder(dict[bytes, Known]).decode
_window = msgspec.msgpack.Decoder(Window).decode
_VALUES: dict[str, Any] = {"file": Entry | None, "ref": bytes | None}


class Tables:
    """An open archive. The caller holds its lock, and commits."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._connection = sqlite3.connect(path)
        self._run = self._connection.execute
        self._looked_up: dict[str, dict[bytes, Known]] = {}

    def prepare(self) -> None:
        # Commits then overwrite the journal's header, which is cheaper than creating and deleting it.
        self._run("PRAGMA journal_mode = PERSIST")
        self._run("PRAGMA journal_size_limit = 1000000")
        self._run("PRAGMA synchronous = NORMAL")
        found = self._run("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise SnapshotError(f"{self.path} has format {found}, newer than this sayso's; upgrade sayso")
        if not found:
            self._connection.executescript(_SCHEMA)

    def commit(self) -> None:
        self._connection.commit()

    def roll_back(self) -> None:
        self._connection.rollback()

    def close(self) -> None:
        self._connection.close()

    def size(self) -> int:
        return int(
            self._run("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        )

    def get(self, name: str, kind: type[T], default: T) -> T:
        row = self._run("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
        return default if row is None else msgspec.msgpack.decode(row[0], type=kind)

    def set(self, name: str, value: object) -> None:
        sql = "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2 WHERE value <> ?2"
        self._run(sql, (name, _encode(value)))

    # Contents

    def put_content(self, data: bytes, cap: int) -> bytes | None:
        """Store a file's bytes and return their digest, or None if it is large and there is no room."""
        digest = content_digest(data)
        if self._run("SELECT 1 FROM contents WHERE digest = ?", (digest,)).fetchone():
            return digest
        if len(data) > SMALL_FILE and len(data) > min(
            cap - self.size(), shutil.disk_usage(self.path).free - _SPARE_DISK
        ):
            return None
        packed = _SMALLEST_PACKED <= len(data) <= _LARGEST_PACKED
        self._run(
            "INSERT INTO contents VALUES (?, ?, ?)",
            (digest, packed, zlib.compress(data, 1) if packed else data),
        )
        return digest

    def content(self, digest: bytes) -> bytes:
        row = self._run("SELECT packed, data FROM contents WHERE digest = ?", (digest,)).fetchone()
        data = row and (zlib.decompress(row[1]) if row[0] else row[1])
        if row is None or content_digest(data) != digest:
            raise sqlite3.DatabaseError("a file's copy is missing or changed")
        return bytes(data)

    # The workspace as it was last seen

    def summaries(self) -> dict[bytes, Summary]:
        return {path: _summary(it) for path, it in self._run("SELECT path, summary FROM folders")}

    def entries(self, folder: str) -> dict[bytes, Known]:
        row = self._run("SELECT entries FROM folders WHERE path = ?", (os.fsencode(folder),)).fetchone()
        return _entries(row[0]) if row else {}

    def put_folder(self, folder: str, summary: Summary, entries: dict[bytes, Known]) -> None:
        self._looked_up.clear()
        values = os.fsencode(folder), _encode(summary), _encode(entries)
        self._run("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", values)

    def everything(self, folder: str = "") -> Iterator[tuple[str, Entry]]:
        """Each path below a folder, with its entry."""
        sql = "SELECT path, entries FROM folders" + " WHERE path >= ? AND path < ?" * bool(folder)
        for path, entries in self._run(sql, _span(folder) if folder else ()):
            yield from ((os.fsdecode(path + name), it.entry) for name, it in _entries(entries).items())

    def remove_folder(self, folder: str) -> list[tuple[str, Entry]]:
        """Forget a folder, and return all that was below it."""
        inside = list(self.everything(folder))
        self._run("DELETE FROM folders WHERE path >= ? AND path < ?", _span(folder))
        return inside

    def entry(self, path: str) -> Entry | None:
        """A path's entry. For a path inside a skipped folder, it is that folder's."""
        for step in (*parents(path), path):
            folder, slash, name = step.rpartition("/")
            if folder not in self._looked_up:
                self._looked_up[folder] = self.entries(folder + slash)
            known = self._looked_up[folder].get(os.fsencode(name))
            if known is None or step == path or known.entry.skipped:
                return known.entry if known else None
            if not is_held_folder(known.entry):
                break
        return None

    # Changes and calls

    def log(self, snapshot: int, kind: str, changes: Iterable[tuple[str, Any, Any, float]]) -> None:
        self._connection.executemany(
            "INSERT INTO changes (snapshot, kind, path, before, after, at) VALUES (?, ?, ?, ?, ?, ?)",
            (
                (snapshot, kind, os.fsencode(path), _encode(old), _encode(new), at)
                for path, old, new, at in changes
            ),
        )

    def changes(self, kind: str, after: int) -> list[Change]:
        """The changes that the snapshots after a given one found, in order."""
        sql = (
            "SELECT snapshot, path, before, after, at FROM changes WHERE snapshot > ? AND kind = ? ORDER BY n"
        )
        value = msgspec.msgpack.Decoder(_VALUES[kind]).decode
        rows = self._run(sql, (after, kind))
        return [Change(n, os.fsdecode(path), value(old), value(new), at) for n, path, old, new, at in rows]

    def put_window(self, window: Window) -> None:
        sql = "INSERT INTO calls VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET body = ?3"
        self._run(sql, (window.id, window.session, _encode(window)))

    def window(self, call: str) -> Window | None:
        row = self._run("SELECT body FROM calls WHERE id = ?", (call,)).fetchone()
        return row and _window(row[0])

    def windows(self) -> list[Window]:
        """Every call, in the order in which they began."""
        return [_window(body) for (body,) in self._run("SELECT body FROM calls ORDER BY rowid")]

    def sessions(self) -> list[str]:
        return [name for (name,) in self._run("SELECT DISTINCT session FROM calls")]

    # Removing

    def remove(self, sessions: Collection[str], snapshots: Collection[int]) -> None:
        """Remove these sessions' calls, and the changes that these snapshots found, leaving no trace."""
        self._run("PRAGMA journal_mode = DELETE")
        self._run("PRAGMA secure_delete = ON")
        self._connection.executemany("DELETE FROM calls WHERE session = ?", zip(sessions))
        self._connection.executemany("DELETE FROM changes WHERE snapshot = ?", zip(snapshots))

    def remove_unused_contents(self) -> None:
        used = {entry.content for _, entry in self.everything()}
        used.update(
            it.content for change in self.changes("file", 0) for it in (change.before, change.after) if it
        )
        unused = [row for row in self._run("SELECT digest FROM contents") if row[0] not in used]
        self._connection.executemany("DELETE FROM contents WHERE digest = ?", unused)


def _span(folder: str) -> tuple[bytes, bytes]:
    """The range of the paths that begin with a folder's. In bytes, "0" comes right after "/"."""
    return os.fsencode(folder), os.fsencode(folder[:-1] + "0")
