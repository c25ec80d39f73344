"""Listing standing approvals, and revoking one."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.forms import Outcome
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route

_SHOWN = 50


def standing(request: HttpRequest) -> Response:
    approvals, skip = request.access.standing()[::-1], request.number("skip", 0, 10**9)
    older = skip + _SHOWN if len(approvals) > skip + _SHOWN else None
    return render.page(request, "standing", approvals=approvals[skip : skip + _SHOWN], older=older)


def revoke(request: HttpRequest) -> Outcome:
    request.access.revoke(request.id)
    return request.redirect("Revoked. Such calls will ask again.", "/standing")


ROUTES = [
    Route("GET", "/standing", standing, READERS),
    Route("POST", "/standing/{id}/revoke", revoke, APPROVERS),
]
