"""Downloading a search's results as a file, newest first. They are streamed, so memory stays flat."""

from __future__ import annotations

import csv
import io
import json
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from starlette.responses import Response, StreamingResponse

from sayso._api.records import Story, story_data
from sayso._model.text import visible
from sayso._model.values import readable
from sayso._text.jsontext import dump
from sayso._web.request import READERS, HttpRequest, Route

_COLUMNS = (
    *("time", "id", "tool", "args", "effect", "status", "reason", "approver", "result", "error", "seconds"),
    *("usage", "tenant", "user", "agent", "session", "run"),
    *("outcome", "cause", "rejected_by", "request", "project"),
)


def _row(story: Story) -> list[str]:
    call = story.call
    told = {
        "outcome": story.outcome,
        "cause": story.cause,
        "approver": story.approver,
        "rejected_by": story.rejected_by,
        "request": call.details.get("request") or (story.request and story.request.id),
    }
    if call.status == "held":
        # The error that was recorded says that the call waits, which may no longer be so.
        told.update(status="refused" if story.rejected_by else "held", error=story.cause)
    if story.decision == "deny":
        told["reason"] = story.cause
    if isinstance(call.content, dict):
        size, digest = call.content.get("size"), str(call.content.get("digest"))[:12]
        told["result"] = f"{call.content.get('preview')}… [{size} bytes in all: sayso content show {digest}]"
    return [_cell(told[name] if name in told else getattr(call, name)) for name in _COLUMNS]


def _json(value: Any) -> str:
    """JSON in which invisible characters have JSON's own escapes, so that it can still be parsed."""
    text = json.dumps(value, ensure_ascii=False)
    return (
        text
        if text.isprintable()
        else "".join(it if it.isprintable() else json.dumps(it)[1:-1] for it in text)
    )


def _cell(value: Any) -> str:
    value = "" if value is None else readable(value)
    text = visible(value) if isinstance(value, str) else _json(value)
    # Spreadsheets run a cell that starts with one of these as a formula. Some do so even after spaces, or for
    # the full-width forms.
    is_formula = unicodedata.normalize("NFKC", text.lstrip()[:1]).startswith(("=", "+", "-", "@"))
    return "'" + text if is_formula else text


def _lines(rows: Iterable[Iterable[str]]) -> str:
    file = io.StringIO()
    # Quoted throughout, so that no cell is split at a semicolon where that is the separator.
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return file.getvalue()


def _download(pieces: Iterator[str], name: str, kind: str) -> Response:
    return StreamingResponse(pieces, 200, {"content-disposition": f'attachment; filename="{name}"'}, kind)


def as_csv(request: HttpRequest) -> Response:
    rows = (_lines(map(_row, batch)) for batch in request.access.record.export(request.query))
    # Without a byte order mark, Excel doesn't read the file as UTF-8.
    return _download(chain(["\ufeff" + _lines([_COLUMNS])], rows), "record.csv", "text/csv")


def as_json_lines(request: HttpRequest) -> Response:
    lines = (
        "".join(dump(story_data(story.call, story)) + "\n" for story in batch)
        for batch in request.access.record.export(request.query)
    )
    return _download(lines, "record.jsonl", "application/jsonl")


ROUTES = [Route("GET", "/record.csv", as_csv, READERS), Route("GET", "/record.jsonl", as_json_lines, READERS)]
