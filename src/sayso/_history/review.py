"""The review of a session: all that a person wants to know of it the morning after, as one value."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sayso._controls.undo import FAILED
from sayso._history import session_usage
from sayso._history.session_changes import BranchMove, Commit, FileChange, changes_of
from sayso._history.session_usage import SessionUsage
from sayso._hosts import HOSTS
from sayso._model.brief import in_brief
from sayso._model.call import Call
from sayso._model.text import counted, shorten
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._policy.subjects import Command, Path, Subject, Url
from sayso._scan.record import mask_text
from sayso._store import calls, requests, sessions
from sayso._store.calls import RecordedCall
from sayso._store.database import Database
from sayso._store.sessions import RecordedSession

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
    refused     The calls that were denied, rejected, or held and no longer wait.
    unanswered  The calls that a host put to the person, and never reported as run.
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


def review(database: Database, session_id: str, policy: Policy | None = None) -> Review:
    """Review a session, given its whole id. `policy` has the user's prices and describes their tools."""
    policy = policy or load_text("")
    session = database.read(sessions.get, session_id)
    waiting = [it for it in database.read(requests.pending) if it.session == session.id]
    tally = _Tally(policy, {request.id for request in waiting})
    for call in calls.calls(database, {"session": session.id}, None):
        tally.add(call)
    changes = changes_of(database, session.id, session.project)
    not_covered = [*failed_snapshots(database, session.id), *changes.not_covered]
    if tally.outside:
        more = f" and {len(tally.outside) - 3:,} more" if len(tally.outside) > 3 else ""
        not_covered.append(f"{', '.join(list(tally.outside)[:3])}{more}: written outside the workspace")
    task, usages = _task_and_usage(database, session, tally.transcript)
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
        meanwhile=changes.meanwhile,
        commits=changes.commits,
        branches=changes.branches,
        pushes=tally.pushes,
        pushed=changes.pushed,
        hosts=[
            HostContact(host, tally.contacted[host], tally.stopped[host])
            for host, _ in (tally.contacted + tally.stopped).most_common()
        ],
        refused=[note for request, note in tally.refused if request not in tally.granted],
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
    """The transcript has all of a host's usage. The record has only what a limit has counted of it."""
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
    return shorten(in_brief(tool, args, 201), 200)


class _Tally:
    """Goes through a session's calls once, and keeps only what the review shows of each."""

    def __init__(self, policy: Policy, waiting: set[str]) -> None:
        self._policy, self._waiting = policy, waiting
        self.count = 0
        self.transcript: str | None = None
        self.usages: list[dict[str, Any]] = []
        #: Each call that was stopped, with its request if it was held, and the requests that were used.
        self.refused: list[tuple[str | None, CallNote]] = []
        self.granted: set[str] = set()
        self.failed: list[CallNote] = []
        self.unanswered: list[CallNote] = []
        self.pushes: list[CallNote] = []
        self.contacted: Counter[str] = Counter()
        self.stopped: Counter[str] = Counter()
        self.outside: dict[str, None] = {}

    def add(self, call: RecordedCall) -> None:
        self.count += 1
        self.transcript = call.details.get("transcript", self.transcript)
        self.usages += filter(None, [call.usage])
        request = call.details.get("request")
        is_unanswered = call.status == "open" and call.effect == "ask" and not call.approver
        ran = call.status not in ("refused", "held") and not is_unanswered
        if ran and request:
            self.granted.add(request)
        if is_unanswered:
            self.unanswered.append(_note(call, call.reason))
        elif not ran and request not in self._waiting:
            self.refused.append((request, _note(call, call.error)))
        elif call.status in ("failed", "cancelled"):
            self.failed.append(_note(call, call.error))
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


def _note(call: RecordedCall, why: str | None) -> CallNote:
    # An error's text begins with its class, which says nothing more than the list that it is in.
    kind, found, rest = (why or "").partition(": ")
    text = rest if found and kind in ("Denied", "HostFailure", "ApprovalRequired") else why or ""
    return CallNote(call.id, call.time, call.tool, _gist(call.tool, call.args), shorten(text, _LONGEST_TEXT))
