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

from sayso._model.text import visible
from sayso._model.values import readable
from sayso._text.jsontext import dump
from sayso._web.request import READERS, HttpRequest, Route

_COLUMNS = (
    *("time", "id", "tool", "args", "effect", "status", "reason", "approver", "result", "error", "seconds"),
    *("usage", "tenant", "user", "agent", "session", "run"),
)


def _cell(value: Any) -> str:
    value = "" if value is None else readable(value)
    text = visible(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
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
    batches = request.access.export(request.query)
    rows = (_lines([_cell(getattr(call, name)) for name in _COLUMNS] for call in batch) for batch in batches)
    # Without a byte order mark, Excel doesn't read the file as UTF-8.
    return _download(chain(["\ufeff" + _lines([_COLUMNS])], rows), "record.csv", "text/csv")


def as_json_lines(request: HttpRequest) -> Response:
    lines = (
        "".join(dump(readable(call)) + "\n" for call in batch)
        for batch in request.access.export(request.query)
    )
    return _download(lines, "record.jsonl", "application/jsonl")


ROUTES = [Route("GET", "/record.csv", as_csv, READERS), Route("GET", "/record.jsonl", as_json_lines, READERS)]
