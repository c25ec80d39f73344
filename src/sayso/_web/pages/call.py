"""One recorded call, and overruling its decision."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import APPROVERS, READERS, Route, Visit


def call(visit: Visit) -> Response:
    return render.page(visit, "call", call=visit.desk.call(visit.id))


def correct(visit: Visit) -> Response:
    correction = visit.desk.correct(visit.id, visit.field("reason"), visit.field("scope") or "this_run")
    held = " It holds agents to reading until it is lifted." * correction.tightens
    return visit.done(f"The correction is recorded.{held}", "/corrections")


ROUTES = [
    Route("GET", "/calls/{id}", call, READERS),
    Route("POST", "/calls/{id}/correct", correct, APPROVERS),
]
