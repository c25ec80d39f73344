"""Listing halts, making one and lifting one."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.forms import Outcome
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route


def halts(request: HttpRequest) -> Response:
    return render.page(request, "halts", may_resume=request.access.may_resume)


def halt(request: HttpRequest) -> Outcome:
    request.access.halt(request.field("scope"), request.field("name"), request.field("reason"))
    return request.redirect("Halted, from the next call in every process.", "/halts")


def resume(request: HttpRequest) -> Outcome:
    was_halted = request.access.resume(request.field("scope"), request.field("name"))
    return request.redirect("Resumed." if was_halted else "That halt had already been lifted.", "/halts")


ROUTES = [
    Route("GET", "/halts", halts, READERS),
    Route("POST", "/halts", halt, APPROVERS),
    Route("POST", "/halts/resume", resume, APPROVERS),
]
