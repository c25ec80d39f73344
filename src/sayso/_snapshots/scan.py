"""Comparing a workspace with its archive, and bringing the archive up to date.

This is on the path of every call that can change a file, so an unchanged folder costs only one `lstat`
for each entry. Those are reduced to a digest. Only if that differs from the last one are the
folder's entries loaded and compared one by one, and only a file whose `lstat` differs is read.
"""

from __future__ import annotations

import errno
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import msgspec

from sayso._snapshots import selection
from sayso._snapshots.entry import Coverage, Entry, SnapshotError, content_digest, is_held_folder
from sayso._snapshots.git import Repository, read_small
from sayso._snapshots.selection import IgnoreRules, Selection, Standing
from sayso._snapshots.tables import Known, Summary, Tables

MOST_ENTRIES = 500_000
_DEEPEST = 100
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

GIT_FOLDER = "git's own folder"
OWN_FILE = "one of sayso's own files, or a secret's"
NO_ROOM = "there was no room for it in the snapshots"
_NO_TIME = "not copied yet, for lack of time"
_IN_USE = "the agent's own program has it open"

_stamp_of = attrgetter("st_ctime_ns", "st_mtime", "st_size", "st_ino", "st_mode")
_encode = msgspec.msgpack.Encoder().encode


def is_settled(changed_ns: int, now_ns: int) -> bool:
    """Whether a further change would get a later time than this one. File systems' clocks move in steps."""
    step = 20_000_000 if changed_ns % 1_000_000 else 2_000_000_000
    return changed_ns < now_ns - step


def read_content(name: str, folder: int, mode: int, most: int) -> bytes:
    """A link's target, or up to `most` bytes of a regular file. Raises OSError if it is now neither."""
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(name, dir_fd=folder))
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        found = os.fstat(file.fileno())
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EAGAIN, "it is being replaced")
        return file.read(min(found.st_size, most))


@dataclass(slots=True)
class _Folder:
    """A folder that is being scanned. `path` is empty for the root, and otherwise ends with a slash."""

    descriptor: int
    path: str
    rules: IgnoreRules
    standing: Standing
    #: False where the folder's earlier contents are unknown, so that its entries are no changes.
    compared: bool


