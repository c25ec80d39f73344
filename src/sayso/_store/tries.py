"""The table that links the tries of each story (see `stories.py`), so that the console needn't search."""

from __future__ import annotations

from sayso._store import calls, requests, stories
from sayso._store.calls import RecordedCall
from sayso._store.database import Transaction
from sayso._store.stories import Story

_NEIGHBOUR = "SELECT seq, request, ran FROM tries WHERE fingerprint = ? AND seq {} ? ORDER BY seq {} LIMIT 1"


def add(tx: Transaction, outline: RecordedCall) -> str | None:
    """Add a call that may be a try, and return its story's request if it has one."""
    request, key, ran = stories.request_id(outline), stories.fingerprint(outline), stories.has_run(outline)
    if request is None:
        earlier = tx.row(_NEIGHBOUR.format("<", "DESC"), key, outline.seq)
        if earlier and not earlier[2] and stories.is_made_again(requests.find(tx, earlier[1]), outline.time):
            request = earlier[1]
    elif not ran and (later := tx.row(_NEIGHBOUR.format(">", "ASC"), key, outline.seq)) and not later[1]:
        # On PostgreSQL the next try may be in another chain, and so have been added first.
        made = calls.at(tx, later[0], calls.outline)
        if made and stories.is_made_again(requests.find(tx, request), made.time):
            tx.run("UPDATE tries SET request = ? WHERE seq = ?", request, later[0])
    # A call that names no request has been counted as if it stood alone.
    counted = None if stories.request_id(outline) else stories.tell(outline, None).decision
    sql = "INSERT INTO tries (seq, request, fingerprint, ran, counted) VALUES (?, ?, ?, ?, ?)"
    tx.run(f"{sql} ON CONFLICT DO NOTHING", outline.seq, request, key, int(ran), counted)
    return request


def last(tx: Transaction, request: str) -> int | None:
    """Return the `seq` of the try that stands for a request's story."""
    row = tx.row("SELECT seq FROM tries WHERE request = ? ORDER BY ran DESC, seq DESC LIMIT 1", request)
    return None if row is None else int(row[0])


def request_of(tx: Transaction, call: RecordedCall) -> str | None:
    if not stories.may_be_a_try(call):
        return None
    row = tx.row("SELECT request FROM tries WHERE seq = ?", call.seq)
    return None if row is None else row[0]


def story_of(tx: Transaction, call: RecordedCall) -> Story:
    """Return the story that a call is part of. One that is not in the table yet stands alone."""
    if (request := request_of(tx, call)) is None:
        request = stories.request_id(call)
    elif (seq := last(tx, request)) not in (None, call.seq):
        call = calls.at(tx, seq or 0, calls.salvaged) or call
    return stories.tell(call, requests.find(tx, request) if request else None)


def listed(tx: Transaction, call: RecordedCall, column: str | None = None) -> Story | None:
    """Return a call's story, or None if a list shows that at another try.

    A list of one "run" or "session", as `column` says, shows it at the last try that was made there.
    """
    story = story_of(tx, call)
    if story.call.seq == call.seq:
        return story
    if column is None or getattr(story.call, column) == getattr(call, column):
        return None
    sql = f"SELECT max(seq) FROM tries JOIN entries USING (seq) WHERE request = ? AND {column} = ?"
    return story if tx.rows(sql, request_of(tx, call), getattr(call, column))[0][0] == call.seq else None


def others(tx: Transaction, call: RecordedCall, most: int) -> tuple[list[RecordedCall], int]:
    """Return the first `most` other tries of a call's story, in outline, and how many there are."""
    if (request := request_of(tx, call)) is None:
        return [], 0
    rest = "FROM tries WHERE request = ? AND seq <> ?"
    seqs = [row[0] for row in tx.rows(f"SELECT seq {rest} ORDER BY seq LIMIT ?", request, call.seq, most)]
    found = [it for it, _ in calls.among(tx, seqs, {}, most, calls.outline)]
    return found[::-1], tx.rows(f"SELECT count(*) {rest}", request, call.seq)[0][0]
