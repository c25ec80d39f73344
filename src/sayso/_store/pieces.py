"""Pieces: the parts of large arguments, each stored once for its tenant and user.

A piece is a stretch of an entry's JSON text, such as one message. In its place the entry has a reference,
`{"$":"DIGEST"}`, which no caller's value is encoded as. So an entry's hash covers its pieces, and putting
them back gives the very text that the entry would have had.

The references to a long list's items are gathered into pieces in turn, and so on up, which leaves the entry
with a few dozen. A group ends at a reference whose own checksum says so, and not at a position. Lists that
have most items in common, as a conversation has before and after it is trimmed, then share most groups.

One rule holds throughout: if a piece is stored, so are all that it refers to. A writer therefore looks no
further down than the first piece that it finds, and `sweep` removes the highest pieces first.
"""

from __future__ import annotations

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

from sayso._model.call import Scope
from sayso._model.errors import StoreError
from sayso._model.memo import LARGE, Memo, is_large
from sayso._store.batches import among
from sayso._store.database import PAGE_BYTES, Database, Row, Transaction
from sayso._text.jsontext import dump

#: How the text of an entry that has references begins, and the same as a pattern for LIKE.
_MARK = '{"$shared":1,'
HAS_PIECES = f"LIKE '{_MARK}%'"
_OPEN, _CLOSE = '{"$":"', '"}'
_REFERENCE = re.compile(r'\{"\$":"([\w-]{28})"\}')
#: A list's item with less text than this stays in its group, since a row would cost more than it saves.
_SMALLEST = 96
#: One reference in this many ends a group, and no group has more than `_LONGEST`.
_ONE_IN, _LONGEST = 4, 32
_LOCK = "pieces"
_SELECT = "SELECT digest, tenant, user_name, height, body FROM pieces"
_BATCH = 200


class Damaged(StoreError):
    """A piece that an entry needs was changed or removed."""


class Piece(NamedTuple):
    digest: str
    tenant: str
    user: str
    height: int
    body: str

    def is_intact(self) -> bool:
        typed = [type(field) for field in self] == [str, str, str, int, str]
        return typed and self.digest == _digest(dump([self.tenant, self.user]), self.height, self.body)


def _digest(owner: str, height: int, body: str) -> str:
    return urlsafe_b64encode(blake2b(f"{owner}{height} {body}".encode(), digest_size=21).digest()).decode()


class _Splitter:
    """Writes a value as JSON text with references, and keeps what is needed to store the pieces."""

    def __init__(self, scope: Scope) -> None:
        self.owner = (scope.tenant or "", scope.user or "")
        self._owner_text = dump(self.owner)
        self._memo = Memo("piece", *self.owner)
        #: By reference, the value of each piece of height 0, and the height and text of each other piece.
        self.leaves: dict[str, Any] = {}
        self.groups: dict[str, tuple[int, str]] = {}
        self._height = 0

    def fields(self, data: Mapping[str, Any]) -> str:
        parts = (f"{dump(key)}:{self._field(key, value)}" for key, value in data.items())
        return "{" + ",".join(parts) + "}"

    def _field(self, key: str, value: Any) -> str:
        if key == "$object":
            return f"[{dump(value[0])},{self._field('', value[1])}]"
        if not is_large(value):
            return dump(value)
        if type(value) is list:
            return f"[{self._items(value)}]"
        if type(value) is dict:
            text = self.fields(value)
            return self._group(self._height + 1, text) if len(text) >= LARGE else text
        self.leaves[reference := self._memo.one(value, self._leaf)] = value
        return reference

    def _leaf(self, value: Any) -> str:
        text = dump(value)
        return text if len(text) < _SMALLEST else _OPEN + _digest(self._owner_text, 0, text) + _CLOSE

    def _group(self, height: int, text: str) -> str:
        reference = _OPEN + _digest(self._owner_text, height, text) + _CLOSE
        self.groups[reference], self._height = (height, text), max(self._height, height)
        return reference

    def _items(self, items: list[Any]) -> str:
        """Return the references for a list. Each height's last group may still grow, so it is no piece."""
        level = self._memo.each(items, self._leaf)
        self.leaves.update(zip(level, items, strict=True))
        unfinished: list[str] = []
        height = 0
        while level:
            height, start, above = height + 1, 0, []
            for end, text in enumerate(level, 1):
                if end - start > 1 and (crc32(text.encode()) % _ONE_IN == 0 or end - start == _LONGEST):
                    above.append(self._group(height, ",".join(level[start:end])))
                    start = end
            unfinished[:0], level = level[start:], above
        return ",".join(unfinished)

    def piece(self, digest: str) -> Piece:
        reference = _OPEN + digest + _CLOSE
        height, text = self.groups.get(reference) or (0, dump(self.leaves[reference]))
        return Piece(digest, *self.owner, height, text)


