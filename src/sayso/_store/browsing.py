"""Reading the record a page at a time, newest first, with a bound on the work that each page takes.

Each query returns a page and the `before` value for the next page, or None at the end. Given a
`tenant`, a query returns nothing that belongs to another tenant.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sayso._model.times import moment
from sayso._model.values import decode, readable
from sayso._store import calls, record, rollups
from sayso._store.calls import RecordedCall
from sayso._store.database import PAGE_BYTES, Transaction
from sayso._store.rollups import BLOCK, EVERYONE, FACETS
from sayso._text.jsontext import dump, parse

#: Pass this as `before` to get the first page.
END = 2**62
_STEP, _BLOCKS, _ROUNDS = 64, 8, 32
#: One page of a search reads at most about this much text.
_MOST_READ = 8 * PAGE_BYTES


def search(
    tx: Transaction, given: Mapping[str, Any], before: int, size: int, indexed: bool
) -> tuple[list[RecordedCall], int | None]:
    """Find calls that pass the filters of `calls.page` and contain the filter `text`.

    The work is bounded, so a page may be short without being the last. `indexed` says that the
    summaries in `rollups` are up to date and may be used.
    """
    filters = {name: value for name, value in given.items() if value is not None}
    text = filters.pop("text", "").casefold()
    if text and text.isascii():
        filters["may_hold"] = f"%{calls.escape_like(dump(text)[1:-1])}%"
    after = 0
    if indexed and ("since" in filters or "until" in filters):
        after, latest = rollups.span(tx, filters.get("tenant"), filters.get("since"), filters.get("until"))
        before = min(before, latest)
    found: list[RecordedCall] = []
    room, unread = PAGE_BYTES, _MOST_READ
    for _ in range(_ROUNDS):
        seqs, rest = _candidates(tx, filters, after, before, indexed)
        for call, length in calls.among(tx, seqs, filters, _STEP):
            if not text or any(text in piece.casefold() for piece in _texts([call.tool, call.args])):
                if len(found) == size or room <= 0:
                    return found, call.seq + 1
                found.append(call)
                room -= length
            if (unread := unread - length) <= 0:
                return found, call.seq
        if rest is None:
            return found, None
        before = rest
    return found, before


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(readable(value))


def _candidates(
    tx: Transaction, filters: Mapping[str, Any], after: int, before: int, indexed: bool
) -> tuple[list[int], int | None]:
    """Return the next sequence numbers that may pass `filters`, using the best available index."""
    named = [name for name in ("run", "session") if name in filters][:1]
    exact = [name for name in FACETS if name in filters and not (name == "tool" and "*" in filters[name])]
    if exact and indexed and not named:
        return _from_bitmaps(tx, [rollups.term(name, filters[name]) for name in exact], after, before)
    where = "".join(f" AND {name} = ?" for name in named)
    sql = f"SELECT seq FROM entries WHERE kind = 'call' AND seq > ? AND seq < ?{where} ORDER BY seq DESC"
    rows = tx.rows(f"{sql} LIMIT {_STEP}", after, before, *(filters[name] for name in named))
    return [row[0] for row in rows], rows[-1][0] if len(rows) == _STEP else None


def _from_bitmaps(tx: Transaction, terms: list[str], after: int, before: int) -> tuple[list[int], int | None]:
    """Return the next sequence numbers of calls that have all of `terms`, and where to go on."""
    others = " & coalesce((SELECT bits FROM postings WHERE term = ? AND block = p.block), 0)"
    rows = tx.rows(
        f"SELECT block, bits{others * len(terms[1:])} FROM postings p"
        f" WHERE term = ? AND block BETWEEN ? AND ? ORDER BY block DESC LIMIT {_BLOCKS}",
        *terms[1:],
        terms[0],
        after // BLOCK,
        (before - 1) // BLOCK,
    )
    seqs = []
    for block, bits in rows:
        while bits:
            bit = bits.bit_length() - 1
            bits ^= 1 << bit
            if (seq := block * BLOCK + bit) < before:
                seqs.append(seq)
                if len(seqs) == _STEP:
                    return seqs, seq
    return seqs, rows[-1][0] * BLOCK if len(rows) == _BLOCKS else None


class Activity(NamedTuple):
    """A session's call counts, with the time and scope of its latest entry."""

    id: str
    allowed: int
    asked: int
    denied: int
    updated: datetime
    agent: str | None
    user: str | None
    tenant: str | None
    status: str
    task: str | None


def sessions(
    tx: Transaction, tenant: str | None, before: int, size: int, only: str | None = None
) -> tuple[list[Activity], int | None]:
    """List sessions, latest activity first. One whose latest entry has been pruned is left out."""
    rows = tx.rows(
        "SELECT a.last_seq, a.session, a.allowed, a.asked, a.denied, e.at, e.agent, e.user_name, e.tenant,"
        " s.status, s.terms, e.kind FROM (SELECT * FROM activity WHERE tenant = ? AND"
        f" {'last_seq <' if only is None else 'session ='} ? ORDER BY last_seq DESC LIMIT ?) AS a"
        " LEFT JOIN entries e ON e.seq = a.last_seq LEFT JOIN sessions s ON s.id = a.session"
        " ORDER BY a.last_seq DESC",
        tenant or EVERYONE,
        before if only is None else only,
        size + 1,
    )
    found = []
    for _, name, allowed, asked, denied, at, agent, user, owner, status, text, kind in rows[:size]:
        terms = parse(text or "{}")
        # Two tenants may use the same session id, so don't show one the other's status or task.
        if status is None or tenant not in (None, terms.get("tenant")):
            status, terms = "complete" if status is None and kind == "session" else "open", {}
        if at is not None:
            counts = allowed, asked, denied
            found.append(Activity(name, *counts, moment(at), agent, user, owner, status, terms.get("task")))
    return found, rows[size - 1][0] if len(rows) > size else None


class TimelineEntry(NamedTuple):
    """One thing that happened in a session: a `call`, or an entry of another `kind` with its `body`."""

    time: datetime
    kind: str
    call: RecordedCall | None
    body: dict[str, Any]


def timeline(
    tx: Transaction, tenant: str | None, session: str, before: int, size: int
) -> tuple[list[TimelineEntry], int | None]:
    whose = [] if tenant is None else [tenant]
    rows = tx.page(
        "SELECT seq, at, kind, CASE WHEN kind = 'call' THEN '{}' ELSE body END AS body FROM entries"
        f" WHERE session = ? AND seq < ?{' AND tenant = ?' * len(whose)} ORDER BY seq DESC LIMIT ?",
        session,
        before,
        *whose,
        size,
    )
    made = calls.among(tx, [row[0] for row in rows if row[2] == "call"], {}, size)
    found, room = [], PAGE_BYTES
    for seq, at, kind, body in record.whole(tx, rows, 3):
        call, length = next(made) if kind == "call" else (None, len(body))
        found.append(TimelineEntry(moment(at), kind, call, decode(parse(body))))
        before, room = seq, room - length
        if room <= 0:
            break
    more = f"SELECT 1 FROM entries WHERE session = ? AND seq < ?{' AND tenant = ?' * len(whose)} LIMIT 1"
    return found, before if tx.row(more, session, before, *whose) else None
