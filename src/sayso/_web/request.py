"""Routes, and the request object that their handlers are given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from sayso._api.access_tokens import Token
from sayso._api.console_queries import END
from sayso._http.incoming import read_headers
from sayso._model.errors import InputError
from sayso._text.files import decode_text
from sayso._text.jsontext import parse
from sayso._web.console import Console
from sayso._web.forms import Outcome
from sayso._web.logins import Login
from sayso._web.problem import Problem
from sayso._web.tenant_access import TenantAccess

#: The kinds of token that a route takes.
ANYONE: tuple[str, ...] = ()
AGENTS = ("agent",)
READERS = ("viewer", "approver")
APPROVERS = ("approver",)


@dataclass(frozen=True)
class Operation:
    """What the OpenAPI file says of a route, beside its handler's name and docstring."""

    answer: Any
    body: Any = None
    query: Mapping[str, str] = field(default_factory=dict)
    status: int = 200
    errors: tuple[int, ...] = ()


@dataclass(frozen=True)
class Route:
    """A route with an `operation` speaks JSON; any other is a page.

    `handler` runs in a thread. One that may have to sleep is a coroutine, and sleeps through `POOLED`.
    """

    method: str
    path: str
    handler: Callable[[HttpRequest], Response | Outcome | Awaitable[Response]]
    kinds: tuple[str, ...]
    operation: Operation | None = None
    largest_body: int = 256 * 1024


class HttpRequest:
    """One request to the console. Authentication sets `token`, `access` and `login`."""

    token: Token
    access: TenantAccess
    #: The browser's login, or None if the request has a bearer token.
    login: Login | None = None
    body = b""
    #: Set when the client has disconnected or has been answered, so that a handler can stop waiting.
    client_gone = False

    def __init__(self, console: Console, raw: Request) -> None:
        self.console, self.raw = console, raw
        self.headers = read_headers(raw.scope)

    @property
    def id(self) -> str:
        return str(self.raw.path_params["id"])

    @property
    def cookie_name(self) -> str:
        """The name includes the port, because browsers share cookies among all the ports of a host."""
        return f"sayso-{self.raw.url.port or 0}"

    @property
    def script(self) -> str | None:
        """Set if the console's script sent this: "go" if it will then load another page, or else "stay"."""
        return self.headers.get("sayso-script")

    @cached_property
    def query(self) -> dict[str, str]:
        return _fields(self.raw.scope["query_string"], "the address")

    @cached_property
    def form(self) -> dict[str, str]:
        kind = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if self.body and kind != "application/x-www-form-urlencoded":
            raise Problem(415, "bad_request", "a form must be sent as application/x-www-form-urlencoded")
        return _fields(self.body, "the form")

    def field(self, name: str) -> str:
        return self.form.get(name, "").replace("\r\n", "\n").strip()

    def json(self) -> dict[str, Any]:
        try:
            text = decode_text(self.body, "the body")
        except InputError:
            raise InputError("the body is not UTF-8 text") from None
        data = parse(text) if self.body else {}
        if not isinstance(data, dict):
            raise InputError("the body must be a JSON object")
        return data

    def number(self, name: str, default: int, most: int) -> int:
        """A whole number from the query string, from 0 to `most`."""
        text = self.query.get(name, "").strip() or str(default)
        if not (text.isascii() and text.isdecimal() and len(text) < 20 and int(text) <= most):
            raise InputError(f"{name} must be a whole number from 0 to {most}, not {text[:40]!r}")
        return int(text)

    @property
    def before(self) -> int:
        """Where the wanted page of a list starts. The default is the newest page."""
        return self.number("before", END, END)

    def redirect(self, notice: str | None, path: str) -> Outcome:
        """End an action by sending the browser to a page, which shows `notice` once."""
        return Outcome(notice, path)


def _fields(data: bytes, where: str) -> dict[str, str]:
    try:
        pairs = parse_qsl(data.decode(), keep_blank_values=True, errors="strict", max_num_fields=50)
    except UnicodeError:
        raise InputError(f"{where} is not UTF-8 text") from None
    except ValueError:
        raise InputError(f"{where} has more than 50 fields") from None
    if len(fields := dict(pairs)) < len(pairs):
        raise InputError(f"{where} gives a field twice")
    return fields
