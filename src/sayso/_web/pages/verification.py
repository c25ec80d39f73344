"""Whether the record verifies."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import APPROVERS, READERS, Route, Visit


def verification(visit: Visit) -> Response:
    verdict, is_running = visit.desk.verdict()
    return render.page(visit, "verification", verdict=verdict, is_running=is_running)


def verify(visit: Visit) -> Response:
    visit.desk.verify()
    return visit.done(None, "/verification")


ROUTES = [
    Route("GET", "/verification", verification, READERS),
    Route("POST", "/verification", verify, APPROVERS),
]
