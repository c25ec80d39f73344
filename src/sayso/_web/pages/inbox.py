"""The inbox: requests that wait for an answer, and steps in doubt."""

from __future__ import annotations

from starlette.responses import Response

from sayso._model.errors import InputError
from sayso._store.requests import SPANS, Request, objection
from sayso._store.steps import StepInDoubt
from sayso._text.jsontext import parse
from sayso._web import render, showing
from sayso._web.problem import Problem
from sayso._web.visit import APPROVERS, READERS, Route, Visit

_SHOWN = 40


def _waiting(visit: Visit) -> dict[str, Request | StepInDoubt]:
    """By the ids of their cards."""
    steps = {f"step-{step.call}": step for step in visit.desk.in_doubt()}
    return {**steps, **{f"request-{request.id}": request for request in visit.desk.pending()}}


def _card(visit: Visit, item: Request | StepInDoubt) -> str:
    if isinstance(item, StepInDoubt):
        return render.fragment(visit, "step-card", step=item, call=visit.desk.find(item.call))
    why_not = objection(item.rules, item.user, visit.token.user, visit.token.roles)
    return render.fragment(visit, "request-card", request=item, objection=why_not, outcome=outcome(item))


def outcome(request: Request) -> str:
    if request.status == "pending":
        return "Waiting"
    if request.answer is None or request.status == "expired":
        return "Expired"
    return f"{'Rejected' if request.status == 'rejected' else 'Approved'} by {request.answer['by']}"


def inbox(visit: Visit) -> Response:
    waiting = list(_waiting(visit).values())
    return render.page(
        visit, "inbox", count=len(waiting), cards=[_card(visit, it) for it in waiting[:_SHOWN]]
    )


def one_request(visit: Visit) -> Response:
    return render.page(visit, "request", card=_card(visit, visit.desk.request(visit.id)))


def changes(visit: Visit) -> Response:
    """For a page that shows the cards `have`: the new ones, and what became of those that no longer wait."""
    waiting, have = _waiting(visit), visit.query.get("have", "").split()[: 2 * _SHOWN]
    ended = {card: _ending(visit, card) for card in have if card not in waiting}
    room = max(_SHOWN - len(have) + len(ended), 0)
    cards = [_card(visit, waiting[card]) for card in [it for it in waiting if it not in have][:room]]
    halts = render.fragment(visit, "halted", halts=visit.desk.halts())
    return render.json({"count": len(waiting), "cards": cards, "ended": ended, "halts": halts})


def _ending(visit: Visit, card: str) -> str:
    try:
        return outcome(visit.desk.request(card.removeprefix("request-")))
    except Problem:
        return "Settled" if card.startswith("step-") else "Gone"


def approve(visit: Visit) -> Response:
    always, pattern = visit.field("always") or None, visit.field("pattern") or None
    request = visit.desk.approve(visit.id, always, pattern)
    span = SPANS[always]
    return visit.done(f"Approved {span}: {pattern or _named(request)}", "/")


def reject(visit: Visit) -> Response:
    return visit.done(f"Rejected: {_named(visit.desk.reject(visit.id, visit.field('reason')))}", "/")


def _named(request: Request) -> str:
    return f"{request.tool}({showing.gist(request.tool, request.args, 80)})"


def settle(visit: Visit) -> Response:
    try:
        result = parse(visit.field("result") or "null")
    except InputError as error:
        raise InputError(f"the result is {error}; put text in double quotes") from None
    visit.desk.settle(visit.id, visit.field("outcome"), result, visit.field("reason"))
    return visit.done("The step is settled. Its run can be resumed.", "/")


ROUTES = [
    Route("GET", "/", inbox, READERS),
    Route("GET", "/inbox/changes", changes, READERS),
    Route("GET", "/requests/{id}", one_request, READERS),
    Route("POST", "/requests/{id}/approve", approve, APPROVERS),
    Route("POST", "/requests/{id}/reject", reject, APPROVERS),
    Route("POST", "/calls/{id}/settle", settle, APPROVERS),
]
