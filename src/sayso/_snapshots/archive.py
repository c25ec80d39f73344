"""Finding and opening the archive of a workspace, and taking a snapshot into it."""

from __future__ import annotations

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from sayso._model import system
from sayso._model.digest import digest
from sayso._model.text import counted
from sayso._snapshots.entry import Coverage, SnapshotError
from sayso._snapshots.git import Repository, change_times
from sayso._snapshots.scan import Scan, is_settled
from sayso._snapshots.tables import Tables
from sayso._store.database import Database, WouldWait
from sayso._store.sqlite_files import locked

#: Seconds for one snapshot, with the wait for its lock. A hook must answer within 20.
SECONDS = 12


def _folder(database: Database) -> str:
    return os.path.join(database.folder, "snapshots")


def path_for(database: Database, root: str) -> str:
    """The file of the archive for the workspace at this real path."""
    return os.path.join(_folder(database), f"{digest(os.fsencode(root))[:32]}.db")


def paths(database: Database) -> list[str]:
    """The files of all of a store's archives on this machine."""
    folder = _folder(database)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(os.path.join(folder, name) for name in names if name.endswith(".db"))


@contextmanager
def opened(path: str) -> Iterator[Archive]:
    """Open or create an archive, which nobody else can use meanwhile. Any fault raises SnapshotError.

    What is written is committed when the block ends without an error.
    """
    began = time.monotonic()
    try:
        system.make_private_folder(os.path.dirname(os.path.dirname(path)))
        system.make_private_folder(os.path.dirname(path))
        with locked(path + "-lock", SECONDS):
            os.close(system.open_private(path))
            with closing(Tables(path)) as tables:
                tables.prepare()
                yield Archive(tables, began)
                tables.commit()
    except WouldWait:
        raise SnapshotError(f"another process kept {path} busy for {SECONDS} seconds") from None
    except sqlite3.OperationalError as error:
        advice = (
            "free some space, or run `sayso prune`" if "full" in str(error) else "check its disk and owner"
        )
        raise SnapshotError(f"{path} can't be used: {error}; {advice}") from error
    except (sqlite3.Error, zlib.error, msgspec.DecodeError) as error:
        raise SnapshotError(f"{path} is damaged ({error}); delete it, and snapshots start anew") from error
    except OSError as error:
        raise SnapshotError(f"{error.filename or path}: {error.strerror}") from error


def troubles(database: Database) -> Iterator[str]:
    """Say which of a store's archives are past their cap, or can't be used."""
    for path in paths(database):
        try:
            with opened(path) as archive:
                trouble = archive.over_cap()
        except SnapshotError as error:
            trouble = str(error)
        yield from filter(None, [trouble])


class Archive:
    """The snapshots of one workspace."""

    def __init__(self, tables: Tables, began: float) -> None:
        self.tables = tables
        self._began = began
        #: What the person should hear of the last snapshot.
        self.warnings: list[str] = []

    @property
    def root(self) -> str:
        return os.fsdecode(self.tables.get("root", bytes, b""))

    @property
    def latest(self) -> int:
        """The number of the latest snapshot. One that finds no change keeps the number of the one before."""
        return self.tables.get("latest", int, 0)

    @property
    def refs(self) -> dict[str, str]:
        """The branches and HEAD, as they were last seen."""
        stored = self.tables.get("refs", dict[bytes, bytes], {})
        return {os.fsdecode(name): os.fsdecode(value) for name, value in stored.items()}

    def set_up(self, root: str, coverage: Coverage) -> None:
        self.tables.set("root", os.fsencode(root))
        self.tables.set("coverage", coverage)

    def _coverage(self) -> Coverage:
        return self.tables.get("coverage", Coverage, Coverage(0, 0, (), (), (), ()))

    def over_cap(self) -> str | None:
        """A warning, if the archive has passed its cap."""
        size, cap = self.tables.size(), self._coverage().max_bytes
        if size <= cap:
            return None
        return (
            f"the snapshots of {self.root} take {size / 2**20:,.1f} MB, which is past their cap of"
            f" {cap / 2**20:g} MB, so no more large files are kept;"
            " run `sayso prune`, or raise max_mb in [undo]"
        )

    def snapshot(self) -> int:
        """Log all that has changed since the last snapshot, and return this one's number."""
        root, number = self.root, self.latest + 1
        if not os.path.isdir(root) or os.path.islink(root):
            raise SnapshotError(f"the workspace {root} is gone")
        repository = Repository.around(root)
        scan = Scan(self.tables, root, self._coverage(), self._began + SECONDS)
        scan.run(repository, self._user_ignore_file(repository) if repository else "")
        moved = self._moved_refs(repository) if repository else []
        self.warnings = [f"undo doesn't cover {path}: {why}" for path, why in scan.warnings[:3]]
        if len(scan.warnings) > 3:
            self.warnings.append(f"undo doesn't cover {counted(len(scan.warnings) - 3, 'more file')}")
        if not (scan.changes or moved):
            return number - 1
        self.tables.log(number, "file", scan.changes)
        self.tables.log(number, "ref", moved)
        self.tables.set("latest", number)
        self.warnings += filter(None, [self.over_cap()])
        return number

    def _is_news(self, name: str, files: list[str]) -> bool:
        """Whether any of these files may have changed since the last look. If none has, git needn't run."""
        now, times = time.time_ns(), change_times(files)
        if times == self.tables.get(name, list[int], []):
            return False
        self.tables.set(name, times if is_settled(max(times), now) else [])
        return True

    def _user_ignore_file(self, repository: Repository) -> str:
        if self._is_news("configuration times", repository.configuration_files()):
            self.tables.set("user ignore file", os.fsencode(repository.user_ignore_file()))
        return os.fsdecode(self.tables.get("user ignore file", bytes, b""))

    def _moved_refs(self, repository: Repository) -> list[tuple[str, bytes | None, bytes | None, float]]:
        files = repository.ref_files()
        if not self._is_news("ref times", files) or (found := repository.refs()) is None:
            return []
        old = self.tables.get("refs", dict[bytes, bytes], {})
        new = {os.fsencode(name): os.fsencode(value) for name, value in found.items()}
        self.tables.set("refs", new)
        at = max(change_times(files)) / 1e9
        moved = [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]
        return [(os.fsdecode(name), old.get(name), new.get(name), at) for name in moved]
