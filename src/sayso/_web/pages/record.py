"""Searching the record."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.request import READERS, HttpRequest, Route
from sayso._web.tenant_access import FILTERS

_SHOWN = 50


def record(request: HttpRequest) -> Response:
    filters = {name: request.query[name] for name in FILTERS if request.query.get(name, "").strip()}
    calls, before = request.access.search(filters, request.before, _SHOWN)
    return render.page(request, "record", filters=filters, calls=calls, before=before, size=_SHOWN)


ROUTES = [Route("GET", "/record", record, READERS)]
