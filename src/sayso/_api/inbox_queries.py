"""The reads behind the console's inbox, its standing approvals and its halts."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from difflib import get_close_matches
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from sayso._api.store import Store
from sayso._controls.approval import coverage, file_changes
from sayso._controls.approval.coverage import empty_policy, halts_on, parts_covered
from sayso._model.call import ARGUMENTS
from sayso._model.errors import InputError
from sayso._model.up_to import UpTo
from sayso._policy import patterns
from sayso._policy.kinds import BY_HOST_NAME
from sayso._policy.policy import Policy
from sayso._store import prefixes, requests, used_names, waiting
from sayso._store.database import Row, Transaction
from sayso._store.grants import StandingApproval
from sayso._store.requests import Request

__all__ = [
    "FACETS",
    "InboxQueries",
    "Listing",
    "View",
    "Waiting",
    "empty_policy",
    "halts_on",
    "parts_covered",
]

#: The fields by which the inbox can be filtered.
FACETS = ("agent", "tool", "tenant")
_MOST_VIEWS, _MOST_SUGGESTED = 64, 50


class Waiting(NamedTuple):
    """As much of a request as it takes to order and filter it, and to tell that its card is out of date."""

    time: datetime
    id: str
    expires: datetime
    agent: str | None
    tool: str
    tenant: str | None
    user: str | None
    #: Only the rules that restrict who may approve.
    rules: list[dict[str, Any]]
    files: list[str]

    @classmethod
    def of(cls, it: Request) -> Waiting:
        rules = [rule for rule in it.rules if rule["approvers"] or not rule["self_approve"]]
        files = [change["file"] for change in it._question.get("changes", ()) if "file" in change]
        return cls(it.time, it.id, it.expires, it.agent, it.tool, it.tenant, it.user, rules, files)


class View(NamedTuple):
    """Which requests someone wants to see.

    within   The tenant that they are confined to.
    filters  Pairs of a facet and its value, in any letter case.
    decider  A user and their roles, to keep only what they may approve.
    """

    within: str | None = None
    filters: tuple[tuple[str, str], ...] = ()
    decider: tuple[str, tuple[str, ...]] | None = None

    def passes(self, thing: object) -> bool:
        return all((getattr(thing, name) or "").casefold() == it.casefold() for name, it in self.filters)


class Listing(NamedTuple):
    """What a view shows, oldest first, out of `total`. `names` has some values of each facet."""

    shown: list[Waiting]
    total: int
    names: Mapping[str, list[str]]


class InboxQueries:
    """Keeps a summary of each waiting request in memory, and checks it against the store at every use."""

    def __init__(self, store: Store) -> None:
        self._database = store._database
        self._lock = threading.Lock()
        self._signature: Row | None = None
        self._expiries: dict[str, float] = {}
        self._waiting: dict[str, Waiting] = {}
        self._listings: dict[View, Listing] = {}

    def _refresh(self, tx: Transaction) -> None:
        signature = waiting.signature(tx)
        if signature == self._signature:
            return
        expiries, found, new = waiting.expiries(tx), self._waiting.copy(), []
        for id in found.keys() - expiries.keys():
            del found[id]
        for id in [id for id, expires in expiries.items() if self._expiries.get(id) != expires]:
            found.pop(id, None)
            with suppress(InputError):  # It has just been erased.
                new.append(Waiting.of(requests.get(tx, id)))
        # They are kept oldest first. New ones nearly always belong at the end, which saves sorting them all.
        if new and found and min(new) < next(reversed(found.values())):
            new, found = [*found.values(), *new], {}
        found.update((it.id, it) for it in sorted(new))
        self._signature, self._expiries, self._waiting, self._listings = signature, expiries, found, {}

    def listing(self, view: View) -> tuple[Listing, Mapping[str, Waiting]]:
        """The view's listing, and every request that waits, by its id."""
        with self._lock:
            self._database.read(self._refresh)
            if view not in self._listings:
                if len(self._listings) == _MOST_VIEWS:
                    self._listings.clear()
                self._listings[view] = _listing(self._waiting.values(), view)
            return self._listings[view], self._waiting

    def changes(self, request: Request) -> list[file_changes.Change]:
        """What a call would do to its files. A path that another machine wrote is never followed."""
        changes: list[file_changes.Change] = request._question.get("changes", [])
        if changes and self._database.local and request.status == "pending":
            return list(file_changes.brought_up_to_date(changes, request.tool, request.args))
        note = "The file is taken as it was when the call last asked."
        return [{**it, "note": f"{note} {it['note']}".strip()} if "file" in it else it for it in changes]

    def stamps(self, request: Waiting) -> list[str]:
        return list(map(file_changes.stamp, request.files)) if self._database.local else []

    def waiting_covered(
        self, policy: Policy | None, given: Request, always: str, pattern: str | None, up_to: UpTo | None
    ) -> list[Request]:
        return coverage.waiting_covered(self._database, policy, given, always, pattern, up_to)

    def still_covering(
        self, policy: Policy | None, revoked: StandingApproval, given: Request | None
    ) -> str | None:
        return coverage.still_covering(self._database, policy, revoked, given)

    def is_used(self, scope: str, name: str, tenant: str | None = None) -> bool:
        """Whether a recorded or waiting call has this agent, tenant or session, or a tool that fits."""
        if self._database.read(used_names.is_used, scope, name, tenant):
            return True
        if scope == "tool":
            pattern = patterns.parse(name)
            if "(" in name or pattern.names_tool(map(patterns.tool_name, [*ARGUMENTS, *self._names(scope)])):
                return True
        return scope in FACETS and any(
            getattr(it, scope) == name for it in self.listing(View(tenant, ((scope, name),)))[0].shown
        )

    def _names(self, scope: str) -> set[str]:
        return self._database.read(used_names.some, scope).union(self.listing(View())[0].names.get(scope, ()))

    def likely_meant(self, scope: str, name: str) -> str | None:
        """A name that calls have used, and that this unused one may be a slip for."""
        if scope == "tool" and name.lower() in BY_HOST_NAME:
            return BY_HOST_NAME[name.lower()]
        names = {it.casefold(): it for it in sorted(self._names(scope))}
        wanted = name.casefold()
        close = [it for it in names if wanted in it] or get_close_matches(wanted, names, 1)
        return names[close[0]] if close else None

    def whole_session_id(self, start: str) -> str:
        return self._database.read(prefixes.complete, "session", start)


def _listing(everything: Iterable[Waiting], view: View) -> Listing:
    visible = [it for it in everything if it.tenant == view.within] if view.within else list(everything)
    shown = list(filter(view.passes, visible)) if view.filters else visible
    if decider := view.decider:
        shown = [it for it in shown if not (it.rules and requests.objection(it.rules, it.user, *decider))]
    seen = {facet: filter(None, dict.fromkeys(map(attrgetter(facet), visible))) for facet in FACETS}
    names = {facet: sorted(islice(values, _MOST_SUGGESTED)) for facet, values in seen.items()}
    return Listing(shown, len(visible), names)
