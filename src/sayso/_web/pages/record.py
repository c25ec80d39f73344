"""Searching the record."""

from __future__ import annotations

from starlette.responses import Response

from sayso._api.console_queries import END
from sayso._api.records import OUTCOMES, Story
from sayso._model.errors import InputError
from sayso._web import render
from sayso._web.record_access import STORY_FILTERS
from sayso._web.request import READERS, HttpRequest, Route

_SHOWN = 50


def record(request: HttpRequest) -> Response:
    filters = {name: request.query[name] for name in STORY_FILTERS if request.query.get(name, "").strip()}
    stories, before, complaint = list[Story](), None, None
    counted: tuple[int, int | None] = 0, END
    try:
        stories, before = request.access.record.search(filters, request.before, _SHOWN)
    except InputError as error:
        complaint = str(error)
    else:
        if request.before == END:
            counted = len(stories), before
        if counted[1] is not None and (quick := request.access.record.first_count(filters)):
            counted = quick if quick[0] >= counted[0] else counted
    response = render.page(
        request,
        "record",
        filters=filters,
        stories=stories,
        before=before,
        size=_SHOWN,
        count=counted[0],
        uncounted=counted[1],
        outcomes=OUTCOMES,
        complaint=complaint,
    )
    response.status_code = 400 if complaint else 200
    return response


def count(request: HttpRequest) -> Response:
    """One more step of a count that is too long for the page, which asks for these until it has all."""
    found, before = request.access.record.count(request.query, request.before)
    return render.json({"count": found, "before": before})


ROUTES = [Route("GET", "/record", record, READERS), Route("GET", "/record/count", count, READERS)]
