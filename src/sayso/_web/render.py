"""Making pages and JSON responses. Templates escape each value, and show its invisible characters."""

from __future__ import annotations

import base64
import hashlib
from datetime import datetime
from http import HTTPStatus
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse, Response

from sayso._http.incoming import CHALLENGE
from sayso._model.text import shorten, visible
from sayso._text.jsontext import dump
from sayso._web import display
from sayso._web.problem import Problem
from sayso._web.request import HttpRequest

# The style and script are inlined in each page, so they need no route that is open without a token.
_STYLE, _SCRIPT = (
    resources.files("sayso._web").joinpath("templates", name).read_text("utf-8")
    for name in ("console.css", "console.js")
)


def _csp_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_csp_hash(_STYLE)}; script-src {_csp_hash(_SCRIPT)}; img-src data:;"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def _as_text(value: Any) -> Any:
    return value if isinstance(value, Markup) else visible("" if value is None else str(value))


def address(path: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def _when(moment: datetime | str, seconds: bool = True) -> Markup:
    try:
        local = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone()
    except (ValueError, OverflowError):
        return escape(visible(str(moment)))  # An imported time may be a leap second, or in the year 1.
    year = "" if local.year == datetime.now().year else f" {local.year}"
    text = f"{local.day} {local:%b}{year}, {local:%H:%M}" + f":{local:%S}" * seconds
    return Markup('<time datetime="{}">{}</time>').format(local.isoformat(timespec="seconds"), text)


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))


_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("sayso._web"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_PAGES.globals.update(style=Markup(_STYLE), script=Markup(_SCRIPT), address=address, display=display)
_PAGES.filters.update(
    when=_when, sentence=_sentence, code=display.code, shorten=shorten, number=lambda count: f"{count:,}"
)


def fragment(request: HttpRequest, template: str, /, **values: Any) -> str:
    """Render a template to text, with what every template needs to know of the viewer."""
    token = getattr(request, "token", None)
    return _PAGES.get_template(f"{template}.html").render(
        token=token,
        may_act=token is not None and token.kind == "approver",
        csrf=request.login and request.login.csrf_token,
        **values,
    )


def page(request: HttpRequest, template: str, /, **values: Any) -> Response:
    """Render a whole page, with the notice, halts and warnings that appear at the top of each."""
    notice = None
    if request.login is not None:
        notice, request.login.notice = request.login.notice, None
    frame = {"notice": notice, "halts": request.access.halts(), "is_behind": request.access.is_behind}
    frame["policy_fault"] = request.access.policy_fault()
    return HTMLResponse(
        fragment(request, template, zone=datetime.now().astimezone().tzname(), **frame, **values)
    )


def sign_in_page(request: HttpRequest, next: str, complaint: str | None, status: int) -> Response:
    text = fragment(request, "sign-in", next=next, complaint=complaint)
    return HTMLResponse(text, status, _challenge(status))


def problem_page(request: HttpRequest, problem: Problem) -> Response:
    if problem.status == 401:
        scope = request.raw.scope
        wanted = (scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").rstrip("?")
        return sign_in_page(request, wanted if scope["method"] == "GET" else "/", None, 401)
    title = "Already decided" if problem.code == "already_decided" else HTTPStatus(problem.status).phrase
    return HTMLResponse(fragment(request, "problem", title=title, message=problem.message), problem.status)


def json(data: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dump(msgspec.to_builtins(data)), status, headers, "application/json")


def problem_json(problem: Problem) -> Response:
    headers = _challenge(problem.status)
    if "retry_after" in problem.more:
        headers["retry-after"] = str(int(problem.more["retry_after"]) + 1)
    return json({"error": problem.code, "message": problem.message, **problem.more}, problem.status, headers)


def _challenge(status: int) -> dict[str, str]:
    return dict(CHALLENGE) if status == 401 else {}
