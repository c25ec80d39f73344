"""Sessions: the status of each, and its entries in the record.

A session that exists only as a name on calls, as a hook's does, has no row in `sessions`. It is found
through the record's index instead, so that calls need no extra write. Its project is that of its first
call. It is complete if its host has reported its end, and it has made no call since.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from sayso._model.call import Scope
from sayso._model.errors import InputError
from sayso._model.projects import is_within
from sayso._model.times import moment
from sayso._model.value import Report
from sayso._model.values import decode
from sayso._store import blanks, calls, record
from sayso._store.database import Database, Row, Transaction
from sayso._text.jsontext import dump, parse

STATUSES = ("open", "complete", "verify_failed", "aborted", "max_steps")
#: The keys of the JSON in the `terms` column.
TERMS = ("task", "cwd", "model", "max_steps", "verify", "max_repairs", "final_text")
PAGE = 200

# Lists the distinct sessions with one index lookup each, however many entries a session has.
_NAMED = """
WITH RECURSIVE named (id) AS (
    SELECT min(session) FROM entries WHERE session IS NOT NULL
    UNION ALL
    SELECT (SELECT min(session) FROM entries WHERE session > named.id) FROM named WHERE id IS NOT NULL
)"""
# A session with no row has entries of the kind "session" only where it ended.
_NAMED_STATUS = """coalesce((
    SELECT CASE kind WHEN 'session' THEN 'complete' END FROM entries
    WHERE session = {} AND kind IN ('call', 'session') ORDER BY seq DESC LIMIT 1
), 'open')"""
_EVERY = f"""
SELECT id, status FROM sessions UNION ALL
SELECT id, {_NAMED_STATUS.format("named.id")} FROM named
WHERE id IS NOT NULL AND id NOT IN (SELECT id FROM sessions)"""
_LATEST = "coalesce((SELECT max(seq) FROM entries WHERE session = listed.id), 0)"
_EDGE = "SELECT at, agent, user_name, tenant FROM entries WHERE session = ? ORDER BY seq {} LIMIT 1"


@dataclass(frozen=True, kw_only=True)
class RecordedSession(Report):
    """A session as the store has it, with secrets masked.

    status   "open", "complete", "verify_failed", "aborted" or "max_steps".
    task     None for a session that exists only as a name on calls, as a coding agent's does.
    project  The root of the project that its first call was made in, or else its `cwd`.
    time     When it began. `updated` is the time of its latest entry.
    steps    How many steps were started. `repairs` is how many repairs were asked for.
    """

    id: str
    status: str
    time: datetime
    updated: datetime
    agent: str | None
    user: str | None
    tenant: str | None
    task: str | None
    cwd: str | None
    model: str | None
    max_steps: int | None
    verify: str | None
    max_repairs: int | None
    final_text: str | None
    steps: int
    repairs: int
    # A copy that an earlier release pickled has none, and must still equal the session.
    project: str | None = field(default=None, compare=False)


def state(tx: Transaction, session: str) -> tuple[str, int, int] | None:
    """Return a session's status, steps and repairs, and lock it until the transaction ends."""
    tx.lock(f"session:{session}")
    return tx.row("SELECT status, steps, repairs FROM sessions WHERE id = ?", session)


def terms(tx: Transaction, session: str) -> dict[str, Any]:
    found: dict[str, Any] = parse(tx.rows("SELECT terms FROM sessions WHERE id = ?", session)[0][0])
    return found


def put(tx: Transaction, session: str, status: str, terms: Mapping[str, Any]) -> None:
    tx.run(
        "INSERT INTO sessions (id, status, at, steps, repairs, terms) VALUES (?, ?, ?, 0, 0, ?)"
        " ON CONFLICT (id) DO UPDATE SET status = excluded.status, terms = excluded.terms",
        session,
        status,
        tx.now,
        dump(terms),
    )


def count(tx: Transaction, session: str, steps: int, repairs: int) -> None:
    tx.run("UPDATE sessions SET steps = ?, repairs = ? WHERE id = ?", steps, repairs, session)


