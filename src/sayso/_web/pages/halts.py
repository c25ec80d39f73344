"""Listing halts, making one and lifting one."""

from __future__ import annotations

from starlette.responses import Response

from sayso._model.errors import InputError
from sayso._web import render
from sayso._web.forms import Outcome
from sayso._web.problem import Problem
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route


def halts(request: HttpRequest) -> Response:
    return render.page(request, "halts", may_resume=request.access.may_resume, is_used=request.access.is_used)


def _named(scope: str, name: str) -> str:
    return "everything" if scope == "all" else f"the {scope} `{name}`"


def halt(request: HttpRequest) -> Outcome:
    """With `check`, a name that no call has used is refused, unless `anyway` is given too."""
    scope = request.field("scope")
    name, doubt = request.access.whole_name(scope, request.field("name"))
    if doubt and request.field("check") and not request.field("anyway"):
        raise InputError(
            f"nothing was halted, because {doubt}; correct the name, or choose to halt it anyway"
        )
    request.access.halt(scope, name, request.field("reason"))
    effect = f"but this stops nothing yet: {doubt}" if doubt else "from the next call in every process"
    return request.redirect(f"Halted {_named(scope, name)}, {effect}.", "/halts")


def resume(request: HttpRequest) -> Outcome:
    """With `since`, only the halt that was made at that time is lifted, and not a later one of its name."""
    scope, name, since = (request.field(it) for it in ("scope", "name", "since"))
    for halt in request.access.halts():
        if since and (halt.scope, halt.name or "") == (scope, name) and halt.time.isoformat() != since:
            raise Problem(
                409, "already_decided", f"{halt.by} has halted this again since, so it stays halted"
            )
    was_halted = request.access.resume(scope, name)
    notice = f"Resumed {_named(scope, name)}." if was_halted else "That halt had already been lifted."
    return request.redirect(notice, "/halts")


ROUTES = [
    Route("GET", "/halts", halts, READERS),
    Route("POST", "/halts", halt, APPROVERS),
    Route("POST", "/halts/resume", resume, APPROVERS),
]