def store(tx: Transaction, body: Mapping[str, Any], scope: Scope) -> str:
    """Return an entry's text. If its `args` are large, store those of their pieces that are new."""
    if "args" not in body or not is_large(body["args"]):
        return dump(body)
    splitter = _Splitter(scope)
    args = splitter.fields(body["args"])
    fields = (f"{dump(key)}:{args if key == 'args' else dump(value)}" for key, value in body.items())
    tx.lock_shared(_LOCK)
    new: dict[str, Piece] = {}
    wanted = set(_REFERENCE.findall(args))
    while wanted:
        found = [splitter.piece(digest) for digest in missing(tx, wanted)]
        new.update((piece.digest, piece) for piece in found)
        wanted = _below(found) - new.keys()
    # Rows go in in one order, so that two transactions on PostgreSQL can't deadlock.
    for piece in sorted(new.values()):
        tx.send(
            "INSERT INTO pieces (digest, tenant, user_name, height, body) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            *piece,
        )
    return _MARK + ",".join(fields) + "}"


def references(text: str) -> set[str]:
    """Return the digests of the pieces that an entry's stored text refers to directly."""
    return set(_REFERENCE.findall(text)) if text.startswith(_MARK) else set()


def _below(found: Iterable[Piece]) -> set[str]:
    return {digest for piece in found if piece.height for digest in _REFERENCE.findall(piece.body)}


def missing(tx: Transaction, digests: set[str]) -> set[str]:
    return digests - {row[0] for row in among(tx, "SELECT digest FROM pieces WHERE digest", digests)}


def joined(tx: Transaction, text: str) -> str:
    """Return an entry's stored text with its pieces put back."""
    if not text.startswith(_MARK):
        return text
    known: dict[str, Piece] = {}
    wanted = references(text)
    while wanted:
        found = [
            it for it in map(Piece._make, among(tx, f"{_SELECT} WHERE digest", wanted)) if it.is_intact()
        ]
        known.update((piece.digest, piece) for piece in found)
        if not wanted <= known.keys():
            raise Damaged("shared content of the record was changed or removed; run `sayso verify`")
        wanted = _below(found) - known.keys()
    return "{" + _expanded(text.removeprefix(_MARK), known)


def _expanded(text: str, known: Mapping[str, Piece]) -> str:
    parts = _REFERENCE.split(text)
    parts[1::2] = [
        _expanded(it.body, known) if it.height else it.body for it in map(known.__getitem__, parts[1::2])
    ]
    return "".join(parts)


def first_damage(database: Database) -> str | None:
    """Check that each piece fits its digest, and that all that it refers to is there."""

    def check(tx: Transaction, after: str) -> tuple[str | None, str | None]:
        sql = f"{_SELECT} WHERE digest > ? ORDER BY digest LIMIT 1000"
        page = [Piece(*row) for row in tx.page(sql, after)]
        for piece in page:
            if not piece.is_intact():
                return None, f"the shared content {piece.digest} was changed"
        if lost := missing(tx, _below(page)):
            return None, f"the shared content {min(lost)} was removed"
        return (page[-1].digest if page else None), None

    after: str | None = ""
    problem = None
    while after is not None:
        after, problem = database.read(check, after)
    return problem


def sweep(database: Database, whose: Mapping[str, str]) -> None:
    """Remove the pieces that no entry leads to any more, in short transactions.

    `whose` narrows the work by the columns `tenant` and `user_name`. The caller has `gaps.locked`, so no
    entry is removed meanwhile.
    """
    where, values = "".join(f" AND coalesce({column}, '') = ?" for column in whose), list(whose.values())
    used: set[str] = set()

    def latest(tx: Transaction) -> int:
        # With the lock, every entry that has pieces is either committed or will get a higher `seq`.
        tx.lock(_LOCK)
        return int(tx.rows("SELECT coalesce(max(seq), 0) FROM entries")[0][0])

    def mark(tx: Transaction, after: int, last: int) -> int:
        sql = f"SELECT seq, body FROM entries WHERE seq > ? AND seq <= ?{where} AND body {HAS_PIECES}"
        page = tx.page(f"{sql} ORDER BY seq LIMIT 1000", after, last, *values)
        reached: set[str] = set()
        wanted = {digest for _, text in page for digest in references(text)}
        while wanted := wanted - used - reached:
            reached |= wanted
            wanted = _below(map(Piece._make, among(tx, f"{_SELECT} WHERE height > 0 AND digest", wanted)))
        used.update(reached)
        return int(page[-1][0]) if page else last

    def listed(tx: Transaction, after: str) -> list[Row]:
        sql = f"SELECT height, digest, length(body) FROM pieces WHERE digest > ?{where}"
        return tx.rows(f"{sql} ORDER BY digest LIMIT 5000", after, *values)

    def remove(tx: Transaction, after: int, batch: list[Row]) -> int:
        last = latest(tx)
        while after < last:
            after = mark(tx, after, last)
        for _, digest, _ in batch:
            if digest not in used:
                tx.send("DELETE FROM pieces WHERE digest = ?", digest)
        return last

    marked, last = 0, database.write(latest)
    while marked < last:
        marked = database.read(mark, marked, last)
    unused: list[Row] = []
    after = ""
    while page := database.read(listed, after):
        unused += [row for row in page if row[1] not in used]
        after = page[-1][1]
    unused.sort()
    while unused:
        # A batch is bounded in bytes too, since SQLite logs all that it deletes.
        batch, size = list[Row](), 0
        while unused and len(batch) < _BATCH and size < PAGE_BYTES:
            batch.append(unused.pop())
            size += batch[-1][2]
        marked = database.write(remove, marked, batch)
