"""The OpenAPI file, made from the route table. docs/openapi.json is a copy of it."""

from __future__ import annotations

import inspect
from typing import Any

import msgspec
from starlette.responses import Response

from sayso._web import render
from sayso._web.api import bodies
from sayso._web.authentication import HEALTH_PATH
from sayso._web.request import AGENTS, ANYONE, READERS, HttpRequest, Operation, Route

_ERRORS = {
    400: "The request is malformed.",
    401: "There is no token, or it is unknown.",
    403: "The token may not do this (forbidden), or the call is refused"
    " (denied, halted, budget_exceeded, check_failed).",
    404: "There is no such thing that this token may see.",
    409: "approval_required, already_decided or not_open.",
    413: "The body is too large.",
    429: "rate_limited.",
    503: "The store or the policy can't be used.",
}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _described(route: Route, operation: Operation, schemas: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    summary, _, rest = inspect.cleandoc(route.handler.__doc__ or "").partition("\n\n")
    text = {"schema": {"type": "string"}}
    parameters = [{"name": "id", "in": "path", "required": True, **text}] * ("{id}" in route.path)
    parameters += [
        {"name": it, "in": "query", "description": about, **text} for it, about in operation.query.items()
    ]
    errors = [*operation.errors, *[400, 401, 403, 503] * bool(route.kinds), *[413] * (route.method == "POST")]
    takes = f"Takes a token of kind {' or '.join(route.kinds)}." if route.kinds else "Takes no token."
    described = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": f"{rest} {takes}".strip(),
        "security": [{"token": []}] if route.kinds else [],
        "parameters": parameters,
        "responses": {
            str(operation.status): {"description": "Done.", **_content(schemas[operation.answer])},
            **{str(status): {"$ref": f"#/components/responses/{status}"} for status in sorted(errors)},
        },
    }
    if operation.body is not None:
        described["requestBody"] = {"required": True, **_content(schemas[operation.body])}
    return described


def document(table: list[Route]) -> dict[str, Any]:
    operations = [(route, route.operation) for route in table if route.operation]
    kinds = [bodies.Error, *(kind for _, it in operations for kind in (it.answer, it.body) if kind)]
    found, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route, operation in operations:
        paths.setdefault(route.path, {})[route.method.lower()] = _described(route, operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "sayso", "version": "1", "description": "Served by `sayso serve`."},
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {
                str(status): {"description": about, **_content(schemas[bodies.Error])}
                for status, about in _ERRORS.items()
            },
            "schemas": components,
        },
    }


def health(request: HttpRequest) -> Response:
    """Say that the server is up."""
    return render.json(bodies.Health(True))


def routes(api: list[Route]) -> list[Route]:
    """The routes for /health and /openapi.json. `api` is the rest of the API, which the file describes."""

    def get_openapi(request: HttpRequest) -> Response:
        """Get this file."""
        return render.json(document([*api, *own]))

    own = [
        Route("GET", HEALTH_PATH, health, ANYONE, Operation(bodies.Health)),
        Route("GET", "/openapi.json", get_openapi, AGENTS + READERS, Operation(dict[str, Any])),
    ]
    return own
