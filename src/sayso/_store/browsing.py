"""Reading the record a page at a time, newest first, with a bound on the work that each page takes.

Each query returns a page and the `before` value for the next page, or None at the end. Given a
`tenant`, a query returns nothing that belongs to another tenant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from sayso._model.errors import StoreError
from sayso._model.times import moment
from sayso._model.values import decode, readable
from sayso._store import calls, record, rollups, tries
from sayso._store.calls import RecordedCall
from sayso._store.database import PAGE_BYTES, Row, Transaction
from sayso._store.rollups import BLOCK, EVERYONE, FACETS
from sayso._store.stories import Story
from sayso._text.jsontext import dump, parse

#: Pass this as `before` to get the first page.
END = 2**62
_STEP, _BLOCKS, _ROUNDS = 64, 8, 32
#: One page of a search reads at most about this much text.
_MOST_READ = 8 * PAGE_BYTES

T = TypeVar("T")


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
    exact = [name for name in FACETS if name in filters and not (name == "tool" and "*" in filters[name])]
    terms = [rollups.term(name, filters[name]) for name in exact]

    def pick(call: RecordedCall) -> RecordedCall | None:
        is_found = not text or any(text in piece.casefold() for piece in texts([call.tool, call.args]))
        return call if is_found else None

    return find(tx, filters, terms, before, size, indexed, pick, calls.whole)


def find(
    tx: Transaction,
    filters: Mapping[str, Any],
    terms: list[str],
    before: int,
    size: int,
    indexed: bool,
    pick: Callable[[RecordedCall], T | None],
    read: calls.Reader,
) -> tuple[list[T], int | None]:
    """Return what `pick` makes of the calls that pass `filters`. It may take only those that have `terms`."""
    after = 0
    if indexed and ("since" in filters or "until" in filters):
        after, latest = rollups.span(tx, filters.get("tenant"), filters.get("since"), filters.get("until"))
        before = min(before, latest)
    found: list[T] = []
    room, unread = PAGE_BYTES, _MOST_READ
    for _ in range(_ROUNDS):
        seqs, rest = _candidates(tx, filters, terms if indexed else [], after, before)
        for call, length in calls.among(tx, seqs, filters, _STEP, read):
            if (picked := pick(call)) is not None:
                if len(found) == size or room <= 0:
                    return found, call.seq + 1
                found.append(picked)
                room -= length
            if (unread := unread - length) <= 0:
                return found, call.seq
        if rest is None:
            return found, None
        before = rest
    return found, before


def texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)
    else:
        yield str(readable(value))


def _candidates(
    tx: Transaction, filters: Mapping[str, Any], terms: list[str], after: int, before: int
) -> tuple[list[int], int | None]:
    """Return the next sequence numbers that may pass `filters`, using the best available index."""
    named = [name for name in ("run", "session") if name in filters][:1]
    if terms and not named:
        return _from_bitmaps(tx, terms, after, before)
    where = "".join(f" AND {name} = ?" for name in named)
    sql = f"SELECT seq FROM entries WHERE kind = 'call' AND seq > ? AND seq < ?{where} ORDER BY seq DESC"
    rows = tx.rows(f"{sql} LIMIT {_STEP}", after, before, *(filters[name] for name in named))
    return [row[0] for row in rows], rows[-1][0] if len(rows) == _STEP else None


def _from_bitmaps(tx: Transaction, terms: list[str], after: int, before: int) -> tuple[list[int], int | None]:
    """Return the next sequence numbers of calls that have all of `terms`, and where to go on."""
    rows = rollups.bitmaps(tx, terms, after, before, _BLOCKS)
    seqs = []
    for block, bits in rows:
        while bits:
            bit = bits.bit_length() - 1
            bits ^= 1 << bit
            seqs.append(block * BLOCK + bit)
            if len(seqs) == _STEP:
                return seqs, seqs[-1]
    return seqs, rows[-1][0] * BLOCK if len(rows) == _BLOCKS else None


class Activity(NamedTuple):
    """A session's call counts, with the time and scope of its latest entry.

    `project` and `transcript`, which is the path of its host's own log, are those of its first call.
    """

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
    began: datetime
    last_seq: int
    project: str | None
    transcript: str | None


def sessions(
    tx: Transaction, tenant: str | None, before: int, size: int, only: str | None = None
) -> tuple[list[Activity], int | None]:
    """List sessions, latest activity first. One whose latest entry has been pruned is left out."""
    rows = tx.rows(
        "SELECT a.last_seq, a.session, a.allowed, a.asked, a.denied, e.at, e.agent, e.user_name, e.tenant,"
        " s.status, s.terms, e.kind,"
        " (SELECT min(seq) FROM entries WHERE session = a.session AND seq >= a.first_seq)"
        " FROM (SELECT * FROM activity WHERE tenant = ? AND"
        f" {'last_seq <' if only is None else 'session ='} ? ORDER BY last_seq DESC LIMIT ?) AS a"
        " LEFT JOIN entries e ON e.seq = a.last_seq LEFT JOIN sessions s ON s.id = a.session"
        " ORDER BY a.last_seq DESC",
        tenant or EVERYONE,
        before if only is None else only,
        size + 1,
    )
    found = []
    for seq, name, allowed, asked, denied, at, agent, user, owner, status, text, kind, start in rows[:size]:
        terms = parse(text or "{}")
        # Two tenants may use the same session id, so don't show one the other's status or task.
        if status is None or tenant not in (None, terms.get("tenant")):
            status, terms = "complete" if status is None and kind == "session" else "open", {}
        if at is not None:
            began = tx.rows("SELECT at FROM entries WHERE seq = ?", start)[0][0]
            call = calls.first(tx, {"session": name, "tenant": tenant}, calls.outline)
            found.append(
                Activity(
                    id=name,
                    allowed=allowed,
                    asked=asked,
                    denied=denied,
                    updated=moment(at),
                    agent=agent,
                    user=user,
                    tenant=owner,
                    status=status,
                    task=terms.get("task"),
                    began=moment(began),
                    last_seq=seq,
                    project=call.project if call else terms.get("cwd"),
                    transcript=call.details.get("transcript") if call else None,
                )
            )
    return found, rows[size - 1][0] if len(rows) > size else None


class TimelineEntry(NamedTuple):
    """One thing in a session: a call's `story`, or an entry of another `kind` with its `body`."""

    time: datetime
    kind: str
    story: Story | None
    body: dict[str, Any]


