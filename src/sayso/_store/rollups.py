"""Summaries of the record for the console, which are quick to read however long the record is.

`fold` adds each new entry to the summaries exactly once. It keeps a cursor for each of the record's
hash chains (see `record.py`). One cursor on `seq` would miss entries on PostgreSQL, where a lower `seq`
can commit after a higher one in another chain.

The counts are of stories (see `stories.py`), each at the try that stands for it. So a later try or an
answer can take back what an earlier entry added. So can an erasure, after which a call has no project, and
no longer says which limit refused it or how its request was answered.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from sayso._model.digest import digest
from sayso._store import blanks, calls, erased_calls, requests, stories, tries
from sayso._store.calls import RecordedCall
from sayso._store.database import Database, Row, Transaction
from sayso._store.stories import HELD, OUTCOMES, Story
from sayso._text.jsontext import parse

#: Seconds in a quarter of an hour, by which calls are counted.
QUARTER = 900
#: How many sequence numbers one bitmap covers. The bitmap must fit in a positive BIGINT.
BLOCK = 62
#: The fields that have bitmap indexes, most selective first. Sessions and runs have ordinary indexes.
FACETS = ("user", "agent", "tool", "tenant", "effect")
#: The term of each call that stands for its story.
LISTED = "listed"
_DECISIONS = ("allow", "ask", "deny")
EVERYONE = ""
_BATCH, _STEP = 2000, 64
#: A chain's new entries are looked for first within this many sequence numbers of the latest cursor.
_NEAR = 500

_ENTRIES = """
SELECT seq, n, kind, session, tenant, CASE kind WHEN 'approval' THEN body END,
    CASE kind WHEN 'end' THEN (
        SELECT seq FROM entries c WHERE c.call_id = e.call_id AND c.kind = 'call' LIMIT 1
    ) END
