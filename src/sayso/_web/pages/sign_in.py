"""Signing in, by the link or a named token, and out."""

from __future__ import annotations

from starlette.responses import RedirectResponse, Response

from sayso._web import logins, render
from sayso._web.visit import ANYONE, READERS, Route, Visit


def show(visit: Visit) -> Response:
    secret = visit.query.get("link")
    if secret is None:
        return render.sign_in_page(visit, "/", None, 200)
    # A named token in an address would stay in browsers' histories and proxies' logs.
    token = visit.console.identify(secret)
    if token is None or secret != visit.console.link_secret:
        return render.sign_in_page(
            visit, "/", "That link is no longer valid. Each start prints a new one.", 401
        )
    return _enter(visit, secret, "/")


def sign_in(visit: Visit) -> Response:
    secret, wanted = visit.field("token"), visit.field("next")
    is_local = wanted.startswith("/") and not wanted.startswith(("//", "/\\")) and wanted.isprintable()
    path = wanted if is_local else "/"
    token = visit.console.identify(secret)
    if token is None:
        return render.sign_in_page(visit, path, "That token is unknown, or was revoked.", 401)
    if token.kind not in READERS:
        return render.sign_in_page(visit, path, "An agent's token can ask, and can't sign in.", 403)
    return _enter(visit, secret, path)


def _enter(visit: Visit, secret: str, path: str) -> Response:
    response = RedirectResponse(path, 303)
    origin = visit.console.origin or ""
    secure = origin.startswith("https:") and origin.endswith("//" + visit.request.headers["host"].lower())
    login = visit.console.logins.start(secret)
    response.set_cookie(visit.cookie_name, login.id, logins.LIFETIME, secure=secure, httponly=True)
    return response


def sign_out(visit: Visit) -> Response:
    if visit.login is not None:
        visit.console.logins.end(visit.login)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(visit.cookie_name)
    return response


ROUTES = [
    Route("GET", "/sign-in", show, ANYONE),
    Route("POST", "/sign-in", sign_in, ANYONE, largest_body=32 * 1024),
    Route("POST", "/sign-out", sign_out, READERS),
]
