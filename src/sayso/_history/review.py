"""The review of a session: all that a person wants to know of it the morning after, as one value."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sayso._controls.undo import FAILED
from sayso._history import session_usage
from sayso._history.session_changes import Changes, FileChange, changes_of, first_few
from sayso._history.session_commits import BranchMove, Commit
from sayso._history.session_usage import SessionUsage
from sayso._hosts import HOSTS
from sayso._model.brief import on_one_line
from sayso._model.call import Call
from sayso._model.text import counted, shorten
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._policy.subjects import Command, Path, Subject, Url
from sayso._scan.record import mask_text
from sayso._store import calls, requests, sessions, stories
from sayso._store.calls import RecordedCall
from sayso._store.database import Database
from sayso._store.sessions import RecordedSession
from sayso._store.stories import Story

_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class CallNote:
    """A call in brief. `id` is the call's or, for one that waits in the queue, its request's."""

    id: str
    time: datetime
    tool: str
    gist: str
    why: str


@dataclass(frozen=True)
class HostContact:
    """How many calls that ran named a host, and how many were stopped."""

    host: str
    calls: int
    refused: int


@dataclass(frozen=True)
class Review:
    """`session_changes.Changes` describes the fields that come from the snapshots.

    ended       None while the session is open. `updated` is the time of its latest entry.
    pushes      The commands that push, with how each ended. `pushed` also shows a script's pushes.
    refused     The calls that were denied, rejected or stopped by a limit, a halt or a check.
    unanswered  The calls that were put to a person, no longer wait, and were never reported as run.
    """

    session: str
    project: str | None
    agent: str | None
    task: str | None
    status: str
    began: datetime
    updated: datetime
    ended: datetime | None
    calls: int
    changed: list[FileChange]
    remarks: dict[str, str]
    changed_by: dict[str, list[str]]
    committed_by: dict[str, list[str]]
    meanwhile: list[FileChange]
    commits: list[Commit]
    branches: list[BranchMove]
    pushes: list[CallNote]
    pushed: list[str]
    hosts: list[HostContact]
    refused: list[CallNote]
    failed: list[CallNote]
    waiting: list[CallNote]
    unanswered: list[CallNote]
    usage: SessionUsage | None
    undos: list[str]
    not_covered: list[str]
    has_snapshots: bool


def review(
    database: Database, session_id: str, policy: Policy | None = None, *, reads_disk: bool = True
) -> Review:
    """Review a session, given its whole id. `policy` has the user's prices and describes their tools.

    Unless it `reads_disk`, it leaves out what only this machine's snapshots and transcripts show.
    """
    policy = policy or load_text("")
    session = database.read(sessions.get, session_id)
    waiting = [it for it in database.read(requests.pending) if it.session == session.id]
    tally = _Tally(policy)
    for call, story in stories.told(
        database, calls.calls(database, {"session": session.id}, None), session.id
    ):
        if story.call.seq == call.seq:
            tally.add(story)
    changes = changes_of(database, session.id, session.project) if reads_disk else Changes()
    not_covered = [*failed_snapshots(database, session.id), *changes.not_covered] if reads_disk else []
    if tally.outside and reads_disk:
        not_covered.append(f"{first_few(list(tally.outside))}: written outside the workspace")
    task, usages = _task_and_usage(database, session, tally.transcript if reads_disk else None)
    return Review(
        session=session.id,
        project=session.project,
        agent=session.agent,
        task=task and shorten(mask_text(task), _LONGEST_TEXT),
        status=session.status,
        began=session.time,
        updated=session.updated,
        ended=None if session.status == "open" else session.updated,
        calls=tally.count,
        changed=changes.changed,
        remarks=changes.remarks,
        changed_by=changes.changed_by,
        committed_by=changes.committed_by,
        meanwhile=changes.meanwhile,
        commits=changes.commits,
        branches=changes.branches,
        pushes=tally.pushes,
        pushed=changes.pushed,
        hosts=[
            HostContact(host, tally.contacted[host], tally.stopped[host])
            for host, _ in (tally.contacted + tally.stopped).most_common()
        ],
        refused=tally.refused,
        failed=tally.failed,
        waiting=[CallNote(it.id, it.time, it.tool, _gist(it.tool, it.args), it.reason) for it in waiting],
        unanswered=tally.unanswered,
        usage=session_usage.total([*usages, *tally.usages], policy),
        undos=changes.undos,
        not_covered=not_covered,
        has_snapshots=changes.has_snapshots,
    )


def failed_snapshots(database: Database, session: str) -> list[str]:
    causes = Counter(body.get("cause") for body in sessions.bodies(database, session, FAILED))
    return [
        f"{counted(count, 'snapshot')} failed, so some changes may be missing: {cause}"
        for cause, count in causes.items()
    ]


def _task_and_usage(
    database: Database, session: RecordedSession, transcript: str | None
) -> tuple[str | None, list[dict[str, Any]]]:
    """Prefer the host's transcript, since the record has only the usage that a limit has counted."""
    recorded = list(sessions.bodies(database, session.id, "usage"))
    host = HOSTS.get(session.agent or "")
    if transcript is None or host is None:
        return session.task, recorded
    try:
        task, usages = session_usage.read_transcript(host, transcript)
    except OSError:
        return session.task, recorded
    return session.task or task, usages or recorded


