"""Answering what is in the inbox: one request, a reviewed selection, or a step in doubt."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from starlette.responses import HTMLResponse, Response

from sayso._api.records import SPANS, Request, what_always_covers
from sayso._model.errors import InputError
from sayso._model.text import counted
from sayso._model.up_to import ANY, UpTo
from sayso._text.jsontext import parse
from sayso._web import cards, render
from sayso._web.forms import Outcome
from sayso._web.inbox_access import InboxAccess
from sayso._web.pages.inbox import SHOWN
from sayso._web.problem import Problem
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route


def _refuse_if_halted(inbox: InboxAccess, found: Request) -> None:
    """An approval would do nothing now, and then let the call run when nobody expects it."""
    if found.status == "pending" and (halt := inbox.halt_on(found)):
        what = "everything" if halt.scope == "all" else f"the {halt.scope} {halt.name}"
        raise Problem(
            409, "halted", f"{what} is halted, so this was not approved; resume first, or reject it"
        )


def _left_out(inbox: InboxAccess, found: Request, pattern: str | None) -> list[str]:
    """The parts of the call that would ask again. Raises InputError if the pattern covers none."""
    parts = inbox.parts_covered(pattern, found) if pattern else {}
    if parts and not any(parts.values()):
        raise InputError(f"the pattern `{pattern}` doesn't cover this call; change it, or leave it empty")
    return [part for part, is_covered in parts.items() if not is_covered]


def _up_to(fields: Mapping[str, str]) -> UpTo | None:
    """The bounds on amounts in an "always" form, which has a field `most-NAME` for each."""
    if fields.get("any_amount"):
        return ANY
    given = {name: text.strip() for name, text in fields.items() if name.startswith("most-") and text.strip()}
    return {name.removeprefix("most-"): text for name, text in given.items()} or None


def approve(request: HttpRequest) -> Outcome:
    always, pattern = request.field("always") or None, request.field("pattern") or None
    inbox, found = InboxAccess(request), request.access.request(request.id)
    _refuse_if_halted(inbox, found)
    left_out = _left_out(inbox, found, pattern)
    approved = request.access.approve(found.id, always, pattern, _up_to(request.form))
    rest = f". {counted(len(left_out), 'other part')} of this call will ask again." * bool(left_out)
    what = cards.named(approved)
    if pattern:
        what = next((it.covers for it in request.access.standing() if it.id == found.id), pattern)
    return request.redirect(f"Approved {SPANS[always]}: {what}{rest}", "/")


def reject(request: HttpRequest) -> Outcome:
    rejected = request.access.reject(request.id, request.field("reason"))
    return request.redirect(f"Rejected: {cards.named(rejected)}", "/")


def preview(request: HttpRequest) -> Response:
    """What "Approve always" would cover, with the choices now in its form."""
    inbox, found = InboxAccess(request), request.access.request(request.id)
    always, up_to = request.query.get("always") or "forever", _up_to(request.query)
    pattern = request.query.get("pattern", "").strip() or None
    covers = what_always_covers(found, always, pattern, up_to)
    left_out = _left_out(inbox, found, pattern)
    others = inbox.waiting_covered(found, always, pattern, up_to)
    terms = {"covers": covers, "pattern": pattern, "left_out": left_out, "others": others}
    return HTMLResponse(render.fragment(request, "always-preview", **terms))


def review(request: HttpRequest) -> Response:
    """The selected requests in full, with one answer for them all."""
    inbox, found = InboxAccess(request), []
    for id in [name.removeprefix("pick-") for name in request.query if name.startswith("pick-")][:SHOWN]:
        with suppress(Problem):
            found.append(request.access.request(id))
    waiting = [it for it in found if it.status == "pending"]
    shown = [cards.request_card(request, inbox, it, "reviewed") for it in waiting]
    return render.page(request, "selection", cards=shown, ids=[it.id for it in waiting])


def answer_selection(request: HttpRequest) -> Outcome:
    """Answer exactly the requests that were reviewed. One that can't be answered doesn't stop the rest."""
    ids, verb = list(dict.fromkeys(request.field("ids").split())), request.field("answer")
    if verb not in ("approve", "reject") or not 0 < len(ids) <= SHOWN:
        raise InputError(f"select from 1 to {SHOWN} requests, and then approve or reject them")
    inbox, refusals = InboxAccess(request), []
    for id in ids:
        try:
            if verb == "approve":
                _refuse_if_halted(inbox, request.access.request(id))
                request.access.approve(id, None, None)
            else:
                request.access.reject(id, request.field("reason"))
        except Problem as problem:
            refusals.append(problem)
    if len(refusals) == len(ids):
        raise refusals[0]
    notice = (
        f"{'Approved' if verb == 'approve' else 'Rejected'} {counted(len(ids) - len(refusals), 'request')}."
    )
    if refusals:
        notice += f" {len(refusals)} could not be: {refusals[0].message}."
    return request.redirect(notice, "/")


def settle(request: HttpRequest) -> Outcome:
    try:
        result = parse(request.field("result") or "null")
    except InputError as error:
        raise InputError(f"the result is {error}; put text in double quotes") from None
    request.access.settle(request.id, request.field("outcome"), result, request.field("reason"))
    return request.redirect("The step is settled. Its run can be resumed.", "/")


ROUTES = [
    Route("POST", "/requests/{id}/approve", approve, APPROVERS),
    Route("POST", "/requests/{id}/reject", reject, APPROVERS),
    Route("GET", "/requests/{id}/preview", preview, READERS),
    Route("GET", "/inbox/selection", review, READERS),
    Route("POST", "/inbox/selection", answer_selection, APPROVERS),
    Route("POST", "/calls/{id}/settle", settle, APPROVERS),
]
