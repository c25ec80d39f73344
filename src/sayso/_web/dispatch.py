"""The console's ASGI application, which takes each request through the checks to its handler."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from sayso._gateway.event_loop import run_in_pool
from sayso._http.incoming import BodyTooLarge, Disconnected, declared_size, read_body, wait_for_disconnect
from sayso._model.digest import digest
from sayso._model.errors import SaysoError
from sayso._web import render
from sayso._web.authentication import authorise, check_csrf, check_host, check_origin
from sayso._web.console import Console
from sayso._web.forms import Draft, Outcome
from sayso._web.problem import Problem, not_found, problem_of
from sayso._web.request import AGENTS, HttpRequest, Route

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
#: A body this small is read before its token is looked up, which saves a hook one thread switch.
_SMALL_BODY = 64 * 1024
#: Seconds after which the server starts to watch for the client disconnecting.
_WATCH_AFTER = 0.05


class Dispatcher:
    """Routes requests and turns errors into responses. No handler can be reached any other way."""

    def __init__(self, console: Console, routes: list[Route]) -> None:
        self._console = console
        self._routes = [(compile_path(route.path)[0], route) for route in routes]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HttpRequest(self._console, Request(scope, receive))
        route = None
        try:
            check_host(request)
            _check_address_length(scope)
            route = self._route(scope)
            response = await _check_and_run(request, route)
        except Disconnected:
            return
        except Exception as error:
            problem = _as_problem(error, request)
            speaks_json = route.operation if route else scope["path"].startswith(("/api/", "/hooks/"))
            if speaks_json or request.script:
                response = render.problem_json(problem)
            else:
                response = render.problem_page(request, problem, _draft(request, route, problem))
        response.raw_headers.extend(_RAW_HEADERS)
        await response(scope, receive, send)

    def sweep(self) -> None:
        """Do nothing: a login's age is checked when it is used."""

    async def stop(self) -> None:
        """Have held calls refused, so that their callers learn why before the connections close."""
        self._console.is_stopping = True
        self._console.verifier.stop()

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
        raise not_found("address")


def _as_problem(error: Exception, request: HttpRequest) -> Problem:
    """What to tell the client of an error. Details that it may not see go to the log."""
    if isinstance(error, Problem):
        return error
    if not isinstance(error, SaysoError):
        logging.getLogger("sayso").error("sayso: a request failed", exc_info=error)
        return Problem(500, "internal", "the server failed; its log says why")
    problem = problem_of(error)
    if problem.status >= 500 and (not hasattr(request, "token") or request.token.tenant is not None):
        # The message may name the store's address, which only the operator may see.
        logging.getLogger("sayso").error("sayso: %s", error)
        problem.message = "the store can't be used; the server's log says why"
    return problem


def _draft(request: HttpRequest, route: Route | None, problem: Problem) -> Draft | None:
    """The refused form, if correcting it or sending it again could help."""
    if route is None:
        return None
    is_post = route.method == "POST"
    can_help = problem.status == 400 or (
        is_post and problem.code in ("unauthorized", "stale_form", "halted", "unavailable")
    )
    if can_help and route.kinds and route.path != "/sign-out":
        with suppress(SaysoError, Problem):
            if fields := request.form if is_post else request.query:
                name = route.handler.__name__.replace("_", " ").capitalize() if is_post else "Try again"
                return Draft(name, route.method, request.raw.scope["raw_path"].decode("latin-1"), fields)
    return None


async def _check_and_run(request: HttpRequest, route: Route) -> Response:
    """Check a request's origin, read its body, and run its handler in a thread.

    A large body is read only once the token is known to be good, so strangers can't fill the memory.
    """
    console, headers, loop = request.console, request.headers, asyncio.get_running_loop()
    threads = console.call_threads if route.kinds == AGENTS else console.page_threads
    check_origin(request, route)
    if route.method != "GET":
        if declared_size(headers) > _SMALL_BODY or "transfer-encoding" in headers:
            await loop.run_in_executor(threads, authorise, request, route)
        request.body = await _read_body(request, route.largest_body)
    # Watching for a disconnect costs a task, so start only once the request has proved slow.
    watchers: list[asyncio.Task[None]] = []
    timer = loop.call_later(
        _WATCH_AFTER, lambda: watchers.append(loop.create_task(_watch_for_disconnect(request)))
    )
    try:
        return await run_in_pool(threads, _run_handler(request, route))
    finally:
        request.client_gone = True
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()


async def _watch_for_disconnect(request: HttpRequest) -> None:
    await wait_for_disconnect(request.raw.receive)
    request.client_gone = True


async def _run_handler(request: HttpRequest, route: Route) -> Response:
    authorise(request, route)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Problem(415, "bad_request", "the body must not be compressed")
    check_csrf(request, route)
    if request.login and route.method == "POST" and route.path != "/sign-out" and request.field("once"):
        return render.outcome(request, _act_once(request, route))
    response = route.handler(request)
    if isinstance(response, Outcome):
        return render.outcome(request, response)
    return response if isinstance(response, Response) else await response


def _act_once(request: HttpRequest, route: Route) -> Outcome:
    def act() -> Outcome:
        outcome = route.handler(request)
        assert isinstance(outcome, Outcome), "a form's handler ends with request.redirect"
        return outcome

    # The key leaves out the CSRF token and the link's secret, which change when the same person signs in
    # again, and empty fields, which a draft doesn't send again.
    fields = sorted((name, value) for name, value in request.form.items() if value and name != "csrf")
    sender = request.token.user, request.token.tenant
    key = digest(ascii((sender, request.raw.scope["path"], fields)).encode())
    return request.console.sent_forms.act_once(key, act)


async def _read_body(request: HttpRequest, limit: int) -> bytes:
    try:
        return await read_body(request.headers, request.raw.receive, limit)
    except BodyTooLarge:
        raise Problem(413, "too_large", f"the body is larger than the limit of {limit:,} bytes") from None


def _check_address_length(scope: Scope) -> None:
    if len(scope["path"]) + len(scope["query_string"]) > _LONGEST_ADDRESS:
        raise Problem(414, "too_large", f"the address is longer than the limit of {_LONGEST_ADDRESS:,} bytes")
