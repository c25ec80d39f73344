"""For programs that answer requests or read the record."""

from __future__ import annotations

from starlette.responses import Response

from sayso._model.errors import InputError
from sayso._web import render
from sayso._web.api import shapes
from sayso._web.desk import NAMES
from sayso._web.visit import APPROVERS, READERS, Operation, Route, Visit

_PAGE = 100
_QUERY = {
    "text": "Text within the tool's name or the arguments, in any letter case.",
    "effect": "allow, ask or deny.",
    **{name: f"The {name}'s name." + " It may hold *." * (name == "tool") for name in NAMES},
    "since": "An ISO 8601 time, or a length of time ago such as 2h.",
    "until": "Likewise.",
    "before": "The last page's `before`.",
}


def list_requests(visit: Visit) -> Response:
    """List the requests that wait, oldest first."""
    return render.json(shapes.Requests([shapes.request(request) for request in visit.desk.pending()]))


def approve_request(visit: Visit) -> Response:
    """Let a held call run. The record names the token's user."""
    given = shapes.read(visit.json(), shapes.Approve)
    return render.json(shapes.request(visit.desk.approve(visit.id, given.always, given.pattern)))


def reject_request(visit: Visit) -> Response:
    """Refuse a held call."""
    given = shapes.read(visit.json(), shapes.Reject)
    return render.json(shapes.request(visit.desk.reject(visit.id, given.reason)))


def list_calls(visit: Visit) -> Response:
    """Search the record, newest first."""
    for name in visit.query.keys() - _QUERY.keys():
        raise InputError(f"there is no filter {name[:40]!r}; the filters are {', '.join(_QUERY)}")
    calls, before = visit.desk.search(visit.query, visit.before, _PAGE)
    return render.json(shapes.Calls([shapes.call(call) for call in calls], before))


def _answering(body: type) -> Operation:
    return Operation(shapes.Request, body, errors=(404, 409))


ROUTES = [
    Route("GET", "/api/v1/requests", list_requests, READERS, Operation(shapes.Requests)),
    Route("POST", "/api/v1/requests/{id}/approve", approve_request, APPROVERS, _answering(shapes.Approve)),
    Route("POST", "/api/v1/requests/{id}/reject", reject_request, APPROVERS, _answering(shapes.Reject)),
    Route("GET", "/api/v1/calls", list_calls, READERS, Operation(shapes.Calls, query=_QUERY)),
]
