"""Sessions, and each one's timeline."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.visit import READERS, Route, Visit

_SHOWN = 50


def listing(visit: Visit) -> Response:
    sessions, before = visit.desk.sessions(visit.before, _SHOWN)
    return render.page(visit, "sessions", sessions=sessions, before=before)


def timeline(visit: Visit) -> Response:
    # In the query, since a session's name may be any text, even "..".
    name = visit.query.get("id", "")
    summary, moments, before = visit.desk.timeline(name, visit.before, _SHOWN)
    return render.page(visit, "session", name=name, summary=summary, moments=moments[::-1], before=before)


ROUTES = [Route("GET", "/sessions", listing, READERS), Route("GET", "/session", timeline, READERS)]
