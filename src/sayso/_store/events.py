"""A session's events, in the order of the record.

A call's events are not stored separately. They are derived from its start and end entries.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from sayso._model.times import moment
from sayso._model.values import decode, readable
from sayso._store import calls, sessions
from sayso._store.calls import RecordedCall
from sayso._store.database import Database, Row, Transaction
from sayso._text.jsontext import parse

Event = dict[str, Any]

# A call's end entry names no session, so it is found by a join with the start entry.
_ENTRIES = """
SELECT s.seq, s.at, CASE WHEN s.kind = 'call' THEN NULL ELSE s.body END AS body, e.seq, e.at
FROM entries s LEFT JOIN entries e
    ON e.seq = (SELECT max(seq) FROM entries WHERE call_id = s.call_id AND kind = 'end')
WHERE s.session = ? AND s.seq > ? AND s.kind IN ('call', 'session', 'message', 'observation')
ORDER BY s.seq LIMIT ?"""


def _page(tx: Transaction, session: str, after: int) -> tuple[list[Row], dict[int, RecordedCall]]:
    rows = tx.page(_ENTRIES, session, after, sessions.PAGE)
    among = {"session": session, "after": after, "before": rows[-1][0] + 1 if rows else after}
    made = {call.seq: call for call in calls.page(tx, among, sessions.PAGE)}
    # If the calls are large, their page ends sooner than that of the entries.
    return list(takewhile(lambda row: row[2] is not None or row[0] in made, rows)), made


def events(database: Database, session: str) -> Iterator[Event]:
    database.read(sessions.get, session)

    def stamped(seq: int, at: float, found: list[Event]) -> Iterator[Event]:
        for event in found:
            yield readable({"event": None, "session": session, "seq": seq, "time": moment(at), **event})

    def merged() -> Iterator[Event]:
        ends: list[tuple[int, float, list[Event]]] = []
        after = 0
        while (page := database.read(_page, session, after))[0]:
            for seq, at, body, end_seq, end_at in page[0]:
                while ends and ends[0][0] < seq:
                    yield from stamped(*heapq.heappop(ends))
                call = page[1].get(seq)
                yield from stamped(seq, at, [decode(parse(body))] if call is None else _starting(call))
                if call is not None and end_seq is not None:
                    heapq.heappush(ends, (end_seq, end_at, _ending(call)))
                after = seq
        while ends:
            yield from stamped(*heapq.heappop(ends))

    return merged()


def _of(call: RecordedCall, event: str, *fields: str) -> Event:
    return {"event": event, "call": call.id, **{name: getattr(call, name) for name in ("tool", *fields)}}


def _starting(call: RecordedCall) -> list[Event]:
    if call.status == "orphan":
        return _ending(call)
    found = []
    # A call can be stopped before it is judged, or after it was allowed.
    if call.reason:
        effect = call.details.get("decided", call.effect)
        found.append({**_of(call, "policy_decision", "effect", "reason", "rule"), "effect": effect})
    if call.status in ("refused", "held"):
        return [*found, _of(call, "blocked", "args", "status", "error")]
    return [*found, _of(call, "tool_call_started", "args", "approver")]


def _ending(call: RecordedCall) -> list[Event]:
    completed = _of(call, "tool_call_completed", "status", "result", "content", "error", "seconds", "usage")
    stopped = (call.error or "").startswith(("CheckFailed: ", "Halted: ", "BudgetExceeded: "))
    return [_of(call, "blocked", "args", "status", "error"), completed] if stopped else [completed]