FROM entries e WHERE seq > ? AND chain = ? AND n > ? ORDER BY seq LIMIT ?"""
_COUNT = """
INSERT INTO {0} (tenant, {1}, allowed, asked, denied, first_seq, last_seq) VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (tenant, {1}) DO UPDATE SET
    allowed = {0}.allowed + excluded.allowed,
    asked = {0}.asked + excluded.asked,
    denied = {0}.denied + excluded.denied,
    first_seq = CASE WHEN excluded.first_seq < {0}.first_seq THEN excluded.first_seq ELSE {0}.first_seq END,
    last_seq = CASE WHEN excluded.last_seq > {0}.last_seq THEN excluded.last_seq ELSE {0}.last_seq END"""
_POST = """
INSERT INTO postings (term, block, bits) VALUES (?, ?, ?)
ON CONFLICT (term, block) DO UPDATE SET bits = postings.bits | excluded.bits"""
_MOVE = """
INSERT INTO folded (chain, n, seq) VALUES (?, ?, ?)
ON CONFLICT (chain) DO UPDATE SET n = excluded.n, seq = excluded.seq"""


class _Batch(NamedTuple):
    """The entries of one chain after its number `since`. `n` and `seq` are the cursor after them."""

    chain: str
    since: int
    rows: list[Row]
    n: int
    seq: int


def term(facet: str, value: str) -> str:
    if facet == "project":
        # An erasure removes a call's folders, so the summaries keep only digests of them.
        value = digest((value.rstrip("/") or value).casefold().encode(errors="replace"))[:16]
    elif facet == "status" and value in HELD:
        value = "held"
    return f"{facet}:{value if facet == 'owner' else value.casefold()}"


_STATUS_TERMS = sorted({term("status", outcome) for outcome in OUTCOMES})


@lru_cache(256)
def _project_terms(project: str) -> list[str]:
    """A project goes by its name, its folder, or any folder above that."""
    names = [os.path.basename(project), project, *map(str, PurePath(project).parents)]
    return [term("project", name) for name in names]


def call_terms(call: RecordedCall) -> list[str]:
    found = [term(facet, value) for facet in FACETS if (value := getattr(call, facet)) is not None]
    found += [term("owner", call.tenant)] if call.tenant is not None else []
    return found + (_project_terms(call.project) if call.project else [])


def story_terms(story: Story) -> list[str]:
    """A story that was asked about and then refused is found under both decisions."""
    found = [term("status", story.outcome), term("decision", story.decision)]
    found += [term("decision", "ask")] * story.was_asked
    found += [term("cost", "yes")] * bool(story.call.usage)
    return found + ([term("approver", story.answered_by)] if story.answered_by else [])


def _terms_of(tx: Transaction, facet: str) -> Iterator[str]:
    name, sql = f"{facet}:", "SELECT min(term) FROM postings WHERE term > ? AND term < ?"
    while name := tx.rows(sql, name, f"{facet};")[0][0]:
        yield name


def _unfolded(tx: Transaction) -> tuple[list[_Batch], bool]:
    """Return the next entries to add to the summaries, and whether they are the last."""
    chains = tx.rows(
        "SELECT c.name, c.n, coalesce(f.n, 0), coalesce(f.seq, 0)"
        " FROM chains c LEFT JOIN folded f ON f.chain = c.name ORDER BY 4, 1"
    )
    near = max((row[3] for row in chains), default=0) - _NEAR
    batches: list[_Batch] = []
    room = _BATCH
    for chain, head, n, seq in chains:
        if head <= n:
            continue
        if not room:
            return batches, False
        wanted = min(head - n, room)
        # Look near the end first, so that a long-idle chain doesn't cost a scan of all the others' entries.
        rows = tx.rows(_ENTRIES, max(seq, near), chain, n, wanted)
        if near > seq and not (rows and rows[0][1] == n + 1):
            rows = tx.rows(_ENTRIES, seq, chain, n, wanted)
        # An erasure stands for hundreds of entries, so a batch ends with the first.
        wanted = next((count for count, row in enumerate(rows, 1) if row[2] == blanks.ERASURE), wanted)
        rows = rows[:wanted]
        reached = rows[-1][1] if len(rows) == wanted else head
        batches.append(_Batch(chain, n, rows, reached, rows[-1][0] if rows else seq))
        room -= wanted
        if reached < head:
            return batches, False
    return batches, True


class _Changes:
    """Changes to the counts and bitmaps, gathered so that each row is written once."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str, str, str | int], list[int]] = {}
        self._set: dict[tuple[str, int], int] = {}
        self._cleared: dict[tuple[tuple[str, ...], int], int] = {}

    def note(
        self, table: str, name: str | int, seq: int, tenant: str | None, decision: str | None, by: int = 1
    ) -> None:
        for whose in (EVERYONE, tenant) if tenant else (EVERYONE,):
            key = table, "session" if table == "activity" else "quarter", whose, name
            row = self._counts.setdefault(key, [0, 0, 0, seq, seq])
            row[3:] = min(row[3], seq), max(row[4], seq)
            if decision:
                row[_DECISIONS.index(decision)] += by

    def count(self, call: RecordedCall, decision: str | None, by: int = 1) -> None:
        self.note("hourly", int(call.time.timestamp() // QUARTER), call.seq, call.tenant, decision, by)
        if call.session:
            self.note("activity", call.session, call.seq, call.tenant, decision, by)

    def post(self, seq: int, terms: Iterable[str]) -> None:
        block, bit = divmod(seq, BLOCK)
        for name in terms:
            self._set[name, block] = self._set.get((name, block), 0) | 1 << bit

    def clear(self, seq: int, terms: Iterable[str]) -> None:
        """Clear bits that are stored. Those that are posted here are set after that."""
        key = tuple(terms), seq // BLOCK
        self._cleared[key] = self._cleared.get(key, 0) | 1 << seq % BLOCK

    def statements(self) -> Iterator[Row]:
        for key, row in self._counts.items():
            yield _COUNT.format(*key[:2]), *key[2:], *row
        for (terms, block), bits in self._cleared.items():
            for some in (terms[start : start + _STEP] for start in range(0, len(terms), _STEP)):
                where = f"block = ? AND term IN ({', '.join('?' * len(some))})"
                yield f"UPDATE postings SET bits = bits & ? WHERE {where}", ~bits, block, *some
        for posting, bits in self._set.items():
            yield _POST, *posting, bits


class _Work(NamedTuple):
    """What some entries change. The rest depends on `tries`, and is worked out as that is written.

    added     The new calls that may be tries, oldest first.
    requests  Those that were answered, or whose call has ended or been erased.
    """

    batches: list[_Batch]
    statements: list[Row]
    added: list[RecordedCall]
    requests: set[str]


def _prepare(tx: Transaction) -> tuple[_Work, bool]:
    batches, is_all = _unfolded(tx)
    work, changes = _Work(batches, [], [], set()), _Changes()
    begun, ended, erased = set(), set(), set[int]()
    for seq, _, kind, session, tenant, approval, start in (row for it in batches for row in it.rows):
        if session:
            changes.note("activity", session, seq, tenant, None)
        if kind == "call":
            begun.add(seq)
        elif start is not None:
            ended.add(start)
        elif kind == blanks.ERASURE:
            erased |= erased_calls.blanked_by(tx, seq)
        elif approval is not None:
            with suppress(KeyError, TypeError, ValueError):
                work.requests.add(str(parse(approval)["id"]))
    erasable = [it for facet in ("project", "approver", "decision") if erased for it in _terms_of(tx, facet)]
    for call in _outlines(tx, sorted(begun | ended | erased)):
        story = stories.tell(call, None)
        if call.seq in erased:
            changes.clear(call.seq, erasable)
        if call.seq in begun:
            changes.post(call.seq, call_terms(call))
            changes.count(call, None if stories.request_id(call) else story.decision)
            if stories.may_be_a_try(call):
                work.added.append(call)
        if request := stories.request_id(call):
            work.requests.add(request)
            continue
        changes.clear(call.seq, _STATUS_TERMS)
        changes.post(call.seq, story_terms(story) + [LISTED] * (call.seq in begun))
        if call.seq not in begun and (request := tries.request_of(tx, call)):
            work.requests.add(request)
    work.added.sort(key=lambda call: call.seq)
    work.statements.extend([*changes.statements(), *((_MOVE, it.chain, it.n, it.seq) for it in batches)])
    return work, is_all


def _outlines(tx: Transaction, seqs: list[int]) -> Iterator[RecordedCall]:
    for start in range(0, len(seqs), _STEP):
        for call, _ in calls.among(tx, seqs[start : start + _STEP], {}, _STEP, calls.outline):
            # A batch's results need not all be in memory at once.
            yield call.replace(result=None) if stories.may_be_a_try(call) else call


def _apply(tx: Transaction, work: _Work) -> bool:
    """Write the changes, or return False if another process has folded any of their entries first."""
    tx.lock("rollups")
    cursors = {row[0]: row[1] for row in tx.rows("SELECT chain, n FROM folded")}
    if any(cursors.get(batch.chain, 0) != batch.since for batch in work.batches):
        return False
    for statement in work.statements:
        tx.send(*statement)
    changes = _Changes()
    for request in sorted(work.requests.union(filter(None, [tries.add(tx, call) for call in work.added]))):
        _retell(tx, request, changes)
    for statement in changes.statements():
        tx.send(*statement)
    return True


def _retell(tx: Transaction, request: str, changes: _Changes) -> None:
    """Take back what the summaries say of a request's story, and add what is true now."""
    last = tries.last(tx, request)
    call = None if last is None else calls.at(tx, last, calls.outline)
    if call is None:
        return
    sql = "SELECT seq, counted FROM tries WHERE request = ? AND counted IS NOT NULL"
    for seq, counted in tx.rows(sql, request):
        if old := call if seq == last else calls.at(tx, seq, calls.outline):
            changes.count(old, counted, -1)
        changes.clear(seq, [LISTED, *_STATUS_TERMS, term("decision", "allow")])
        tx.send("UPDATE tries SET counted = NULL WHERE seq = ?", seq)
    story = stories.tell(call, requests.find(tx, request))
    changes.count(call, story.decision)
    changes.post(call.seq, [LISTED, *story_terms(story)])
    tx.send("UPDATE tries SET counted = ? WHERE seq = ?", story.decision, call.seq)


def fold(database: Database) -> bool:
    """Add a bounded number of new entries to the summaries. Return True if none was left over."""
    # Do what can be done before the writing begins, because calls wait while that lasts.
    work, is_all = database.read(_prepare)
    return not work.batches or (database.write(_apply, work) and is_all)


def forget_pruned(database: Database) -> None:
    """Remove the pruned entries from the summaries. The counts by time stay, for the charts."""
    start = f"postings.block * {BLOCK}"
    in_block = f"FROM entries WHERE seq BETWEEN {start} AND {start} + {BLOCK - 1} AND kind = 'call'"
    left = f"(SELECT CAST(sum(CAST(1 AS BIGINT) << CAST(seq - {start} AS INTEGER)) AS BIGINT) {in_block})"
    _sweep(database, "postings", "term, block", ("", 0), in_block)
    trim = f"UPDATE postings SET bits = bits & coalesce({left}, 0) WHERE term = '{LISTED}'"
    _in_batches(database, "postings", "term, block", ("", 0), trim)
    _sweep(database, "activity", "tenant, session", ("", ""), "FROM entries WHERE session = activity.session")
    _sweep(database, "tries", "fingerprint, seq", ("", 0), "FROM entries WHERE seq = tries.seq")


def _sweep(database: Database, table: str, key: str, start: Row, its_entries: str) -> None:
    _in_batches(database, table, key, start, f"DELETE FROM {table} WHERE NOT EXISTS (SELECT 1 {its_entries})")


def _in_batches(database: Database, table: str, key: str, start: Row, statement: str) -> None:
    def batch(tx: Transaction, after: Row) -> Row | None:
        tx.lock("rollups")
        keys = tx.rows(f"SELECT {key} FROM {table} WHERE ({key}) > (?, ?) ORDER BY {key} LIMIT 500", *after)
        if not keys:
            return None
        tx.run(f"{statement} AND ({key}) > (?, ?) AND ({key}) <= (?, ?)", *after, *keys[-1])
        return keys[-1]

    reached: Row | None = start
    while (reached := database.write(batch, reached)) is not None:
        time.sleep(0.005)  # Let waiting calls write.


def bitmaps(tx: Transaction, terms: list[str], after: int, before: int, most: int) -> list[tuple[int, int]]:
    """Return the last `most` blocks that have the first term, with the bits of the calls that have all."""
    others = " & coalesce((SELECT bits FROM postings WHERE term = ? AND block = p.block), 0)"
    rows = tx.rows(
        f"SELECT block, bits{others * len(terms[1:])} FROM postings p"
        f" WHERE term = ? AND block BETWEEN ? AND ? ORDER BY block DESC LIMIT {most}",
        *terms[1:],
        terms[0],
        after // BLOCK,
        (before - 1) // BLOCK,
    )
    return [(block, bits & ((1 << min(before - block * BLOCK, BLOCK)) - 1)) for block, bits in rows]


def over_time(tx: Transaction, tenant: str | None, since: float) -> list[Row]:
    """Return each quarter of an hour that had calls: its start, and the allowed, asked and denied."""
    sql = f"SELECT quarter * {QUARTER}, allowed, asked, denied FROM hourly WHERE tenant = ? AND quarter >= ?"
    return tx.rows(sql, tenant or EVERYONE, int(since // QUARTER))


def span(tx: Transaction, tenant: str | None, since: float | None, until: float | None) -> tuple[int, int]:
    """Return the sequence numbers, both excluded, between which all calls of that period lie."""
    first, last = tx.rows(
        "SELECT min(first_seq), max(last_seq) FROM hourly WHERE tenant = ? AND quarter BETWEEN ? AND ?",
        tenant or EVERYONE,
        -(2**40) if since is None else int(max(since // QUARTER, -(2**40))),
        2**40 if until is None else int(until // QUARTER),
    )[0]
    return (first or 1) - 1, (last or 0) + 1
