"""Whether the record verifies."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.forms import Outcome
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route


def verification(request: HttpRequest) -> Response:
    verdict, is_running = request.access.verdict()
    return render.page(request, "verification", verdict=verdict, is_running=is_running)


def verify(request: HttpRequest) -> Outcome:
    request.access.verify()
    return request.redirect(None, "/verification")


ROUTES = [
    Route("GET", "/verification", verification, READERS),
    Route("POST", "/verification", verify, APPROVERS),
]
