"""Corrections."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import APPROVERS, READERS, Route, Visit

_SHOWN = 200


def corrections(visit: Visit) -> Response:
    return render.page(visit, "corrections", corrections=visit.desk.corrections(_SHOWN), size=_SHOWN)


def lift(visit: Visit) -> Response:
    # In the form, since an imported correction's id may be any text.
    visit.desk.lift(visit.field("id"))
    return visit.done("Lifted. The correction stays listed.", "/corrections")


ROUTES = [
    Route("GET", "/corrections", corrections, READERS),
    Route("POST", "/corrections/lift", lift, APPROVERS),
]
