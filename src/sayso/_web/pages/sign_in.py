"""Signing in with the printed link or a named token, staying signed in, and signing out."""

from __future__ import annotations

from urllib.parse import parse_qsl

from starlette.responses import RedirectResponse, Response

from sayso._web import logins, render
from sayso._web.forms import Draft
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
    secret, path, draft = _secret_in(request.field("token")), _local(request.field("next")), _draft(request)
    token = request.console.identify(secret)
    if token is None:
        return render.sign_in_page(request, path, "That token is unknown, or was revoked.", 401, draft)
    if token.kind not in READERS:
        return render.sign_in_page(request, path, "An agent's token can ask, and can't sign in.", 403, draft)
    return _start_login(request, secret, path, draft)


def _secret_in(typed: str) -> str:
    """A token as it is, or the secret in the link or the whole line that `sayso serve` printed."""
    return typed.rpartition("/sign-in?link=")[2]


def _local(path: str) -> str:
    return path if path.startswith("/") and not path.startswith(("//", "/\\")) and path.isprintable() else "/"


def _draft(request: HttpRequest) -> Draft | None:
    if not request.field("draft"):
        return None
    fields = dict(parse_qsl(request.field("draft"), keep_blank_values=True))
    return Draft(request.field("draft_name"), "POST", _local(request.field("draft_path")), fields)


def _start_login(request: HttpRequest, secret: str, path: str, draft: Draft | None = None) -> Response:
    login = request.login = request.console.logins.start(secret)
    if request.script:
        response = render.json({})
    elif draft:
        message = "you were signed out, so this has not been done yet"
        response = render.message_page(request, "Send it again", message, draft, 200)
    else:
        response = RedirectResponse(path, 303)
    origin = request.console.origin or ""
    secure = origin.startswith("https:") and origin.endswith("//" + request.headers["host"].lower())
    response.set_cookie(request.cookie_name, login.id, logins.LIFETIME, secure=secure, httponly=True)
    return response


def status(request: HttpRequest) -> Response:
    """What an open page asks for every second, to keep its banner true and its forms valid."""
    return render.json(render.status(request))


def sign_out(request: HttpRequest) -> Response:
    if request.login is not None:
        request.console.logins.end(request.login)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(request.cookie_name)
    return response


ROUTES = [
    Route("GET", "/sign-in", show, ANYONE),
    Route("POST", "/sign-in", sign_in, ANYONE, largest_body=64 * 1024),
    Route("GET", "/status", status, READERS),
    Route("POST", "/sign-out", sign_out, READERS),
]
