"""Every entry of the record, once and in order, for a reader that stops and goes on later.

On PostgreSQL an entry can commit after one with a higher `seq`, so no single number says what has been read.
Within one hash chain (see `record.py`) entries do commit in order. A cursor therefore holds the last entry
that was read from each chain. Of the entries that one snapshot shows, those with a lower `seq` come first,
so an entry always follows those that had committed before it was written.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sayso._model.errors import InputError, SaysoError, StoreError
from sayso._model.text import warn
from sayso._model.times import moment
from sayso._model.values import decode
from sayso._store import record
from sayso._store.calls import damaged
from sayso._store.database import Database, Row, Transaction
from sayso._text.jsontext import parse

_PAGE = 1000
#: A chain's next entry is first looked for within this many sequence numbers of the latest that was read.
_NEAR = 1000
_POLL_SECONDS = 0.2
_HASH_DIGITS = 8
_PLACE = rf"_([\w-]+?)\.([0-9]{{1,18}})\.([0-9]{{1,18}})\.([0-9a-f]{{{_HASH_DIGITS}}})"
_CURSOR = re.compile(rf"v1\.([0-9]{{1,18}})((?:{_PLACE})*+)", re.ASCII)
_ENTRIES = """
SELECT body, chain, n, seq, hash, at, kind, call_id, tool, run, session, agent, user_name, tenant, effect
FROM entries WHERE seq >= ? ORDER BY seq LIMIT ?"""
_NAMES = ("kind", "call", "tool", "run", "session", "agent", "user", "tenant", "effect")
_NEXT = "SELECT seq, n FROM entries WHERE seq > ? AND chain = ? AND n > ? ORDER BY seq LIMIT 1"


class Place(NamedTuple):
    """The last entry that was read from a chain. The start of its hash shows if it has been replaced."""

    n: int = 0
    seq: int = 0
    hash: str = ""


_START = Place()


@dataclass
class Cursor:
    """How far a reader has come. Users store its text, so that form must stay readable."""

    places: dict[str, Place] = field(default_factory=dict)
    #: How many entries ahead are pruned and known to be, such as those pruned before the reader began.
    pruned: int = 0

    def __str__(self) -> str:
        places = (f"_{chain}.{it.n}.{it.seq}.{it.hash}" for chain, it in self.places.items())
        return f"v1.{self.pruned}{''.join(places)}"

    @classmethod
    def parse(cls, text: str) -> Cursor:
        if not (match := _CURSOR.fullmatch(text.removeprefix("\ufeff").strip())):
            raise InputError(f"{text[:60]!r} is not a cursor; give the whole `cursor` of the last event read")
        places = {
            chain: Place(int(n), int(seq), hash) for chain, n, seq, hash in re.findall(_PLACE, match[2])
        }
        return cls(places, int(match[1]))


class _Reader:
    def __init__(self, cursor: Cursor | None) -> None:
        self._is_new = cursor is None
        self.cursor = cursor or Cursor()
        #: The `seq` of the entry that follows a place in a chain, since finding it can take a long scan.
        self._next: dict[tuple[str, Place], int] = {}

    def page(self, tx: Transaction) -> tuple[list[Row], int]:
        """Return the next unread entries, and how many entries ahead are pruned."""
        self._check_places(tx)
        places, pruned, behind = self.cursor.places, 0, []
        for chain, head in tx.rows("SELECT name, n FROM chains"):
            if head > (place := places.get(chain, _START)).n:
                sql = "SELECT first_n, last_n FROM gaps WHERE chain = ? AND last_n > ?"
                gone = sum(last - max(first - 1, place.n) for first, last in tx.rows(sql, chain, place.n))
                pruned += gone
                if head - place.n > gone:
                    behind.append((chain, place))
        if not self._is_new and (lost := pruned - self.cursor.pruned) > 0:
            raise SaysoError(
                f"a prune has removed entries that come after this cursor, {lost:,} in all;"
                f" to go on without them, use --after {replace(self.cursor, pruned=pruned)}"
            )
        self._next = {key: self._next.get(key) or self._find_next(tx, *key) for key in behind}
        if not behind:
            return [], pruned
        rows = tx.page(_ENTRIES, min(self._next.values()), _PAGE)
        unread = (row for row in rows if row[2] > places.get(row[1], _START).n)
        return list(record.whole(tx, unread, 0)), pruned

    def _check_places(self, tx: Transaction) -> None:
        """Raise unless each entry that the cursor names is still in the record, or was pruned from it."""
        if not (places := self.cursor.places):
            return
        sql = f"SELECT chain, n, seq, hash FROM entries WHERE seq IN ({', '.join('?' * len(places))})"
        rows = tx.rows(sql, *(place.seq for place in places.values()))
        found = {chain: Place(n, seq, hash[:_HASH_DIGITS]) for chain, n, seq, hash in rows}
        in_gap = "SELECT 1 FROM gaps WHERE chain = ? AND last_n >= ? AND first_n <= ?"
        for chain, place in places.items():
            if found.get(chain) != place and not tx.row(in_gap, chain, place.n, place.n):
                raise SaysoError(
                    f"the entry that this cursor points to (seq {place.seq}) is not in the record: the store"
                    " was restored from an earlier backup, or is another store. Read again without --after,"
                    " and drop the events whose `hash` you have already"
                )

    def _find_next(self, tx: Transaction, chain: str, place: Place) -> int:
        # Look near the end first, so that a long-idle chain doesn't cost a scan of all the others' entries.
        near = max((it.seq for it in self.cursor.places.values()), default=0) - _NEAR
        row = tx.row(_NEXT, max(place.seq, near), chain, place.n)
        if near > place.seq and not (row and row[1] == place.n + 1):
            row = tx.row(_NEXT, place.seq, chain, place.n)
        if row is None:
            raise SaysoError(f"entry {place.n + 1} of chain {chain} is missing; run `sayso verify`")
        return int(row[0])

    def events(self, rows: list[Row], pruned: int) -> Iterator[dict[str, Any]]:
        """Move the cursor over a page, and yield each entry with the cursor that follows it."""
        cursor, self._is_new = self.cursor, False
        cursor.pruned = pruned
        for body, chain, n, seq, hash, at, *columns in rows:
            if (skipped := n - cursor.places.get(chain, _START).n - 1) > cursor.pruned:
                raise SaysoError(f"entry {n - 1} of chain {chain} is missing; run `sayso verify`")
            cursor.pruned -= skipped
            cursor.places[chain] = Place(n, seq, hash[:_HASH_DIGITS])
            named = dict(zip(_NAMES, columns, strict=True))
            yield {
                "seq": seq,
                "time": moment(at),
                **{name: value for name, value in named.items() if value is not None},
                "data": _data(seq, named["kind"], body),
                "hash": hash,
                "cursor": str(cursor),
            }


def _data(seq: int, kind: str, body: str) -> Any:
    """An entry's body, with the values that are stored with their types decoded."""
    try:
        data = parse(body)
        if kind in ("session", "message", "observation"):
            return decode(data)
        return {name: decode(it) if name in ("args", "result") else it for name, it in data.items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise damaged(seq) from error


def entries(database: Database, after: str | None, follow: bool) -> Iterator[dict[str, Any]]:
    """Yield the entries after a cursor. With `follow`, wait for new ones, also through an outage."""
    reader = _Reader(None if after is None else Cursor.parse(after))
    # A store that can't be read at all is more likely misnamed than away, so this first read may raise.
    rows, pruned = database.read(reader.page)
    while rows or follow:
        yield from reader.events(rows, pruned)
        if not rows:
            time.sleep(_POLL_SECONDS)
        rows, pruned = _patiently(database, reader) if follow else database.read(reader.page)


def _patiently(database: Database, reader: _Reader) -> tuple[list[Row], int]:
    warned = False
    while True:
        try:
            return database.read(reader.page)
        except StoreError as error:
            if not warned:
                warn(f"waiting for the store: {error}")
            warned = True
            time.sleep(_POLL_SECONDS * 5)
