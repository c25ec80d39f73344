"""Whose histories a call reads and adds to, and the digests under which they are stored.

A call reads the history of its session, or else of its run, and those of the runs around it. What it learns
goes to the same ones, with one exception: nothing passes from a session to the plain run around it, which
other sessions may share. Nothing ever passes between two tenants, or between runs of two users.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sayso._call.run import Run
from sayso._model.call import Scope
from sayso._policy.origins.facts import Fact, Memory, Sighting
from sayso._store.database import Database, Row
from sayso._store.origins import Lesson
from sayso._store.sealing import SealError, outside_key


class History(NamedTuple):
    """A "session", a "run", or the "guard" whose calls are outside any run."""

    kind: str
    name: str
    tenant: str | None


def of_scope(scope: Scope) -> History | None:
    if scope.session is not None:
        return History("session", scope.session, scope.tenant)
    return None if scope.run is None else History("run", scope.run, scope.tenant)


def to_read(scope: Scope, run: Run, guard: str) -> list[History]:
    runs = run.outwards()
    around = [it.scope for it in (*runs, *(it.unnamed for it in runs if it.unnamed is not None))]
    shared = [it for it in around if it.user in (None, scope.user) and it.tenant in (None, scope.tenant)]
    found = dict.fromkeys(filter(None, map(of_scope, (scope, *shared))))
    return list(found) or [History("guard", guard, scope.tenant)]


def to_write(scope: Scope, run: Run, guard: str) -> list[History]:
    own, *around = to_read(scope, run, guard)
    same = {of_scope(it.scope) for it in run.outwards() if (it.scope.user, it.scope.tenant) == _whose(scope)}
    return [own, *(it for it in around if it in same and passes_to(own, it))]


def passes_to(own: History, outer: History) -> bool:
    """Whether what is learned in a history is also added to one around it."""
    return own.tenant == outer.tenant and (own.kind != "session" or outer.kind == "session")


def _whose(scope: Scope) -> tuple[str | None, str | None]:
    return scope.user, scope.tenant


class Digests:
    """Makes the digests of keys. It may read the store, so it can't be used inside a transaction.

    What the record would mask goes under the key outside the store, so that the store's readers can't test
    guesses at it. The rest goes under the store's own key, which every machine has.
    """

    def __init__(self, database: Database) -> None:
        self._key = database.key()

    def _outside(self) -> bytes | None:
        try:
            return outside_key(self._key)
        except SealError:
            # Such values are then not known, and calls that use them ask.
            return None

    def name(self, history: History, *parts: str) -> str:
        """The id of a lesson."""
        return _digests(self._key, history, ["\0".join(("lesson", *parts))])[0]

    def lesson(
        self, history: History, id: str, tool: str, facts: Collection[Fact], secret: Collection[Fact]
    ) -> Lesson:
        values: list[tuple[str, str]] = []
        for key, some in ((self._key, facts), (secret and self._outside(), secret)):
            if isinstance(key, bytes):
                digests = _digests(key, history, (fact.key for fact in some))
                values += zip(digests, (fact.place for fact in some), strict=True)
        return Lesson(id, history.kind, history.name, tool, values)

    def sought(self, histories: Iterable[History], keys: Collection[str]) -> dict[str, str]:
        """Every digest under which these keys may be stored, each with its key."""
        both = list(filter(None, (self._key, self._outside())))
        return {
            digest: key
            for history in histories
            for secret in both
            for digest, key in zip(_digests(secret, history, keys), keys, strict=True)
        }


def _digests(secret: bytes, history: History, keys: Iterable[str]) -> list[str]:
    start = hashlib.blake2b(ascii(tuple(history)).encode(), key=secret, digest_size=16)
    digests = []
    for key in keys:
        one = start.copy()
        one.update(key.encode("utf-8", "surrogatepass"))
        digests.append(one.hexdigest())
    return digests


def by_key(sought: dict[str, str], rows: Iterable[Row]) -> Memory:
    """The rows that the store found for `Digests.sought`, as sightings."""
    found = Memory()
    for digest, *sighting in rows:
        found.setdefault(sought[digest], []).append(Sighting(*sighting))
    return found
