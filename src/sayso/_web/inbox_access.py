"""Requests, standing approvals and halts, as one token may see them. `TenantAccess` confines the tenant."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from sayso._api.inbox_queries import FACETS, Listing, View, Waiting, halts_on, parts_covered
from sayso._api.records import Halt, Request, StandingApproval
from sayso._model.digest import digest
from sayso._model.up_to import UpTo
from sayso._web.request import HttpRequest


class InboxAccess:
    """Each `Request` that it is given must have come from `TenantAccess`."""

    def __init__(self, request: HttpRequest) -> None:
        self._token, self._access, self._queries = request.token, request.access, request.console.inbox
        self._policy = request.console.policy()

    def view(self, given: Mapping[str, str]) -> View:
        token = self._token
        filters = tuple((name, given[name].strip()) for name in FACETS if given.get(name, "").strip())
        return View(token.tenant, filters, (token.user, tuple(token.roles)) if given.get("mine") else None)

    def listing(self, view: View, ids: list[str]) -> tuple[Listing, dict[str, Waiting]]:
        """The view's listing, and those of `ids` that wait, whether it shows them or not."""
        listing, everything = self._queries.listing(view)
        found = (everything[id] for id in ids if id in everything)
        return listing, {it.id: it for it in found if self._token.tenant in (None, it.tenant)}

    @cached_property
    def _halts(self) -> list[Halt]:
        return self._access.halts()

    def halt_on(self, request: Request) -> Halt | None:
        return next(iter(halts_on(self._policy, request, self._halts)), None)

    def version(self, request: Waiting) -> str:
        """Something that changes whenever a waiting request's card may have."""
        halts = [(it.scope, it.name, it.by) for it in self._halts]
        return digest(ascii((request.expires.timestamp(), halts, self._queries.stamps(request))).encode())[:8]

    def changes(self, request: Request) -> list[dict[str, Any]]:
        return self._queries.changes(request)

    def parts_covered(self, pattern: str, request: Request) -> dict[str, bool]:
        return parts_covered(self._policy, pattern, request)

    def waiting_covered(
        self, request: Request, always: str, pattern: str | None, up_to: UpTo | None
    ) -> list[Request]:
        return self._queries.waiting_covered(self._policy, request, always, pattern, up_to)

    def still_covering(self, revoked: StandingApproval, given: Request | None) -> StandingApproval | None:
        """Another standing approval that answers the call for which a revoked one was given."""
        id = self._queries.still_covering(self._policy, revoked, given)
        return next((other for other in self._access.standing() if other.id == id), None)
