"""Who may make a request: the checks of its host, its origin, its token and its form."""

from __future__ import annotations

import hmac

from sayso._http.incoming import bearer_secret
from sayso._http.origins import is_own_host, is_same_origin
from sayso._model.text import shorten
from sayso._web.problem import Problem, forbidden
from sayso._web.request import HttpRequest, Route
from sayso._web.tenant_access import TenantAccess

#: Probes and load balancers ask for this under whatever address they have. Its answer gives nothing away.
HEALTH_PATH = "/health"


def check_host(request: HttpRequest) -> None:
    if request.raw.scope["path"] == HEALTH_PATH:
        return
    if not is_own_host(request.headers, request.console.origin):
        host = shorten(request.headers.get("host", ""), 80)
        message = f"this server is not the host {host!r}; start it with --url if it should be"
        raise Problem(400, "bad_request", message)


def check_origin(request: HttpRequest, route: Route) -> None:
    writes = route.method != "GET"
    if route.path != HEALTH_PATH and not is_same_origin(
        request.headers, request.console.origin, writes=writes
    ):
        raise forbidden("this request comes from another origin")


def check_csrf(request: HttpRequest, route: Route) -> None:
    """Refuse a signed-in browser's form unless it has the secret that the console's own pages put in it."""
    login = request.login if route.method != "GET" else None
    if login and not hmac.compare_digest(request.field("csrf").encode(), login.csrf_token.encode()):
        message = "nothing was done, because this form is from an earlier sign-in or another site"
        raise Problem(403, "stale_form", message)


def authorise(request: HttpRequest, route: Route) -> None:
    """Find the request's token, if the route needs one, and check that it is of a kind the route takes."""
    if route.kinds:
        # Browsers send cookies unasked, so a cookie may change things only through a form, which has
        # a CSRF token. The JSON routes that change things need a bearer token.
        _authenticate(request, takes_cookie=route.method == "GET" or route.operation is None)
        if request.token.kind not in route.kinds:
            raise forbidden(
                f"this needs a token of kind {' or '.join(route.kinds)}, not {request.token.kind}"
            )


def _authenticate(request: HttpRequest, takes_cookie: bool) -> None:
    secret = bearer_secret(request.headers.get("authorization", ""))
    login = None
    if secret is None:
        login = request.console.logins.find(request.raw.cookies.get(request.cookie_name, ""))
        secret = login.secret if login and takes_cookie else ""
    token = request.console.identify(secret) if secret else None
    if token is None:
        unknown = "that token is unknown, or was revoked or has expired"
        raise Problem(401, "unauthorized", unknown if secret else "send a token as Authorization: Bearer")
    request.token, request.access, request.login = token, TenantAccess(request.console, token), login
