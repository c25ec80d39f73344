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
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sayso._api.console_queries import error_in_words
from sayso._http.incoming import CHALLENGE
from sayso._model.text import shorten, visible
from sayso._model.times import in_words
from sayso._text.jsontext import dump
from sayso._web import display, forms, prose
from sayso._web.forms import Draft, Outcome
from sayso._web.problem import Problem
from sayso._web.request import HttpRequest

# Styles and scripts are inlined in each page, so they need no route that is open without a token. They are
# joined in the order of their names, so the others can build on console.css and console.js.
_FILES = sorted(resources.files("sayso._web").joinpath("templates").iterdir(), key=lambda file: file.name)
_STYLE, _SCRIPT = (
    "".join(file.read_text("utf-8") for file in _FILES if file.name.endswith(kind))
    for kind in (".css", ".js")
)


def _csp_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_csp_hash(_STYLE)}; script-src {_csp_hash(_SCRIPT)}; img-src data:;"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def _as_text(value: Any) -> Any:
    return value if isinstance(value, Markup) else visible("" if value is None else str(value))


def address(path: str, /, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def _when(moment: datetime | str, seconds: bool = True) -> Markup:
    try:
        local = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone()
    except (ValueError, OverflowError):
        return escape(visible(str(moment)))  # An imported time may be a leap second, or in the year 1.
    text = in_words(local, seconds)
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
_PAGES.globals.update(forms=forms, urlencode=urlencode)
_PAGES.filters.update(when=_when, sentence=_sentence, shorten=shorten, number=lambda count: f"{count:,}")
_PAGES.filters.update(code=prose.code, one_line=prose.one_line, prose=prose.prose, quoting=prose.quoting)
_PAGES.filters.update(error_message=error_in_words)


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
    if request.login is not None and not request.script:
        notice, request.login.notice = request.login.notice, None
    frame: dict[str, Any] = {
        "notice": notice,
        "halts": request.access.halts(),
        "is_behind": request.access.is_behind,
    }
    frame.update(policy_fault=request.access.policy_fault(), cost_of=request.access.record.cost)
    return HTMLResponse(
        fragment(request, template, zone=datetime.now().astimezone().tzname(), **frame, **values)
    )


def status(request: HttpRequest) -> dict[str, Any]:
    """What every open page keeps up to date."""
    halts = fragment(request, "halted", halts=request.access.halts())
    return {"halts": halts, "csrf": request.login and request.login.csrf_token}


def outcome(request: HttpRequest, outcome: Outcome) -> Response:
    """The answer to a form that was acted on."""
    if request.login is not None and request.script != "stay":
        request.login.notice = outcome.notice
    if request.script:
        return json({"notice": outcome.notice, "path": outcome.path})
    return RedirectResponse(outcome.path, 303)


def sign_in_page(
    request: HttpRequest, next: str, complaint: str | None, status: int, draft: Draft | None = None
) -> Response:
    """`draft` is a form that was sent while signed out. It is offered again after the sign-in."""
    if request.script and complaint:
        return problem_json(Problem(status, "unauthorized", complaint))
    text = fragment(request, "sign-in", next=next, complaint=complaint, draft=draft)
    return HTMLResponse(text, status, _challenge(status))


def message_page(
    request: HttpRequest, title: str, message: str, draft: Draft | None, status: int
) -> Response:
    return HTMLResponse(fragment(request, "problem", title=title, message=message, draft=draft), status)


def problem_page(request: HttpRequest, problem: Problem, draft: Draft | None) -> Response:
    if problem.status == 401:
        scope = request.raw.scope
        wanted = (scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").rstrip("?")
        return sign_in_page(request, wanted if scope["method"] == "GET" else "/", None, 401, draft)
    title = "Already decided" if problem.code == "already_decided" else HTTPStatus(problem.status).phrase
    return message_page(
        request, "That didn't work" if draft else title, problem.message, draft, problem.status
    )


def json(data: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dump(msgspec.to_builtins(data)), status, headers, "application/json")


def problem_json(problem: Problem) -> Response:
    headers = _challenge(problem.status)
    if "retry_after" in problem.more:
        headers["retry-after"] = str(int(problem.more["retry_after"]) + 1)
    return json({"error": problem.code, "message": problem.message, **problem.more}, problem.status, headers)


def _challenge(status: int) -> dict[str, str]:
    return dict(CHALLENGE) if status == 401 else {}
