"""Searching the record."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.desk import FILTERS
from sayso._web.visit import READERS, Route, Visit

_SHOWN = 50


def record(visit: Visit) -> Response:
    filters = {name: visit.query[name] for name in FILTERS if visit.query.get(name, "").strip()}
    calls, before = visit.desk.search(filters, visit.before, _SHOWN)
    return render.page(visit, "record", filters=filters, calls=calls, before=before, size=_SHOWN)


ROUTES = [Route("GET", "/record", record, READERS)]
