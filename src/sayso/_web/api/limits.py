"""For programs that change what one holder may use, such as a billing service."""

from __future__ import annotations

from starlette.responses import Response

from sayso._web import render
from sayso._web.api import bodies
from sayso._web.request import APPROVERS, HttpRequest, Operation, Route


def set_limit(request: HttpRequest) -> Response:
    """Give one holder an amount of its own.

    It is refused past a locked limit, and for a token that has a tenant.
    """
    given = bodies.read(request.json(), bodies.SetLimit)
    found = request.access.set_limit(request.id, given.amount, given.holder, given.unit, given.reason)
    return render.json(bodies.limit_usage(found))


def credit_limit(request: HttpRequest) -> Response:
    """Give one holder more, for the current window.

    Each request adds its amount. It is refused past a locked limit, and for a token that has a tenant.
    """
    given = bodies.read(request.json(), bodies.CreditLimit)
    found = request.access.credit_limit(request.id, given.amount, given.holder, given.unit, given.reason)
    return render.json(bodies.limit_usage(found))


def _changing(body: type) -> Operation:
    return Operation(bodies.LimitUsage, body, errors=(404,))


ROUTES = [
    Route("POST", "/api/v1/limits/{id}/set", set_limit, APPROVERS, _changing(bodies.SetLimit)),
    Route("POST", "/api/v1/limits/{id}/credit", credit_limit, APPROVERS, _changing(bodies.CreditLimit)),
]
