"""What every request passes on its way to a route, in the order of `_let_in`."""

from __future__ import annotations

import asyncio
import hmac
import logging
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from sayso._model.errors import SaysoError
from sayso._model.text import shorten
from sayso._store.tokens import secret_in
from sayso._web import render
from sayso._web.console import LOOPBACK, Console
from sayso._web.desk import Desk
from sayso._web.problem import Problem, absent, forbidden, problem_of
from sayso._web.visit import AGENTS, Route, Visit

_HEADERS = {
    "content-security-policy": render.CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    # With no-referrer, browsers would send a form's Origin as null.
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_RAW_HEADERS = [(name.encode(), value.encode()) for name, value in _HEADERS.items()]
_LONGEST_ADDRESS = 16 * 1024
#: A body this small is read before its token is looked up, which saves a hook one change of thread.
_SMALL_BODY = 64 * 1024
#: Seconds after which a request is watched, to learn if its client goes.
_BRIEF = 0.05


class Door:
    """The ASGI application. No route can be reached but through it."""

    def __init__(self, console: Console, routes: list[Route]) -> None:
        self._console = console
        self._routes = [(compile_path(route.path)[0], route) for route in routes]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(self._console, Request(scope, receive))
        route = None
        try:
            _check_address(visit)
            route = self._route(scope)
            response = await _let_in(visit, route)
        except ClientDisconnect:
            return
        except Exception as error:
            problem = _explained(error, visit)
            speaks_json = route.operation if route else scope["path"].startswith(("/api/", "/hooks/"))
            response = render.problem_json(problem) if speaks_json else render.problem_page(visit, problem)
        response.raw_headers.extend(_RAW_HEADERS)
        await response(scope, receive, send)

    def _route(self, scope: Scope) -> Route:
        methods = []
        for pattern, route in self._routes:
            if match := pattern.fullmatch(scope["path"]):
                if route.method == ("GET" if scope["method"] == "HEAD" else scope["method"]):
                    scope["path_params"] = match.groupdict()
                    return route
                methods.append(route.method)
        if methods:
            raise Problem(405, "bad_request", f"this address takes only {' or '.join(methods)}")
        raise absent("address")


def _explained(error: Exception, visit: Visit) -> Problem:
    if isinstance(error, Problem):
        return error
    if not isinstance(error, SaysoError):
        logging.getLogger("sayso").error("sayso: a request failed", exc_info=error)
        return Problem(500, "internal", "the server failed; its log says why")
    problem = problem_of(error)
    if problem.status >= 500 and (not hasattr(visit, "token") or visit.token.tenant is not None):
        # The store's address is for its operator.
        logging.getLogger("sayso").error("sayso: %s", error)
        problem.message = "the store can't be used; the server's log says why"
    return problem


async def _let_in(visit: Visit, route: Route) -> Response:
    console, headers, loop = visit.console, visit.request.headers, asyncio.get_running_loop()
    threads = console.call_threads if route.kinds == AGENTS else console.page_threads
    _check_origin(visit, route.method != "GET")
    if route.method != "GET":
        size = int(headers.get("content-length", "0").partition(",")[0])
        if size > _SMALL_BODY or "transfer-encoding" in headers:
            await loop.run_in_executor(threads, _authorise, visit, route)
        visit.body = await _read_body(visit.request, size, route.largest_body)
    answer = loop.run_in_executor(threads, _serve, visit, route)
    # Only a request that waits is worth watching, and few do.
    watchers: list[asyncio.Task[None]] = []
    timer = loop.call_later(_BRIEF, lambda: watchers.append(loop.create_task(_watch(visit))))
    try:
        return await answer
    finally:
        visit.is_abandoned = True
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()


async def _watch(visit: Visit) -> None:
    while (await visit.request.receive())["type"] != "http.disconnect":
        pass
    visit.is_abandoned = True


def _serve(visit: Visit, route: Route) -> Response:
    _authorise(visit, route)
    if visit.request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Problem(415, "bad_request", "the body must not be compressed")
    by_form = visit.login if route.method != "GET" else None
    if by_form and not hmac.compare_digest(visit.field("csrf").encode(), by_form.form_key.encode()):
        raise forbidden("this form is from another site or an earlier sign-in; reload the page")
    return route.handler(visit)


def _authorise(visit: Visit, route: Route) -> None:
    if route.kinds:
        # A cookie comes along unasked, so it changes things only through a form.
        _identify(visit, takes_cookie=route.method == "GET" or route.operation is None)
        if visit.token.kind not in route.kinds:
            raise forbidden(f"this needs a token of kind {' or '.join(route.kinds)}, not {visit.token.kind}")


def _check_address(visit: Visit) -> None:
    """A page of another site can reach loopback under a name of its own, by rebinding that name."""
    scope, host = visit.request.scope, visit.request.headers.get("host", "")
    public = visit.console.origin and urlsplit(visit.console.origin).hostname
    try:
        parts = urlsplit(f"//{host}")
        known = parts.netloc == host and "@" not in host and parts.port != 0
        known = known and parts.hostname in (*LOOPBACK, *filter(None, [public]))
    except ValueError:
        known = False
    if not known:
        message = f"this server is not the host {shorten(host, 80)!r}; start it with --url if it should be"
        raise Problem(400, "bad_request", message)
    if len(scope["path"]) + len(scope["query_string"]) > _LONGEST_ADDRESS:
        raise Problem(414, "too_large", f"the address is longer than the limit of {_LONGEST_ADDRESS:,} bytes")


def _check_origin(visit: Visit, changes: bool) -> None:
    headers = visit.request.headers
    origin = headers.get("origin")
    foreign = origin not in (None, visit.console.origin) and not (
        origin == f"http://{headers['host'].lower()}" and visit.request.url.hostname in LOOPBACK
    )
    if foreign or (changes and headers.get("sec-fetch-site", "none") not in ("none", "same-origin")):
        raise forbidden("this request comes from another origin")


def _identify(visit: Visit, takes_cookie: bool) -> None:
    secret = secret_in(visit.request.headers.get("authorization", ""))
    login = None
    if secret is None:
        login = visit.console.logins.find(visit.request.cookies.get(visit.cookie_name, ""))
        secret = login.secret if login and takes_cookie else ""
    token = visit.console.identify(secret) if secret else None
    if token is None:
        unknown = "that token is unknown, or was revoked"
        raise Problem(401, "unauthorized", unknown if secret else "send a token as Authorization: Bearer")
    visit.token, visit.desk, visit.login = token, Desk(visit.console, token), login


async def _read_body(request: Request, size: int, largest: int) -> bytes:
    body = bytearray()
    if size <= largest:
        async for chunk in request.stream():
            body += chunk
            if len(body) > largest:
                break
    if max(size, len(body)) > largest:
        raise Problem(413, "too_large", f"the body is larger than the limit of {largest:,} bytes")
    return bytes(body)
