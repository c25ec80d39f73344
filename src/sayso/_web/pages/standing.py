"""Standing approvals."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import APPROVERS, READERS, Route, Visit


def standing(visit: Visit) -> Response:
    return render.page(visit, "standing", approvals=visit.desk.standing()[::-1])


def revoke(visit: Visit) -> Response:
    visit.desk.revoke(visit.id)
    return visit.done("Revoked. Such calls will ask again.", "/standing")


ROUTES = [
    Route("GET", "/standing", standing, READERS),
    Route("POST", "/standing/{id}/revoke", revoke, APPROVERS),
]
