"""One recorded call, and overruling its decision."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.forms import Outcome
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route


def call(request: HttpRequest) -> Response:
    report = request.access.record.call(request.id)
    return render.page(request, "call", report=report, story=report.story, call=report.story.call)


def correct(request: HttpRequest) -> Outcome:
    correction = request.access.correct(
        request.id, request.field("reason"), request.field("scope") or "this_run"
    )
    note = " It holds agents to reading until it is lifted." * correction.tightens
    return request.redirect(f"The correction is recorded.{note}", "/corrections")


ROUTES = [
    Route("GET", "/calls/{id}", call, READERS),
    Route("POST", "/calls/{id}/correct", correct, APPROVERS),
]