class Timeline(NamedTuple):
    """A stretch of a session, oldest first, with the `before` and `after` of the stretches around it."""

    entries: list[TimelineEntry]
    earlier: int | None
    later: int | None


def timeline(
    tx: Transaction, tenant: str | None, session: str, before: int, after: int | None, size: int
) -> Timeline | None:
    """Return the entries that follow `after`, or else those that lead up to `before`, if there are any."""
    whose = [session] if tenant is None else [session, tenant]
    theirs = f"FROM entries WHERE session = ?{' AND tenant = ?' * (tenant is not None)} AND seq"
    rows = tx.page(
        f"SELECT seq, at, kind, CASE WHEN kind = 'call' THEN '{{}}' ELSE body END AS body {theirs}"
        f" {'< ? ORDER BY seq DESC' if after is None else '> ? ORDER BY seq'} LIMIT ?",
        *whose,
        before if after is None else after,
        size,
    )
    found: dict[int, TimelineEntry | None] = {}
    room = PAGE_BYTES
    for row in rows:
        found[row[0]], length = _timeline_entry(tx, row)
        if (room := room - length) <= 0:
            break
    if not found:
        return None
    first, last = min(found), max(found)
    return Timeline(
        [entry for seq in sorted(found) if (entry := found[seq])],
        first if tx.row(f"SELECT 1 {theirs} < ? LIMIT 1", *whose, first) else None,
        last if tx.row(f"SELECT 1 {theirs} > ? LIMIT 1", *whose, last) else None,
    )


def _timeline_entry(tx: Transaction, row: Row) -> tuple[TimelineEntry | None, int]:
    """Return what a timeline shows for an entry, which is nothing if a story tells of it, and its size."""
    seq, at, kind, text = row
    if kind == "call":
        call, length = next(calls.among(tx, [seq], {}, 1, calls.salvaged))
        story = tries.listed(tx, call, "session")
        return story and TimelineEntry(call.time, kind, story, {}), length
    try:
        text = next(record.whole(tx, [row], 3))[3]
        body = dict(decode(parse(text)))
    except (StoreError, AttributeError, TypeError, ValueError):
        return TimelineEntry(moment(at), "damaged", None, {"seq": seq}), 0
    is_told = kind == "approval" and tries.last(tx, str(body.get("id"))) is not None
    return None if is_told else TimelineEntry(moment(at), kind, None, body), len(text)


def is_shared(tx: Transaction, tenant: str, session: str) -> bool:
    """Return whether a session has any entry that is not this tenant's."""
    sql = "SELECT 1 FROM entries WHERE session = ? AND (tenant IS NULL OR tenant <> ?) LIMIT 1"
    return tx.row(sql, session, tenant) is not None
