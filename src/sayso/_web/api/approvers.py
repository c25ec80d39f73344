"""For programs that answer requests or read the record."""

from __future__ import annotations

from starlette.responses import Response

from sayso._model.errors import InputError
from sayso._web import render
from sayso._web.api import bodies
from sayso._web.record_access import NAMES
from sayso._web.request import APPROVERS, READERS, HttpRequest, Operation, Route

_PAGE = 100
_QUERY = {
    "text": "Text within the tool's name or the arguments, in any letter case.",
    "effect": "allow, ask or deny.",
    **{name: f"The {name}'s name." + " It may hold *." * (name == "tool") for name in NAMES},
    "since": "An ISO 8601 time, or a length of time ago such as 2h.",
    "until": "Likewise. A date alone includes that day.",
    "before": "The last page's `before`.",
}


def list_requests(request: HttpRequest) -> Response:
    """List the requests that wait, oldest first."""
    return render.json(bodies.Requests([bodies.request(it) for it in request.access.pending()]))


def approve_request(request: HttpRequest) -> Response:
    """Let a held call run. The record names the token's user."""
    given = bodies.read(request.json(), bodies.Approve)
    approved = request.access.approve(request.id, given.always, given.pattern, given.up_to)
    return render.json(bodies.request(approved))


def reject_request(request: HttpRequest) -> Response:
    """Refuse a held call."""
    given = bodies.read(request.json(), bodies.Reject)
    return render.json(bodies.request(request.access.reject(request.id, given.reason)))


def list_calls(request: HttpRequest) -> Response:
    """Search the record, newest first."""
    for name in request.query.keys() - _QUERY.keys():
        raise InputError(f"there is no filter {name[:40]!r}; the filters are {', '.join(_QUERY)}")
    calls, before = request.access.search(request.query, request.before, _PAGE)
    return render.json(bodies.Calls([bodies.call(call) for call in calls], before))


def _answering(body: type) -> Operation:
    return Operation(bodies.Request, body, errors=(404, 409))


ROUTES = [
    Route("GET", "/api/v1/requests", list_requests, READERS, Operation(bodies.Requests)),
    Route("POST", "/api/v1/requests/{id}/approve", approve_request, APPROVERS, _answering(bodies.Approve)),
    Route("POST", "/api/v1/requests/{id}/reject", reject_request, APPROVERS, _answering(bodies.Reject)),
    Route("GET", "/api/v1/calls", list_calls, READERS, Operation(bodies.Calls, query=_QUERY)),
]
