"""Erasing the content of a user, a tenant or a session from every table (see `tables.py`).

The work goes in short transactions, each of which leaves the record verifiable. An entry keeps the columns
that say whose it was, so an erasure that was cut short finds the rest of its work when it is run again.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from sayso._model.digest import digest
from sayso._model.values import decode
from sayso._store import (
    blanks,
    contents,
    corrections,
    gaps,
    meters,
    origins,
    pieces,
    record,
    sessions,
    steps,
    vault,
)
from sayso._store.database import Database, Row, Transaction
from sayso._text.jsontext import parse

#: What is shown in place of a text that can't be left out.
ERASED = "[erased]"
BATCH = 200
#: One query looks through this many entries at most, since users and tenants have no index.
_STRETCH = 20_000
#: Seconds between batches, in which other writers get their turn.
_PAUSE = 0.005
_COLUMNS = {"user": "user_name", "tenant": "tenant", "session": "session"}

#: Given a call's arguments, the names that a limit which counts per argument could have taken from them.
HolderNames = Callable[[dict[str, Any]], Iterable[str]]


class Subject:
    """Whose content is erased. `names` gives a "user", "tenant" or "session", and all given must match."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = dict(names)
        self.columns = {_COLUMNS[what]: name for what, name in names.items()}

    def __str__(self) -> str:
        return " and ".join(f"the {what} {name!r}" for what, name in self.names.items())

    def sql(self, table: str) -> str:
        return " AND ".join(f"{table}.{column} = ?" for column in self.columns)

    def owns(self, data: Mapping[str, Any]) -> bool:
        return all(data.get(what) == name for what, name in self.names.items())


class Entry(NamedTuple):
    seq: int
    chain: str
    n: int
    kind: str
    call: str | None
    session: str | None
    digest: str
    body: str

    def parsed(self) -> dict[str, Any]:
        with suppress(TypeError, ValueError):
            return dict(parse(self.body))
        return {}


class Found(NamedTuple):
    """What the record has of a subject, erased or not. `owners` are pairs of tenant and user."""

    sessions: set[str]
    owners: set[tuple[str, str]]


def _stretches(database: Database) -> Iterator[tuple[int, int]]:
    """Yield pairs `(after, last)` of sequence numbers that cover the record, also as it grows."""
    after, sql = 0, "SELECT min(seq) FROM entries WHERE seq > ?"
    while (first := database.read(lambda tx, seq: tx.rows(sql, seq), after)[0][0]) is not None:
        last = database.read(lambda tx: tx.rows("SELECT max(seq) FROM entries"))[0][0]
        yield first - 1, (after := min(first + _STRETCH, last))
        if after == last:
            return


def find(database: Database, subject: Subject) -> Found:
    sql = (
        "SELECT DISTINCT session, tenant, user_name FROM entries e"
        f" WHERE seq > ? AND seq <= ? AND {subject.sql('e')}"
    )
    found = Found(set(), set())
    for stretch in _stretches(database):
        for session, tenant, user in database.read(
            lambda tx, it: tx.rows(sql, *it, *subject.names.values()), stretch
        ):
            found.sessions.update([session] if session else [])
            found.owners.add((tenant or "", user or ""))
    return found


def pending(database: Database, subject: Subject) -> Iterator[list[Entry]]:
    """Yield batches of the subject's entries that are not blank yet."""
    overruling = database.read(_corrections, subject)
    # The entries that follow a call's first don't say whose they are. An entry of usage has only amounts.
    sql = f"""
        SELECT seq, chain, n, kind, call_id, session, digest, body FROM entries e
        WHERE seq > ? AND seq <= ? AND kind <> 'usage' AND (
            ({subject.sql("e")}) OR kind IN ('correction', 'lift') OR (kind <> 'call' AND EXISTS (
                SELECT 1 FROM entries c WHERE c.call_id = e.call_id AND {subject.sql("c")})))
        AND body NOT {blanks.IS_BLANK} ORDER BY seq LIMIT {BATCH}"""

    def page(tx: Transaction, after: int, last: int) -> list[Entry]:
        return [Entry(*row) for row in tx.page(sql, after, last, *[*subject.names.values()] * 2)]

    def is_theirs(entry: Entry) -> bool:
        return entry.kind not in ("correction", "lift") or entry.parsed().get("correction_id") in overruling

    for after, last in _stretches(database):
        while found := database.read(page, after, last):
            if theirs := list(filter(is_theirs, found)):
                yield theirs
            after = found[-1].seq


def _corrections(tx: Transaction, subject: Subject) -> set[str]:
    """Return the ids of the corrections of the subject's calls, runs and sessions."""

    def has(column: str, value: object) -> bool:
        sql = f"SELECT 1 FROM entries e WHERE {column} = ? AND {subject.sql('e')} LIMIT 1"
        return isinstance(value, str) and tx.row(sql, value, *subject.names.values()) is not None

    def is_theirs(it: corrections.Correction) -> bool:
        if isinstance(it.step, str) and tx.row("SELECT 1 FROM entries WHERE call_id = ? LIMIT 1", it.step):
            return has("call_id", it.step)
        return has("session", it.trace_id) or has("run", it.trace_id)

    return {it.correction_id for it in corrections.find(tx, {}, 2**62) if is_theirs(it)}