def note(tx: Transaction, scope: Scope, event: str, **detail: Any) -> None:
    """Record a session event. Messages and observations get entry kinds of their own."""
    kind = event if event in ("message", "observation") else "session"
    record.append(tx, kind, {"event": event, **detail}, scope=scope)


def end_named(tx: Transaction, scope: Scope, detail: Mapping[str, Any]) -> None:
    """Record the end of a session that exists only as a name on calls. One that made none is left out."""
    session = scope.session or ""
    if state(tx, session) is None and tx.row(_EDGE.format("ASC"), session):
        note(tx, scope, "session_completed", status="complete", final_text=None, **detail)


def get(tx: Transaction, session: str) -> RecordedSession:
    row = tx.row("SELECT status, at, steps, repairs, terms FROM sessions WHERE id = ?", session)
    if row is None:
        first = tx.row(_EDGE.format("ASC"), session)
        if first is None:
            raise InputError(f"there is no session {session[:60]!r}; `sayso sessions` lists them")
        status = tx.rows(f"SELECT {_NAMED_STATUS.format('?')}", session)[0][0]
        began, steps, repairs = first[0], 0, 0
        known = dict(zip(("agent", "user", "tenant"), first[1:], strict=True))
    else:
        status, began, steps, repairs, known = *row[:4], parse(row[4])
    last = tx.row(_EDGE.format("DESC"), session)
    made = calls.page(tx, {"session": session}, 1)
    return RecordedSession(
        id=session,
        status=status,
        time=moment(began),
        updated=moment(last[0] if last else began),
        **{name: known.get(name) for name in ("agent", "user", "tenant", *TERMS)},
        steps=steps,
        repairs=repairs,
        project=made[0].project if made else known.get("cwd"),
    )


def listing(
    tx: Transaction, status: str | None, limit: int, project: tuple[str, ...] | None = None
) -> list[RecordedSession]:
    """Return the `limit` most recently active sessions, with the latest last."""
    where = "" if status is None else " WHERE status = ?"
    sql = f"{_NAMED} SELECT id FROM ({_EVERY}) AS listed{where} ORDER BY {_LATEST} DESC, id LIMIT ?"
    rows = tx.rows(sql, *filter(None, [status]), limit if project is None else calls.at_most(None))
    found = (get(tx, row[0]) for row in rows)
    return list(islice((it for it in found if project is None or is_within(it.project, project)), limit))[
        ::-1
    ]


def bodies(database: Database, session: str, kind: str) -> Iterator[dict[str, Any]]:
    def page(tx: Transaction, after: int) -> list[Row]:
        sql = "SELECT seq, body FROM entries WHERE session = ? AND seq > ? AND kind = ? ORDER BY seq LIMIT ?"
        return tx.page(sql, session, after, kind, PAGE)

    database.read(get, session)
    after = 0
    while rows := database.read(page, after):
        yield from (it for _, body in rows if blanks.ERASED not in (it := decode(parse(body))))
        after = rows[-1][0]


def said_by_user(tx: Transaction, session: str, after: int, before: int) -> list[tuple[int, Any]]:
    """Return a page of the entries between two `seq`, each with the task or user message in it, if any."""
    sql = (
        "SELECT seq, body FROM entries WHERE session = ? AND seq > ? AND seq < ?"
        " AND kind IN ('session', 'message') ORDER BY seq LIMIT ?"
    )
    bodies = [(seq, parse(body)) for seq, body in tx.page(sql, session, after, before, PAGE)]
    return [(seq, it["content"] if it.get("role") == "user" else it.get("task")) for seq, it in bodies]


def messages(database: Database, session: str) -> list[dict[str, Any]]:
    return [{"role": one["role"], "content": one["content"]} for one in bodies(database, session, "message")]


def observations(database: Database, session: str) -> list[Any]:
    return [one["content"] for one in bodies(database, session, "observation")]
