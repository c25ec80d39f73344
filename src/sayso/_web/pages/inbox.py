"""The inbox: requests that wait for an answer, and steps in doubt."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from sayso._api.inbox_queries import FACETS, View
from sayso._api.records import StepInDoubt
from sayso._web import cards, render
from sayso._web.inbox_access import InboxAccess
from sayso._web.problem import Problem
from sayso._web.request import READERS, HttpRequest, Route

SHOWN = 40


class _Page:
    """One page of what waits, by the ids of its cards. Steps in doubt come first."""

    def __init__(self, request: HttpRequest, open_cards: list[str]) -> None:
        self._request, self.inbox = request, InboxAccess(request)
        self.filters = {
            it: request.query[it] for it in (*FACETS, "mine") if request.query.get(it, "").strip()
        }
        view = self.inbox.view(self.filters)
        ids = [card.removeprefix("request-") for card in open_cards]
        self.listing, self.open_requests = self.inbox.listing(view, ids)
        self.steps = {f"step-{step.call}": step for step in request.access.in_doubt()}
        steps = [card for card, it in self.steps.items() if not view.filters or self._passes(view, it)]
        self.count, self.total = len(steps) + len(self.listing.shown), len(self.steps) + self.listing.total
        # Once the last page has been answered, the one before it takes its place.
        skip = request.number("skip", 0, 10**9)
        self.skip = skip if skip < self.count else max(self.count - 1, 0) // SHOWN * SHOWN
        start, end = (max(it - len(steps), 0) for it in (self.skip, self.skip + SHOWN))
        requests = [f"request-{it.id}" for it in self.listing.shown[start:end]]
        self.cards = steps[self.skip : self.skip + SHOWN] + requests

    def _passes(self, view: View, step: StepInDoubt) -> bool:
        call = self._request.access.find(step.call)
        return call is not None and view.passes(call)

    def html(self, card: str) -> str:
        """A card as it is now. It is empty if the thing is gone."""
        if card in self.steps:
            return cards.step_card(self._request, self.steps[card])
        with suppress(Problem):
            found = self._request.access.request(card.removeprefix("request-"))
            manner = "alone" if "alone" in self._request.query else "listed"
            return cards.request_card(self._request, self.inbox, found, manner)
        return ""

    def frame(self) -> dict[str, Any]:
        """What the count and the links to other pages need."""
        more = {"skip": self.skip, "size": SHOWN, "filters": self.filters}
        of = f" of {self.total:,}" * bool(self.filters)
        return {"count": self.count, "counted": f"{self.count:,}{of} waiting", **more}


def inbox(request: HttpRequest) -> Response:
    page = _Page(request, [])
    shown = [page.html(card) for card in page.cards]
    return render.page(request, "inbox", cards=shown, names=page.listing.names, **page.frame())


def one_request(request: HttpRequest) -> Response:
    found = request.access.request(request.id)
    card = cards.request_card(request, InboxAccess(request), found, "alone")
    return render.page(request, "request", card=card)


def changes(request: HttpRequest) -> Response:
    """Update an open page, which lists its open cards in `have`, each as its id, a dot and its version.

    The response has the new `cards`, the outcomes of those that have `ended`, and those that have `changed`.
    """
    have = dict(it.partition(".")[::2] for it in request.query.get("have", "").split()[: 2 * SHOWN])
    page = _Page(request, list(have))
    ended, changed = {}, {}
    for card, version in have.items():
        waiting = page.open_requests.get(card.removeprefix("request-"))
        if waiting is None and card not in page.steps:
            ended[card], changed[card] = _ending(request, card), page.html(card)
        elif waiting and version and version != page.inbox.version(waiting):
            changed[card] = page.html(card)
    room = 0 if "alone" in request.query else max(SHOWN - len(have) + len(ended), 0)
    new = [page.html(card) for card in [it for it in page.cards if it not in have][:room]]
    frame = page.frame()
    more = {"counted": frame["counted"], "pages": render.fragment(request, "inbox-pages", **frame)}
    update = {"count": page.count, "cards": new, "ended": ended, "changed": changed, **more}
    return render.json({**update, **render.status(request)})


def _ending(request: HttpRequest, card: str) -> str:
    try:
        return cards.outcome(request.access.request(card.removeprefix("request-")))
    except Problem:
        return "Settled" if card.startswith("step-") else "Gone"


ROUTES = [
    Route("GET", "/", inbox, READERS),
    Route("GET", "/inbox/changes", changes, READERS),
    Route("GET", "/requests/{id}", one_request, READERS),
]
