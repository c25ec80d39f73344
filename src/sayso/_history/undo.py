"""Undoing a session: working out what would happen, and then doing just that."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from sayso._history import session_changes
from sayso._history.review import failed_snapshots
from sayso._history.session_changes import inside, shown_path, worth_listing
from sayso._history.session_commits import BranchMove, GitChanges, add_git
from sayso._model.digest import short_id
from sayso._model.errors import InputError, StoreError
from sayso._model.system import user_name
from sayso._snapshots import archive as archives
from sayso._snapshots import restore
from sayso._snapshots.archive import Archive
from sayso._snapshots.attribution import History
from sayso._snapshots.entry import SnapshotError
from sayso._snapshots.restore import Step
from sayso._snapshots.tables import Window
from sayso._store import calls, prefixes, record, sessions
from sayso._store.database import Database

_ACTIONS = {"added": "restore", "modified": "revert", "deleted": "remove"}


@dataclass(frozen=True)
class Action:
    """`action` is "restore" for a deleted path, "revert" for a modified one, "remove" for an added one."""

    path: str
    action: str


@dataclass
class Undo:
    """What an undo will do or, once it has an `id`, has done.

    left    Why each path that stays as it is does so.
    failed  Why each path that should have changed could not.
    """

    session: str
    project: str | None
    id: str | None = None
    actions: list[Action] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    branches: list[BranchMove] = field(default_factory=list)
    pushed: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)


class Undoing:
    """One undo of the session, or of the earlier undo, whose id is or begins with `given`.

    to_call  Go back only to just before this call.
    only     Absolute paths to keep to.
    force    Also revert files that others changed too.
    """

    def __init__(
        self,
        database: Database,
        given: str,
        *,
        to_call: str | None = None,
        only: Collection[str] | None = None,
        force: bool = False,
    ) -> None:
        self._database, self._only, self._force = database, only, force
        self._notes: list[str] = []
        held = session_changes.sessions_by_archive(database, self._notes)
        self._session = database.read(prefixes.complete, "session", given)
        self._project = None
        try:
            self._project = database.read(sessions.get, self._session).project
            self._notes += failed_snapshots(database, self._session)
        except InputError:
            # An undo, or calls that were made in no session, are known only to the snapshots.
            self._session = prefixes.choose("session", given, (it for names in held.values() for it in names))
            if not any(self._session in names for names in held.values()):
                raise
        self._paths = [path for path, names in held.items() if self._session in names]
        if not self._paths:
            why = "it changed no file, [undo] was off, they were pruned, or it ran on another machine"
            raise SnapshotError(
                "\n".join(
                    [f"the session {self._session} has no snapshots", *(self._notes or [f"Either {why}."])]
                )
            )
        self._calls = None if to_call is None else self._calls_from(to_call)
        self._planned: dict[str, list[Step]] = {}

    def _calls_from(self, given: str) -> set[str]:
        first = self._database.read(calls.find, given)
        if first.session != self._session:
            raise InputError(
                f"the call {given} is not one of this session's; see `sayso log --session {self._session}`"
            )
        later = calls.calls(self._database, {"session": self._session}, None)
        return {call.id for call in later if call.seq >= first.seq}

    def plan(self) -> Undo:
        """Say what `carry_out` will do. No file of the workspace changes."""
        undo = Undo(self._session, self._project, not_covered=list(self._notes))
        is_anywhere = self._only is None
        for path in self._paths:
            with archives.opened(path) as archive:
                undo.project = undo.project or archive.root
                is_anywhere = is_anywhere or bool(inside(archive.root, self._only or ()))
                history, plan = self._plan_in(archive)
                self._planned[path] = plan.steps
                self._describe(undo, archive, history, plan)
        if not is_anywhere:
            raise InputError(f"those paths are not in the session's workspace, {undo.project}")
        return undo

    def _plan_in(self, archive: Archive) -> tuple[History, restore.Plan]:
        if os.path.lexists(archive.root):
            archive.snapshot()
        history = History(archive, self._session, self._calls)
        only = None if self._only is None else inside(archive.root, self._only)
        if not os.path.lexists(archive.root):
            return history, restore.plan_whole(archive, history, only)
        return history, restore.plan(archive, history, only, self._force)

    def _describe(self, undo: Undo, archive: Archive, history: History, plan: restore.Plan) -> None:
        root, changes = archive.root, GitChanges()
        if not os.path.lexists(root):
            undo.not_covered.append(
                f"The workspace {root} is gone. It comes back as it was before the session, without its .git."
            )
        for path, slash, kind in worth_listing((it.path, it.current, it.wanted) for it in plan.steps):
            undo.actions.append(Action(shown_path(root, path, undo.project) + slash, _ACTIONS[kind]))
        undo.left |= {shown_path(root, path, undo.project): why for path, why in plan.left.items()}
        if self._only is None:
            add_git(changes, archive, history)
        undo.branches += changes.branches
        undo.pushed += changes.pushed
        undo.not_covered += session_changes.gaps(archive, history)

    def carry_out(self, undo: Undo) -> None:
        """Do what `plan` returned, and give it its id and its failures."""
        for path, planned in self._planned.items():
            if not planned:
                continue
            with archives.opened(path) as archive:
                if self._plan_in(archive)[1].steps != planned:
                    raise SnapshotError("files changed after the plan was shown; run the command again")
                undo.id = undo.id or f"undo-{short_id()}"
                window = Window(undo.id, undo.id, time.time(), undoes=self._session)
                failed = restore.carry_out(archive, planned, window)
                undo.failed |= {shown_path(archive.root, it, undo.project): why for it, why in failed.items()}
        undo.actions = [it for it in undo.actions if it.path.removesuffix("/") not in undo.failed]
        if undo.id:
            body = {"id": undo.id, "of": self._session, "by": user_name(), "files": len(undo.actions)}
            # The files are back whatever happens here, and the person must still be told the undo's id.
            with suppress(StoreError):
                self._database.write(record.append, "undo", body)
