"""What a session changed in its workspace, as its snapshots show it: files, commits and branches."""

from __future__ import annotations

import difflib
import os
import shlex
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from sayso._model.text import counted
from sayso._scan.record import mask_text
from sayso._snapshots import archive as archives
from sayso._snapshots.archive import Archive
from sayso._snapshots.attribution import LONGEST_CALL, History, NetChange
from sayso._snapshots.entry import Entry, SnapshotError, is_folder, parents
from sayso._snapshots.git import BRANCHES, HEAD, REMOTES, Repository
from sayso._snapshots.restore import is_output, is_same, why_not_covered
from sayso._snapshots.scan import GIT_FOLDER, OWN_FILE
from sayso._snapshots.selection import OUTPUT
from sayso._store.database import Database

_MOST_COMMITS = 200
#: Comparing lines takes time that grows faster than the file, so larger files get no diff.
_LARGEST_DIFF, _MOST_LINES = 1024 * 1024, 20_000
_NAMED = 3


@dataclass(frozen=True)
class FileChange:
    """`change` is "added", "modified" or "deleted". A folder's path ends with a slash."""

    path: str
    change: str


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True)
class BranchMove:
    """A branch, or HEAD, that the session moved, with the command that moves it back."""

    name: str
    before: str | None
    after: str | None
    move_back: str


@dataclass
class Changes:
    """Paths are relative to the project, unless they lie outside it.

    remarks      For some changed paths: that it is undone, or why an undo would leave it.
    changed_by   For each changed path, the ids of the calls that changed it. `committed_by` is for commits.
    meanwhile    What changed while the session lasted, but not during its calls.
    pushed       The remote branches that a push from here moved.
    undos        The ids of the undos of this session.
    not_covered  What the snapshots don't show, in sentences.
    """

    changed: list[FileChange] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)
    changed_by: dict[str, list[str]] = field(default_factory=dict)
    committed_by: dict[str, list[str]] = field(default_factory=dict)
    meanwhile: list[FileChange] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)
    branches: list[BranchMove] = field(default_factory=list)
    pushed: list[str] = field(default_factory=list)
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


def gaps(archive: Archive, history: History) -> list[str]:
    """Sentences on what these snapshots leave out."""
    skipped: dict[str, list[str]] = {}
    for path, entry in archive.tables.everything():
        if entry.skipped not in ("", GIT_FOLDER, OWN_FILE):
            skipped.setdefault(entry.skipped, []).append(path + "/" * is_folder(entry))
    notes = []
    for why, paths in sorted(skipped.items(), key=lambda item: item[0] == OUTPUT):
        paths.sort(key=lambda path: (path.rstrip("/").count("/"), path))
        more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
        notes.append(f"{', '.join(paths[:_NAMED])}{more}: {why}")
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


def add_git(found: Changes, archive: Archive, history: History) -> None:
    """Add the session's commits, pushes and moved branches."""
    every = history.net_changes("ref", differing=False)[0]
    repository = Repository.around(archive.root) if every else None
    if repository is None:
        return
    at_start = archive.refs
    for change in reversed(archive.tables.changes("ref", history.first)):
        at_start[change.path] = _text(change.before) or ""
    known, tips = list(at_start.values()), []
    for net in every:
        reached = [os.fsdecode(state) for state in net.states[1:] if state]
        if not net.path.startswith(REMOTES):
            tips += reached
        elif any(repository.was_pushed(net.path, commit) for commit in reached):
            found.pushed.append(net.path.removeprefix(REMOTES))
        else:
            known += reached
    found.commits += [Commit(id, mask_text(it)) for id, it in repository.commits(tips, known, _MOST_COMMITS)]
    # A call that made several commits left a branch at only the last, so each tip is followed back.
    seen = list(known)
    for call, tip in sorted(
        {it for net in every if not net.path.startswith(REMOTES) for it in net.calls if it[1]}
    ):
        if len(found.committed_by) < len(found.commits):
            for id, _ in repository.commits([os.fsdecode(tip)], seen, _MOST_COMMITS):
                found.committed_by.setdefault(id, [call])
            seen.append(os.fsdecode(tip))
    moved = [net for net in every if net.before != net.after and not net.path.startswith(REMOTES)]
    # HEAD goes back first, since git won't delete the branch that is checked out.
    moved.sort(key=lambda net: net.path != HEAD)
    head = _text(moved[0].before) if moved and moved[0].path == HEAD else archive.refs.get(HEAD)
    found.branches += [_move(net, head) for net in moved if net.path != HEAD or net.before]