class Scan:
    """One pass over a workspace. Files that aren't copied by `deadline` are left to the next."""

    def __init__(self, tables: Tables, root: str, coverage: Coverage, deadline: float) -> None:
        self._tables, self._root, self._coverage = tables, root, coverage
        self._base = os.path.join(root, "")
        self._deadline = deadline
        self._began = time.time_ns()
        self._summaries = tables.summaries()
        self._settings = content_digest(ascii(coverage).encode())
        self._entries = 0
        self._user_file = ""
        #: Each changed path with its entries before and after, and the time of the change.
        self.changes: list[tuple[str, Entry | None, Entry | None, float]] = []
        #: The files that were newly left out for a reason that the person should hear of.
        self.warnings: list[tuple[str, str]] = []

    def run(self, repository: Repository | None, user_file: str) -> None:
        self._user_file = user_file
        rules = IgnoreRules.at_root(self._root, repository, user_file, self._coverage)
        descriptor = os.open(self._root, OPEN_FOLDER)
        try:
            self._visit(_Folder(descriptor, "", rules, "project", b"" in self._summaries))
        finally:
            os.close(descriptor)

    def _visit(self, folder: _Folder) -> None:
        summary = self._summaries.get(os.fsencode(folder.path))
        stamp = self._folder_stamp(folder.descriptor)
        has_same_names = summary is not None and stamp is not None and summary.stamp == stamp
        known = (
            os.fsdecode(summary.names).split("/") if summary and summary.names and has_same_names else None
        )
        names, stats = _listing(folder.descriptor, known)
        self._entries += len(names)
        if self._entries > MOST_ENTRIES:
            raise SnapshotError(f"it has more than the limit of {MOST_ENTRIES:,} files; have git ignore some")
        if folder.path and ".git" in names:
            repository = Repository(self._base + folder.path[:-1])
            folder.rules = IgnoreRules.at_top(repository, self._user_file)
        if ".gitignore" in names:
            text = read_small(".gitignore", folder.descriptor)
            folder.rules = folder.rules.add(self._base + folder.path, text)
        context = self._settings + folder.rules.digest + folder.standing.encode()
        joined = os.fsencode("/".join(names))
        listing = content_digest(_encode((stamp, joined, list(map(_stamp_of, stats)))))
        uncompared: set[bytes] = set()
        if summary is None or summary.listing != listing or not self._still_applies(summary, folder, context):
            found = dict(zip(names, stats, strict=True))
            old, summary = summary, Summary(listing, context, joined, stamp)
            uncompared = self._compare(folder, found, old, summary)
        for name, standing in summary.subfolders.items():
            try:
                descriptor = os.open(name, OPEN_FOLDER, dir_fd=folder.descriptor)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue  # It has changed since it was listed, which the next snapshot will find.
            try:
                path = f"{folder.path}{os.fsdecode(name)}/"
                compared = folder.compared and name not in uncompared
                self._visit(_Folder(descriptor, path, folder.rules, standing, compared))
            finally:
                os.close(descriptor)

    def _folder_stamp(self, descriptor: int) -> tuple[int, int] | None:
        """A value that stays the same only while a folder's names do, or None if there is no such value.

        The file systems that may not note when a folder changes, such as FAT and those over object stores,
        are those that keep whole seconds or hundredths.
        """
        status = os.fstat(descriptor)
        is_exact = status.st_ctime_ns % 1_000_000 and is_settled(status.st_ctime_ns, self._began)
        return (status.st_ctime_ns, status.st_ino) if is_exact else None

    def _still_applies(self, summary: Summary, folder: _Folder, context: bytes) -> bool:
        """Whether nothing has changed that decided which of the folder's entries are held."""
        if summary.context != context or summary.index_time not in (None, _index_time(folder)):
            return False
        return not summary.counted or all(
            selection.is_small_folder(self._base + folder.path + os.fsdecode(name)) == was_small
            for name, was_small in summary.counted.items()
        )

    def _compare(
        self,
        folder: _Folder,
        found: dict[str, os.stat_result],
        old: Summary | None,
        summary: Summary,
    ) -> set[bytes]:
        """Log how the folder's entries have changed, and store them with `summary`, which this completes.

        Returns the names of the folders in it that were skipped until now.
        """
        known = self._tables.entries(folder.path) if old else {}
        same_rules = old is not None and old.context == summary.context
        same_index = old is not None and old.index_time in (None, _index_time(folder))
        chooser = Selection(self._root, self._coverage, folder.rules, folder.standing)
        entries, uncompared = {}, set()
        for name, status in found.items():
            key, path = os.fsencode(name), folder.path + name
            was = known.pop(key, None)
            if not stat.S_ISDIR(status.st_mode):
                decided = was is not None and same_rules and (same_index or not was.entry.skipped)
                now = self._file(folder, name, status, was, chooser, decided)
            elif (
                same_rules
                and old
                and old.subfolders.get(key) == "project"
                and was
                and was.entry.mode == status.st_mode
            ):
                summary.subfolders[key], now = "project", was
            else:
                now = Known(self._subfolder(folder, name, status, chooser, summary), b"", 0)
            if now is None:
                if was is not None:
                    entries[key] = was
                summary.listing = b""
                continue
            entries[key] = now
            if now.stamp is None:
                summary.listing = b""
            if now.entry.skipped in selection.IF_UNTRACKED:
                summary.index_time = _index_time(folder)
            if was is not None and was.entry.skipped and stat.S_ISDIR(was.entry.mode):
                uncompared.add(key)
            if was is None or was.entry != now.entry:
                self._replace(folder, path, was, now, status.st_ctime)
        changed = os.fstat(folder.descriptor).st_ctime
        for key, was in known.items():
            self._replace(folder, folder.path + os.fsdecode(key), was, None, changed)
        self._tables.put_folder(folder.path, summary, entries)
        return uncompared

    def _replace(self, folder: _Folder, path: str, was: Known | None, now: Known | None, at: float) -> None:
        """Log that an entry has come, gone or changed."""
        before, after = was.entry if was else None, now.entry if now else None
        if is_held_folder(before) and not is_held_folder(after):
            inside = self._tables.remove_folder(path + "/")
            # If the folder is only skipped from now on, what was in it is unknown, and not deleted.
            if after is None or not stat.S_ISDIR(after.mode):
                self.changes += [(name, entry, None, at) for name, entry in inside]
        if folder.compared and not (was and now and _is_only_reclassified(was, now)):
            self.changes.append((path, before, after, at))

    def _subfolder(
        self, folder: _Folder, name: str, status: os.stat_result, chooser: Selection, summary: Summary
    ) -> Entry:
        path, key, why = self._base + folder.path + name, os.fsencode(name), ""
        if name == ".git":
            why = GIT_FOLDER
        elif path in self._coverage.own_files:
            why = OWN_FILE
        elif folder.path.count("/") >= _DEEPEST:
            why = f"more than {_DEEPEST} folders deep"
        elif not os.access(name, os.R_OK | os.X_OK, dir_fd=folder.descriptor):
            why = "it can't be read"
        else:
            standing = chooser.folder_standing(path)
            why = selection.OUTPUT if standing == "output" else ""
            if standing == "ignored" and folder.standing == "project":
                summary.counted[key] = selection.is_small_folder(path)
                if not summary.counted[key]:
                    standing, why = "output", selection.MANY_IGNORED
            if not why or folder.rules.tracks(path):
                summary.subfolders[key], why = standing, ""
        return Entry(status.st_mode, skipped=why)

    def _file(
        self,
        folder: _Folder,
        name: str,
        status: os.stat_result,
        was: Known | None,
        chooser: Selection,
        decided: bool,
    ) -> Known | None:
        """Look at anything but a folder. None means that it has gone since it was listed."""
        stamp = _encode(_stamp_of(status))
        unchanged = was is not None and was.stamp == stamp
        if unchanged and decided:
            return was
        path, mode, size = self._base + folder.path + name, status.st_mode, status.st_size
        held_size = was.entry.size if was and not was.entry.skipped else -1
        if path in self._coverage.own_files:
            return Known(Entry(mode, skipped=OWN_FILE), b"", 0)
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return Known(Entry(mode, skipped="not a regular file"), stamp, 0)
        stays_held = (
            decided and held_size >= 0 and size <= min(selection.SMALL_FILE, self._coverage.max_file_bytes)
        )
        why = "" if stays_held else chooser.why_skip_file(path, size, held_size)
        if unchanged and held_size >= 0 and not why:
            return was
        is_final = is_settled(status.st_ctime_ns, self._began)
        if not why:
            if why := self._why_not_now(status):
                is_final = False
            else:
                try:
                    data = read_content(name, folder.descriptor, mode, self._coverage.max_file_bytes)
                except FileNotFoundError:
                    return None
                except OSError as error:
                    why = f"it can't be read: {error.strerror}"
                else:
                    if content := self._tables.put_content(data, self._coverage.max_bytes):
                        return Known(
                            Entry(mode, len(data), content), stamp if is_final else None, status.st_mtime
                        )
                    why = NO_ROOM
        if why not in (*selection.IF_UNTRACKED, _IN_USE) and not (was and was.entry.skipped == why):
            self.warnings.append((folder.path + name, why))
        entry = Entry(mode, size, repr(status.st_mtime).encode(), why)
        return Known(entry, stamp if is_final else None, status.st_mtime)

    def _why_not_now(self, status: os.stat_result) -> str:
        # Large files give way first, so that one video can't use up the time of a thousand sources.
        spare = 4 if status.st_size > selection.SMALL_FILE else 0
        if time.monotonic() + spare > self._deadline:
            return _NO_TIME
        return _IN_USE if (status.st_dev, status.st_ino) in self._open_files else ""

    @cached_property
    def _open_files(self) -> set[tuple[int, int]]:
        """The files that this process has open. Closing a second descriptor of one would drop its locks.

        That could corrupt a SQLite database which a Python agent keeps in its workspace.
        """
        found = set()
        with suppress(OSError):
            for name in os.listdir("/dev/fd"):
                with suppress(OSError):
                    status = os.fstat(int(name))
                    found.add((status.st_dev, status.st_ino))
        return found


def _index_time(folder: _Folder) -> int:
    return folder.rules.repository.index_time if folder.rules.repository else 0


def _listing(folder: int, known: list[str] | None) -> tuple[list[str], list[os.stat_result]]:
    names, lstat = known or os.listdir(folder), os.lstat
    with suppress(FileNotFoundError):
        return names, [lstat(name, dir_fd=folder) for name in names]
    found = {}
    for name in names:
        with suppress(FileNotFoundError):
            found[name] = lstat(name, dir_fd=folder)
    return list(found), list(found.values())


def _is_only_reclassified(was: Known, now: Known) -> bool:
    """Whether a file is as it was, and only whether or why it is skipped has changed."""
    before, after = was.entry, now.entry
    if not (before.skipped or after.skipped) or stat.S_ISDIR(after.mode):
        return False
    return (before.mode, before.size, was.modified) == (after.mode, after.size, now.modified)
