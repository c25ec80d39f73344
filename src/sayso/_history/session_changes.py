"""What a session changed in its workspace, as its snapshots show it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from sayso._history.session_commits import GitChanges, add_git
from sayso._model.text import counted
from sayso._snapshots import archive as archives
from sayso._snapshots.archive import Archive
from sayso._snapshots.attribution import LONGEST_CALL, History
from sayso._snapshots.entry import Entry, SnapshotError, is_folder, parents
from sayso._snapshots.restore import is_output, is_same, why_not_covered
from sayso._snapshots.scan import GIT_FOLDER, OWN_FILE
from sayso._snapshots.selection import OUTPUT
from sayso._store.database import Database

_NAMED = 3


@dataclass(frozen=True)
class FileChange:
    """`change` is "added", "modified" or "deleted". A folder's path ends with a slash."""

    path: str
    change: str


@dataclass
class Changes(GitChanges):
    """Paths are relative to the project, unless they lie outside it.

    remarks      For some changed paths: that it is undone, or why an undo would leave it.
    changed_by   For each changed path, the ids of the calls that changed it.
    meanwhile    What changed while the session lasted, but not during its calls.
    undos        The ids of the undos of this session.
    not_covered  What the snapshots don't show, in sentences.
    """

    changed: list[FileChange] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)
    changed_by: dict[str, list[str]] = field(default_factory=dict)
    meanwhile: list[FileChange] = field(default_factory=list)
    undos: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    #: Whether the session has any snapshots on this machine.
    has_snapshots: bool = False


def sessions_by_archive(database: Database, faults: list[str]) -> dict[str, list[str]]:
    """The sessions in each archive. One that can't be read adds to `faults`, and hides no other."""
    found = {}
    for path in archives.paths(database):
        try:
            with archives.opened(path) as archive:
                found[path] = archive.tables.sessions()
        except SnapshotError as error:
            faults.append(f"Some snapshots can't be read: {error}")
    return found


def archives_of(database: Database, session: str, faults: list[str]) -> list[str]:
    """The archives that have calls of a session. Most sessions work in one workspace."""
    return [path for path, names in sessions_by_archive(database, faults).items() if session in names]


def shown_path(root: str, path: str, project: str | None) -> str:
    return path if project is None or root == os.path.realpath(project) else os.path.join(root, path)


def changes_of(database: Database, session: str, project: str | None) -> Changes:
    found = Changes()
    for path in archives_of(database, session, found.not_covered):
        found.has_snapshots = True
        with archives.opened(path) as archive:
            history = _up_to_date(archive, session, found.not_covered)
            _add_files(found, archive, history, project)
            add_git(found, archive, history)
            found.undos += [window.session for window in history.undos]
            found.not_covered += gaps(archive, history)
    return found


def _up_to_date(archive: Archive, session: str, notes: list[str]) -> History:
    """The session's history, after a fresh snapshot if its last call or its jobs may have gone on."""
    history = History(archive, session)
    if not os.path.isdir(archive.root):
        notes.append(
            f"The workspace {archive.root} is gone. `sayso undo` can bring back what was held of it."
        )
    elif history.may_have_changed_since():
        try:
            archive.snapshot()
        except SnapshotError as error:
            archive.tables.roll_back()
            notes.append(f"Changes since the last snapshot are unknown: {error}")
    return history


def kind_of(before: Entry | None, after: Entry | None) -> str:
    return "added" if before is None else "deleted" if after is None else "modified"


def worth_listing(
    changes: Iterable[tuple[str, Entry | None, Entry | None]],
) -> Iterator[tuple[str, str, str]]:
    """Each path, with a slash if it is a folder, and its kind of change.

    A folder that came or went with its files is left out, as is build output.
    """
    real = [it for it in changes if not (is_same(it[2], it[1]) or is_output(*it[1:]))]
    implied = {folder for path, _, _ in real for folder in parents(path)}
    for path, before, after in real:
        is_only_folder = all(is_folder(entry) for entry in (before, after) if entry)
        if not (is_only_folder and path in implied and None in (before, after)):
            yield path, "/" * is_only_folder, kind_of(before, after)


def _add_files(found: Changes, archive: Archive, history: History, project: str | None) -> None:
    root = archive.root
    own, others = history.net_changes("file")
    nets = {net.path: net for net in own}
    for path, slash, kind in worth_listing((net.path, net.before, net.after) for net in own):
        net, shown = nets[path], shown_path(root, path, project) + slash
        found.changed.append(FileChange(shown, kind))
        found.changed_by[shown] = list(dict.fromkeys(call for call, _ in net.calls))
        remark = (
            "undone" if net.expected == net.before else why_not_covered(net.before, net.after) or net.doubt
        )
        if remark:
            found.remarks[shown] = remark
    for path, slash, kind in worth_listing((net.path, net.before, net.after) for net in others):
        found.meanwhile.append(FileChange(shown_path(root, path, project) + slash, kind))


def first_few(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(paths[:_NAMED]) + more


def gaps(archive: Archive, history: History) -> list[str]:
    """Sentences on what these snapshots leave out."""
    skipped: dict[str, list[str]] = {}
    for path, entry in archive.tables.everything():
        if entry.skipped not in ("", GIT_FOLDER, OWN_FILE):
            skipped.setdefault(entry.skipped, []).append(path + "/" * is_folder(entry))
    notes = []
    for why, paths in sorted(skipped.items(), key=lambda item: item[0] == OUTPUT):
        paths.sort(key=lambda path: (path.rstrip("/").count("/"), path))
        notes.append(f"{first_few(paths)}: {why}")
    if unended := [window for window in history.unended if not window.asked]:
        notes.append(
            f"{counted(len(unended), 'call')} reported no end. What changed in the next"
            f" {LONGEST_CALL // 60} minutes, up to the session's next call, counts as the session's."
        )
    if len(unended) < len(history.unended) and history.net_changes("file")[1]:
        notes.append(
            "A call that the host asked about reported no end, so it counts as not run. If it did run,"
            " `sayso undo` with --force and --path reverts what changed meanwhile."
        )
    return notes + list(filter(None, [archive.over_cap()]))


def inside(root: str, paths: Collection[str]) -> set[str]:
    """Those of some absolute paths that lie in a workspace, relative to it. The root itself is ""."""
    base = os.path.join(root, "")
    # The last name is not resolved, since the path may be that of a link.
    real = (
        os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path), "") for path in paths
    )
    found = {path[len(base) : -1] for path in real if path.startswith(base)}
    return found | {"" for path in paths if os.path.realpath(path) == root}
