"""The halt switch."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import APPROVERS, READERS, Route, Visit


def halts(visit: Visit) -> Response:
    return render.page(visit, "halts", may_resume=visit.desk.may_resume)


def halt(visit: Visit) -> Response:
    visit.desk.halt(visit.field("scope"), visit.field("name"), visit.field("reason"))
    return visit.done("Halted, from the next call in every process.", "/halts")


def resume(visit: Visit) -> Response:
    was_halted = visit.desk.resume(visit.field("scope"), visit.field("name"))
    return visit.done("Resumed." if was_halted else "That halt had already been lifted.", "/halts")


ROUTES = [
    Route("GET", "/halts", halts, READERS),
    Route("POST", "/halts", halt, APPROVERS),
    Route("POST", "/halts/resume", resume, APPROVERS),
]
