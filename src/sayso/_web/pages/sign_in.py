"""Signing in with the printed link or a named token, and signing out."""

from __future__ import annotations

from starlette.responses import RedirectResponse, Response

from sayso._web import logins, render
from sayso._web.request import ANYONE, READERS, HttpRequest, Route


def show(request: HttpRequest) -> Response:
    secret = request.query.get("link")
    if secret is None:
        return render.sign_in_page(request, "/", None, 200)
    # Accept only the link's secret here. A named token in an address would stay in browsers' histories and
    # proxies' logs.
    token = request.console.identify(secret)
    if token is None or secret != request.console.link_secret:
        return render.sign_in_page(
            request, "/", "That link is no longer valid. Each start prints a new one.", 401
        )
    return _start_login(request, secret, "/")


def sign_in(request: HttpRequest) -> Response:
    secret, wanted = request.field("token"), request.field("next")
    is_local = wanted.startswith("/") and not wanted.startswith(("//", "/\\")) and wanted.isprintable()
    path = wanted if is_local else "/"
    token = request.console.identify(secret)
    if token is None:
        return render.sign_in_page(request, path, "That token is unknown, or was revoked.", 401)
    if token.kind not in READERS:
        return render.sign_in_page(request, path, "An agent's token can ask, and can't sign in.", 403)
    return _start_login(request, secret, path)


def _start_login(request: HttpRequest, secret: str, path: str) -> Response:
    response = RedirectResponse(path, 303)
    origin = request.console.origin or ""
    secure = origin.startswith("https:") and origin.endswith("//" + request.headers["host"].lower())
    login = request.console.logins.start(secret)
    response.set_cookie(request.cookie_name, login.id, logins.LIFETIME, secure=secure, httponly=True)
    return response


def sign_out(request: HttpRequest) -> Response:
    if request.login is not None:
        request.console.logins.end(request.login)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(request.cookie_name)
    return response


ROUTES = [
    Route("GET", "/sign-in", show, ANYONE),
    Route("POST", "/sign-in", sign_in, ANYONE, largest_body=32 * 1024),
    Route("POST", "/sign-out", sign_out, READERS),
]
