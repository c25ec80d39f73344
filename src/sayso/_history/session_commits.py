"""What a session did to its repository: its commits, its pushes, and the branches that it moved."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field

from sayso._scan.record import mask_text
from sayso._snapshots.archive import Archive
from sayso._snapshots.attribution import History, NetChange
from sayso._snapshots.git import BRANCHES, HEAD, REMOTES, Repository

_MOST_COMMITS = 200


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
class GitChanges:
    commits: list[Commit] = field(default_factory=list)
    #: For each commit, the id of the call that made it.
    committed_by: dict[str, list[str]] = field(default_factory=dict)
    branches: list[BranchMove] = field(default_factory=list)
    #: The remote branches that a push from here moved.
    pushed: list[str] = field(default_factory=list)


def add_git(found: GitChanges, archive: Archive, history: History) -> None:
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
    """The command that moves a branch back leaves the files alone, since `undo` reverts those."""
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
