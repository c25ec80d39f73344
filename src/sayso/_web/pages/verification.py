"""Whether the record verifies."""

from __future__ import annotations

import re

from starlette.responses import Response

from sayso._web import render
from sayso._web.forms import Outcome
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route


def verification(request: HttpRequest) -> Response:
    verdict, is_running = request.access.verdict()
    named = re.search(r"\(seq (\d{1,18})\)", verdict.problem or "") if verdict else None
    seq = int(named[1]) if named else None
    place = None if seq is None else request.access.record.place(seq)
    return render.page(request, "verification", verdict=verdict, is_running=is_running, seq=seq, place=place)


def verify(request: HttpRequest) -> Outcome:
    request.access.verify()
    return request.redirect(None, "/verification")


ROUTES = [
    Route("GET", "/verification", verification, READERS),
    Route("POST", "/verification", verify, APPROVERS),
]