def _gist(tool: str, args: dict[str, Any]) -> str:
    return on_one_line(tool, args, 200)


class _Tally:
    """Goes through a session's calls once, and keeps only what the review shows of each."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.count = 0
        self.transcript: str | None = None
        self.usages: list[dict[str, Any]] = []
        self.refused: list[CallNote] = []
        self.failed: list[CallNote] = []
        self.unanswered: list[CallNote] = []
        self.pushes: list[CallNote] = []
        self.contacted: Counter[str] = Counter()
        self.stopped: Counter[str] = Counter()
        self.outside: dict[str, None] = {}

    def add(self, story: Story) -> None:
        call = story.call
        self.count += 1
        self.transcript = call.details.get("transcript", self.transcript)
        self.usages += filter(None, [call.usage])
        asked_in_host = story.outcome == "open" and call.effect == "ask" and not call.approver
        ran = stories.has_run(call) and not asked_in_host
        if asked_in_host:
            self.unanswered.append(_note(call, call.reason))
        elif story.outcome in ("approved", "expired"):
            approved = f"Approved by {story.approver}. " if story.approver else ""
            self.unanswered.append(_note(call, approved + story.cause))
        elif story.decision == "deny":
            self.refused.append(_note(call, story.cause))
        elif story.outcome in ("failed", "cancelled"):
            self.failed.append(_note(call, story.cause))
        subjects = self._subjects(call)
        hosts = {it.address.host for it in subjects if isinstance(it, Url) and it.address}
        (self.contacted if ran else self.stopped).update(hosts)
        if ran and any(isinstance(it, Command) and it.part.kind == "push" for it in subjects):
            self.pushes.append(_note(call, call.status))
        for it in subjects if ran else ():
            is_written = isinstance(it, Path) and it.kind == "write"
            resolved = it.resolved if is_written else None
            if (
                resolved
                and resolved.folder not in ("workspace", "temp")
                and not resolved.path.startswith("/dev/")
            ):
                self.outside[resolved.path] = None

    def _subjects(self, call: RecordedCall) -> list[Subject]:
        try:
            return self._policy.subjects(Call(call.tool, call.args, cwd=call.cwd, workspace=call.project))
        except ValueError:
            return []


def _note(call: RecordedCall, text: str) -> CallNote:
    return CallNote(call.id, call.time, call.tool, _gist(call.tool, call.args), shorten(text, _LONGEST_TEXT))
