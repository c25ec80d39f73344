"""Listing corrections, and lifting one."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.forms import Outcome
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route

_SHOWN = 50


def corrections(request: HttpRequest) -> Response:
    skip = request.number("skip", 0, 10**9)
    found = request.access.corrections(skip + _SHOWN + 1)[skip:]
    older = skip + _SHOWN if len(found) > _SHOWN else None
    return render.page(request, "corrections", corrections=found[:_SHOWN], older=older)


def lift(request: HttpRequest) -> Outcome:
    # The id is in the form and not the path, since an imported correction's id may be any text.
    request.access.lift(request.field("id"))
    return request.redirect("Lifted. The correction stays listed.", "/corrections")


ROUTES = [
    Route("GET", "/corrections", corrections, READERS),
    Route("POST", "/corrections/lift", lift, APPROVERS),
]
