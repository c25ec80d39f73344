"""The inbox: requests that wait for an answer, and steps in doubt."""

from __future__ import annotations

from starlette.responses import Response

from sayso._api.records import SPANS, Request, StepInDoubt, why_cannot_answer
from sayso._model.errors import InputError
from sayso._text.jsontext import parse
from sayso._web import display, render
from sayso._web.forms import Outcome
from sayso._web.problem import Problem
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route

_SHOWN = 40


def _waiting(request: HttpRequest) -> dict[str, Request | StepInDoubt]:
    """Everything that waits for a person, by the id of its card on the page."""
    steps = {f"step-{step.call}": step for step in request.access.in_doubt()}
    return {**steps, **{f"request-{it.id}": it for it in request.access.pending()}}


def _card(request: HttpRequest, item: Request | StepInDoubt) -> str:
    if isinstance(item, StepInDoubt):
        return render.fragment(request, "step-card", step=item, call=request.access.find(item.call))
    why_not = why_cannot_answer(item, request.token)
    return render.fragment(request, "request-card", request=item, objection=why_not, outcome=outcome(item))


def outcome(request: Request) -> str:
    if request.status == "pending":
        return "Waiting"
    if request.answer is None or request.status == "expired":
        return "Expired"
    return f"{'Rejected' if request.status == 'rejected' else 'Approved'} by {request.answer['by']}"


def inbox(request: HttpRequest) -> Response:
    waiting = list(_waiting(request).values())
    return render.page(
        request, "inbox", count=len(waiting), cards=[_card(request, it) for it in waiting[:_SHOWN]]
    )


def one_request(request: HttpRequest) -> Response:
    return render.page(request, "request", card=_card(request, request.access.request(request.id)))


def changes(request: HttpRequest) -> Response:
    """Update an open inbox, which lists its cards' ids in `have`.

    The response has the new cards, and says what became of those that no longer wait.
    """
    waiting, have = _waiting(request), request.query.get("have", "").split()[: 2 * _SHOWN]
    ended = {card: _ending(request, card) for card in have if card not in waiting}
    room = max(_SHOWN - len(have) + len(ended), 0)
    cards = [_card(request, waiting[card]) for card in [it for it in waiting if it not in have][:room]]
    return render.json({"count": len(waiting), "cards": cards, "ended": ended, **render.status(request)})


def _ending(request: HttpRequest, card: str) -> str:
    try:
        return outcome(request.access.request(card.removeprefix("request-")))
    except Problem:
        return "Settled" if card.startswith("step-") else "Gone"


def approve(request: HttpRequest) -> Outcome:
    always, pattern = request.field("always") or None, request.field("pattern") or None
    approved = request.access.approve(request.id, always, pattern)
    span = SPANS[always]
    return request.redirect(f"Approved {span}: {pattern or _named(approved)}", "/")


def reject(request: HttpRequest) -> Outcome:
    return request.redirect(
        f"Rejected: {_named(request.access.reject(request.id, request.field('reason')))}", "/"
    )


def _named(request: Request) -> str:
    return f"{request.tool}({display.gist(request.tool, request.args, 80)})"


def settle(request: HttpRequest) -> Outcome:
    try:
        result = parse(request.field("result") or "null")
    except InputError as error:
        raise InputError(f"the result is {error}; put text in double quotes") from None
    request.access.settle(request.id, request.field("outcome"), result, request.field("reason"))
    return request.redirect("The step is settled. Its run can be resumed.", "/")


ROUTES = [
    Route("GET", "/", inbox, READERS),
    Route("GET", "/inbox/changes", changes, READERS),
    Route("GET", "/requests/{id}", one_request, READERS),
    Route("POST", "/requests/{id}/approve", approve, APPROVERS),
    Route("POST", "/requests/{id}/reject", reject, APPROVERS),
    Route("POST", "/calls/{id}/settle", settle, APPROVERS),
]
