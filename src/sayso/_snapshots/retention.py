"""Removing snapshots: those of old sessions, and those of a session that is erased."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from sayso._snapshots import archive as archives
from sayso._snapshots.archive import Archive
from sayso._snapshots.attribution import History, spans
from sayso._snapshots.entry import Entry, SnapshotError
from sayso._snapshots.tables import Known, Window
from sayso._store.database import Database


def prune(database: Database, before: float) -> int:
    """Remove the snapshots of the sessions that made no call since `before`, and count those sessions."""

    def old(windows: list[Window]) -> set[str]:
        return {it.session for it in windows} - {it.session for it in windows if it.at >= before}

    return _remove(database, old, erases=False)


def erase_sessions(database: Database, sessions: Collection[str]) -> int:
    """Remove all that this machine's snapshots hold of these sessions, and count those that had any.

    That is their calls, their undos, and every copy of a file as they left it, unless another session's
    own changes start from that copy. Nothing of it stays readable on disk. Raises SnapshotError.
    """

    def chosen(windows: list[Window]) -> set[str]:
        found = {it.session for it in windows if it.session in sessions}
        for window in windows:
            if window.undoes in found:
                found.add(window.session)
        return found

    return _remove(database, chosen, erases=True)


def _remove(database: Database, choose: Callable[[list[Window]], set[str]], *, erases: bool) -> int:
    removed: set[str] = set()
    faults = []
    for path in archives.paths(database):
        try:
            with archives.opened(path) as archive:
                windows = archive.tables.windows()
                sessions = choose(windows)
                if all(window.session in sessions for window in windows):
                    for file in (path, path + "-journal"):
                        with suppress(FileNotFoundError):
                            os.unlink(file)
                elif sessions:
                    _remove_from(archive, windows, sessions, erases)
        except SnapshotError as error:
            faults.append(str(error))
        else:
            removed |= {it.session for it in windows if it.session in sessions and not it.undoes}
    if faults:
        raise SnapshotError(f"all else is done, but some snapshots were not removed: {'; '.join(faults)}")
    return len(removed)


def _remove_from(archive: Archive, windows: list[Window], sessions: set[str], erases: bool) -> None:
    tables, latest, reach = archive.tables, archive.latest, spans(windows)
    theirs: set[int] = set()
    kept: set[int] = set()
    for window in windows:
        covered = range(window.first + 1, min(reach[window.id][1], latest) + 1)
        (theirs if window.session in sessions else kept).update(covered)
    oldest = min(window.first for window in windows if window.session not in sessions)
    dropped = theirs.union(range(oldest + 1))
    written: set[bytes] = set()
    if erases:
        for session in sessions:
            for net in History(archive, session).net_changes("file", differing=False)[0]:
                written.update(it.content for it in net.states[1:] if it and it.content)
        dropped.update(
            change.snapshot
            for change in tables.changes("file", 0)
            if any(it and it.content in written for it in (change.before, change.after))
        )
    tables.remove(sessions, dropped - kept)
    _forget_contents(archive, written)
    tables.remove_unused_contents()


def _forget_contents(archive: Archive, contents: set[bytes]) -> None:
    """Stop holding these contents for the workspace. The next snapshot copies any that are still there."""
    for path, summary in archive.tables.summaries().items() if contents else ():
        entries = archive.tables.entries(folder := os.fsdecode(path))
        for name, known in entries.items():
            if known.entry.content in contents:
                entry = Entry(known.entry.mode, known.entry.size, skipped="its copy was erased")
                entries[name], summary.listing = Known(entry, None, known.modified), b""
        if not summary.listing:
            archive.tables.put_folder(folder, summary, entries)
