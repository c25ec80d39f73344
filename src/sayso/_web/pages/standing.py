"""Standing approvals."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import APPROVERS, READERS, Route, Visit

_SHOWN = 50


def standing(visit: Visit) -> Response:
    approvals, skip = visit.desk.standing()[::-1], visit.number("skip", 0, 10**9)
    older = skip + _SHOWN if len(approvals) > skip + _SHOWN else None
    return render.page(visit, "standing", approvals=approvals[skip : skip + _SHOWN], older=older)


def revoke(visit: Visit) -> Response:
    visit.desk.revoke(visit.id)
    return visit.done("Revoked. Such calls will ask again.", "/standing")


ROUTES = [
    Route("GET", "/standing", standing, READERS),
    Route("POST", "/standing/{id}/revoke", revoke, APPROVERS),
]
