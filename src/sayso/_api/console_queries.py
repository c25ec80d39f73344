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
from sayso._store import browsing, calls, rollups
from sayso._store.browsing import END, Activity, TimelineEntry
from sayso._store.calls import RecordedCall
from sayso._store.rollups import HOUR

__all__ = ["END", "HOUR", "Activity", "ConsoleQueries", "HourlyCalls", "TimelineEntry"]


class HourlyCalls(NamedTuple):
    """How the calls were decided in the hour that begins at `start`."""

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

    def sessions(self, tenant: str | None, before: int, size: int) -> tuple[list[Activity], int | None]:
        return self._database.read(browsing.sessions, tenant, before, size)

    def session(self, tenant: str | None, id: str) -> Activity | None:
        found, _ = self._database.read(browsing.sessions, tenant, END, 1, id)
        return next(iter(found), None)

    def timeline(
        self, tenant: str | None, id: str, before: int, size: int
    ) -> tuple[list[TimelineEntry], int | None]:
        return self._database.read(browsing.timeline, tenant, id, before, size)

    def hourly(self, tenant: str | None, since: float) -> list[HourlyCalls]:
        return [HourlyCalls(*row) for row in self._database.read(rollups.hourly, tenant, since)]

    def limits(self, policy: Policy) -> list[list[LimitUsage]]:
        """For each limit, the usage of each session, tenant or other key, the fullest first."""
        rows = self._database.read(standing, policy)
        return [list(group) for _, group in groupby(rows, lambda row: (row.limit, row.origin, row.unit))]
