"""Corrections."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import APPROVERS, READERS, Route, Visit

_SHOWN = 50


def corrections(visit: Visit) -> Response:
    skip = visit.number("skip", 0, 10**9)
    found = visit.desk.corrections(skip + _SHOWN + 1)[skip:]
    older = skip + _SHOWN if len(found) > _SHOWN else None
    return render.page(visit, "corrections", corrections=found[:_SHOWN], older=older)


def lift(visit: Visit) -> Response:
    # In the form, since an imported correction's id may be any text.
    visit.desk.lift(visit.field("id"))
    return visit.done("Lifted. The correction stays listed.", "/corrections")


ROUTES = [
    Route("GET", "/corrections", corrections, READERS),
    Route("POST", "/corrections/lift", lift, APPROVERS),
]
