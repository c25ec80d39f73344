"""Listing standing approvals, and revoking one."""

from __future__ import annotations

from contextlib import suppress

from starlette.responses import Response

from sayso._web import display, render
from sayso._web.forms import Outcome
from sayso._web.inbox_access import InboxAccess
from sayso._web.problem import Problem
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route

_SHOWN = 50


def standing(request: HttpRequest) -> Response:
    approvals, skip = request.access.standing()[::-1], request.number("skip", 0, 10**9)
    older = skip + _SHOWN if len(approvals) > skip + _SHOWN else None
    return render.page(request, "standing", approvals=approvals[skip : skip + _SHOWN], older=older)


def revoke(request: HttpRequest) -> Outcome:
    revoked, given = request.access.revoke(request.id), None
    with suppress(Problem):  # A prune removes old requests.
        given = request.access.request(revoked.id)
    if other := InboxAccess(request).still_covering(revoked, given):
        what = other.pattern or f"{other.tool}({display.gist(other.tool, other.args, 80)})"
        notice = f"Revoked, but another standing approval, given by {other.by}, still covers `{what}`."
    else:
        notice = "Revoked. Calls that no other standing approval covers will ask again."
    return request.redirect(notice, "/standing")


ROUTES = [
    Route("GET", "/standing", standing, READERS),
    Route("POST", "/standing/{id}/revoke", revoke, APPROVERS),
]