def _text(value: bytes | None) -> str | None:
    return None if value is None else os.fsdecode(value)


def _move(net: NetChange, head: str | None) -> BranchMove:
    """None of the commands touches the files, so that they go together with an undo."""
    before, after = _text(net.before), _text(net.after)
    name, old = net.path.removeprefix(BRANCHES), shlex.quote((before or "")[:12])
    if net.path == HEAD:
        is_branch = (before or "").startswith(BRANCHES)
        point = (
            f"symbolic-ref HEAD {shlex.quote(before or '')}"
            if is_branch
            else f"update-ref --no-deref HEAD {old}"
        )
        command = f"git {point} && git reset"
    elif net.path == head:
        command = f"git reset {old}" if before else "git update-ref -d HEAD && git reset"
    else:
        command = (
            f"git branch -f {shlex.quote(name)} {old}" if before else f"git branch -D {shlex.quote(name)}"
        )
    before, after = (it and it.removeprefix(BRANCHES) for it in (before, after))
    return BranchMove(name, before, after, command)


def inside(root: str, paths: Collection[str]) -> set[str]:
    """Those of some absolute paths that lie in a workspace, relative to it. The root itself is ""."""
    base = os.path.join(root, "")
    # The last name is not resolved, since the path may be that of a link.
    real = (
        os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path), "") for path in paths
    )
    found = {path[len(base) : -1] for path in real if path.startswith(base)}
    return found | {"" for path in paths if os.path.realpath(path) == root}


def diffs(
    database: Database, session: str, project: str | None, only: Collection[str] | None
) -> dict[str, str]:
    """A unified diff of each file that the session changed, with secrets masked. `only` is absolute."""
    found = {}
    for path in archives_of(database, session, []):
        with archives.opened(path) as archive:
            root = archive.root
            wanted = {""} if only is None else inside(root, only)
            for net in History(archive, session).net_changes("file")[0]:
                files = [None if is_folder(entry) else entry for entry in (net.before, net.after)]
                is_wanted = not wanted.isdisjoint(["", net.path, *parents(net.path)])
                if is_wanted and files[0] != files[1] and not is_output(*files):
                    name = shown_path(root, net.path, project)
                    found[name] = _diff(archive, name, *files)
    return found


def _diff(archive: Archive, path: str, before: Entry | None, after: Entry | None) -> str:
    head = f"--- {'a/' + path if before else '/dev/null'}\n+++ {'b/' + path if after else '/dev/null'}\n"
    if why := why_not_covered(before, after):
        return f"{head}No diff: {why}\n"
    if before and after and before.mode != after.mode:
        head += f"Mode {stat.filemode(before.mode)} became {stat.filemode(after.mode)}\n"
    if before and after and before.content == after.content:
        return head
    sizes = [entry.size if entry else 0 for entry in (before, after)]
    summary = f"{sizes[0]:,} bytes became {sizes[1]:,}\n"
    if max(sizes) > _LARGEST_DIFF:
        return f"{head}Too large for a diff: {summary}"
    old, new = (archive.tables.content(entry.content) if entry else b"" for entry in (before, after))
    if b"\0" in old or b"\0" in new:
        return f"{head}Binary: {summary}"
    if max(old.count(b"\n"), new.count(b"\n")) > _MOST_LINES:
        return f"{head}Too large for a diff: {summary}"
    # Each file is masked whole, since a key's block is only known by its first line.
    sides = [mask_text(data.decode("utf-8", "backslashreplace")).split("\n") for data in (old, new)]
    texts = [lines[:-1] + [f"{lines[-1]}\n\\ No newline at end of file"] * bool(lines[-1]) for lines in sides]
    lines = list(difflib.unified_diff(texts[0], texts[1], lineterm=""))[2:]
    return head + ("".join(f"{line}\n" for line in lines) or "Only masked secrets differ\n" * (old != new))
