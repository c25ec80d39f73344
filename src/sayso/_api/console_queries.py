"""The reads that the console needs and the public Store does not offer.

Lists come a page at a time, newest first. Each page comes with the `before` of the next, or None.
A `tenant` of None means every tenant.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

from sayso._api.access_tokens import Token, find_token
from sayso._api.store import Store
from sayso._controls.limits.standing import LimitUsage, standing
from sayso._policy.policy import Policy
from sayso._store import browsing, calls, entry_checks, prefixes, rollups, sent_forms, story_search, tries
from sayso._store.browsing import END, Activity, Timeline
from sayso._store.calls import RecordedCall
from sayso._store.database import Transaction
from sayso._store.entry_checks import EntryPlace
from sayso._store.stories import Story, error_in_words

__all__ = [
    "END",
    "Activity",
    "CallCounts",
    "CallReport",
    "ConsoleQueries",
    "EntryPlace",
    "Timeline",
    "error_in_words",
]

_TRIES_SHOWN = 20


class CallReport(NamedTuple):
    """A call's story, the first of its `try_count` other tries, and the `seq` of each changed entry."""

    story: Story
    tries: list[RecordedCall]
    try_count: int
    changed: list[int]


def _report(tx: Transaction, tenant: str | None, id: str) -> CallReport | None:
    call = calls.first(tx, {"id": id, "tenant": tenant}, calls.salvaged)
    if call is None:
        return None
    story = tries.story_of(tx, call)
    others, count = tries.others(tx, story.call, _TRIES_SHOWN)
    ids = {it.id for it in (call, story.call, *others)}
    return CallReport(story, others, count, sorted(seq for it in ids for seq in entry_checks.changed(tx, it)))


class CallCounts(NamedTuple):
    """How the calls were decided in the quarter of an hour that begins at `start`."""

    start: float
    allowed: int
    asked: int
    denied: int


class ConsoleQueries:
    """Queries over the connection of `store`."""

    def __init__(self, store: Store) -> None:
        self._database = store._database

    def open(self) -> None:
        """Open the store and load its key now, so that a fault shows at start-up and not in a request."""
        self._database.key()

    def close(self) -> None:
        self._database.close()

    def token(self, secret: str) -> Token | None:
        return find_token(self._database, secret)

    def was_sent(self, form: str) -> bool:
        return self._database.read(sent_forms.was_sent, form)

    def note_sent(self, form: str) -> None:
        self._database.write(sent_forms.note_sent, form)

    def update_summaries(self) -> bool:
        """Add a batch of new entries to the record's summaries. False if more are left."""
        return rollups.fold(self._database)

    def call(self, id: str) -> RecordedCall | None:
        return next(iter(self._database.read(calls.page, {"id": id}, 1)), None)

    def search(
        self, filters: Mapping[str, Any], before: int, size: int, indexed: bool
    ) -> tuple[list[RecordedCall], int | None]:
        """A page of matching calls. `indexed` says that the summaries are up to date and may be used."""
        return self._database.read(browsing.search, filters, before, size, indexed)

    def stories(
        self, filters: Mapping[str, Any], before: int, size: int, indexed: bool
    ) -> tuple[list[Story], int | None]:
        return self._database.read(story_search.search, filters, before, size, indexed)

    def count_quickly(
        self, filters: Mapping[str, Any], before: int, blocks: int
    ) -> tuple[int, int | None] | None:
        return self._database.read(story_search.count_quickly, filters, before, blocks)

    def report(self, tenant: str | None, id: str) -> CallReport | None:
        return self._database.read(_report, tenant, id)

    def place(self, seq: int) -> EntryPlace | None:
        return self._database.read(entry_checks.place, seq)

    def whole_id(self, kind: str, start: str) -> str:
        return self._database.read(prefixes.complete, kind, start)

    def is_shared(self, tenant: str, session: str) -> bool:
        return self._database.read(browsing.is_shared, tenant, session)

    def sessions(self, tenant: str | None, before: int, size: int) -> tuple[list[Activity], int | None]:
        return self._database.read(browsing.sessions, tenant, before, size)

    def session(self, tenant: str | None, id: str) -> Activity | None:
        found, _ = self._database.read(browsing.sessions, tenant, END, 1, id)
        return next(iter(found), None)

    def timeline(
        self, tenant: str | None, id: str, before: int, after: int | None, size: int
    ) -> Timeline | None:
        return self._database.read(browsing.timeline, tenant, id, before, after, size)

    def over_time(self, tenant: str | None, since: float) -> list[CallCounts]:
        return [CallCounts(*row) for row in self._database.read(rollups.over_time, tenant, since)]

    def limits(self, policy: Policy) -> list[list[LimitUsage]]:
        """For each limit, the usage of each session, tenant or other key, the fullest first."""
        rows = self._database.read(standing, policy)
        return [list(group) for _, group in groupby(rows, lambda row: (row.limit, row.origin, row.unit))]
