"""Sessions, and each one's timeline."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.request import READERS, HttpRequest, Route

_SHOWN = 50


def listing(request: HttpRequest) -> Response:
    sessions, before = request.access.sessions(request.before, _SHOWN)
    return render.page(request, "sessions", sessions=sessions, before=before)


def timeline(request: HttpRequest) -> Response:
    # The name is in the query and not the path, since it may be any text, even "..".
    name = request.query.get("id", "")
    summary, moments, before = request.access.timeline(name, request.before, _SHOWN)
    return render.page(request, "session", name=name, summary=summary, moments=moments[::-1], before=before)


ROUTES = [Route("GET", "/sessions", listing, READERS), Route("GET", "/session", timeline, READERS)]