def erase(
    database: Database, subject: Subject, note: Mapping[str, Any], holder_names: HolderNames
) -> tuple[int, int]:
    """Erase the subject's content. Count the entries that had any, and the rows that no entry led to.

    `note` goes into each erasure entry.
    """
    entries = 0
    with gaps.locked(database):
        counted_for = _argument_holders(database)
        for batch in pending(database, subject):
            named = _holders_in(database, batch, holder_names) if counted_for else set()
            held = [row for name in named for row in counted_for.pop(name, ())]
            database.write(_blank, subject, batch, held, note)
            entries += len(batch)
            time.sleep(_PAUSE)
        others = _delete_owned(database, subject, "requests", "question")
        others += _delete_owned(database, subject, "grants", "terms")
        while removed := database.write(origins.erase, subject.columns, BATCH // 4):
            others += removed
        for tenant, user in find(database, subject).owners:
            pieces.sweep(database, {"tenant": tenant, "user_name": user})
        while database.write(contents.drop_unused, BATCH // 4):
            time.sleep(_PAUSE)
    return entries, others


def _blank(
    tx: Transaction, subject: Subject, batch: list[Entry], held: list[Row], note: Mapping[str, Any]
) -> None:
    """Blank some entries, and erase all that can be found only through them."""
    bodies = {entry: entry.parsed() for entry in batch}
    for table, id in sorted(held):
        meters.lock(tx, [id])
        tx.send(f"UPDATE {table} SET holder = ? WHERE id = ?", ERASED, id)
    for call in sorted({entry.call for entry in batch if entry.call}):
        steps.erase(tx, call)
        contents.erase_uses(tx, call)
        vault.forget_call(tx, call)
    for session in sorted({entry.session for entry in batch if entry.session}):
        wrote_terms = any(entry.session == session and entry.kind == "session" for entry in batch)
        _erase_session(tx, subject, session, wrote_terms)
    for entry, body in bodies.items():
        if entry.kind == "approval":
            # A standing approval has the id of its request, and may have outlived the request's session.
            tx.send("DELETE FROM grants WHERE id = ?", str(body.get("id")))
        elif entry.kind in ("correction", "lift"):
            corrections.erase(tx, body["correction_id"], ERASED)
    facts = {entry: blanks.facts_of(body) for entry, body in bodies.items()}
    # An entry that was tampered with is blanked but not named, so that `verify` still reports it.
    intact = [it for it in batch if type(it.body) is str and digest(it.body.encode()) == it.digest]
    named = [blanks.name(entry.chain, entry.n, facts[entry]) for entry in intact]
    record.append(tx, blanks.ERASURE, {"subject": subject.names, **note, "blanks": named})
    sql = "SELECT seq FROM entries WHERE chain = ? AND n = ? ORDER BY seq DESC LIMIT 1"
    erasure = tx.rows(sql, *tx.head()[:2])[0][0]
    for entry in batch:
        sql = f"UPDATE entries SET body = ? WHERE seq = ? AND body NOT {blanks.IS_BLANK}"
        tx.send(sql, blanks.text(erasure, facts[entry]), entry.seq)


def _erase_session(tx: Transaction, subject: Subject, session: str, wrote_terms: bool) -> None:
    """Erase a session's task and final text. It can't be resumed without them, so it ends."""
    if (state := sessions.state(tx, session)) is None:
        return
    terms = sessions.terms(tx, session)
    if wrote_terms or subject.owns({**terms, "session": session}):
        kept = ("agent", "user", "tenant", "model", "max_steps", "max_repairs")
        terms = {**{name: terms[name] for name in kept if name in terms}, "task": ERASED, "cwd": None}
        sessions.put(tx, session, "complete" if state[0] == "complete" else "aborted", terms)


def _pages(database: Database, table: str, column: str) -> Iterator[list[Row]]:
    sql, after = f"SELECT id, {column} FROM {table} WHERE id > ? ORDER BY id LIMIT {BATCH}", ""
    while page := database.read(lambda tx, id: tx.page(sql, id, large=(column,)), after):
        yield page
        after = page[-1][0]


def _delete_owned(database: Database, subject: Subject, table: str, column: str) -> int:
    """Delete the rows whose JSON in `column` names the subject."""

    def delete(tx: Transaction, ids: list[str]) -> None:
        for id in ids:
            tx.send(f"DELETE FROM {table} WHERE id = ?", id)
        tx.announce()

    count = 0
    for page in _pages(database, table, column):
        if ids := [id for id, text in page if subject.owns(parse(text))]:
            database.write(delete, ids)
            count += len(ids)
    return count


def _argument_holders(database: Database) -> dict[str, list[Row]]:
    """Return the table and id of each meter and bucket that counts for an argument's value, by that value."""
    found: dict[str, list[Row]] = {}
    for table in ("meters", "buckets"):
        for page in _pages(database, table, "holder"):
            for id, holder in page:
                # The id of a session's or a user's meter has the plain digest of that name.
                if holder not in (None, ERASED) and digest(holder.encode())[:32] not in id:
                    found.setdefault(holder, []).append((table, id))
    return found


def _holders_in(database: Database, batch: list[Entry], holder_names: HolderNames) -> set[str]:
    found: set[str] = set()
    for entry in batch:
        # Damaged arguments name nobody, and must not stop the erasure.
        with suppress(KeyError, TypeError, ValueError, pieces.Damaged):
            found.update(holder_names(decode(parse(database.read(pieces.joined, entry.body))["args"])))
    return found
