"""Sessions, and each one's review and timeline."""

from __future__ import annotations

import shlex
from contextlib import suppress
from itertools import groupby
from typing import Any

from starlette.responses import Response

from sayso._api.console_queries import END, Activity
from sayso._history.review import CallNote, Review
from sayso._model.errors import StoreError
from sayso._web import prose, render
from sayso._web.costs import Cost
from sayso._web.problem import Problem
from sayso._web.request import READERS, HttpRequest, Route

_SHOWN = 50
#: A review has the diffs of this many files, and of each this many lines. The rest are a link away.
_DIFFS, _LINES = 20, 200
#: It has this many calls of each kind.
_NOTES = 20
#: A review reads every call of its session, so that of a longer one waits until it is asked for.
_REVIEWED_AT_ONCE = 2000
_KINDS = {"+": "added", "-": "removed", " ": "same"}


def listing(request: HttpRequest) -> Response:
    text = request.query.get("text", "")
    sessions, before = request.access.record.sessions(text, request.before, _SHOWN)
    projects: dict[str | None, list[Activity]] = {}
    for session in sessions:
        projects.setdefault(session.project, []).append(session)
    is_full = len(sessions) == _SHOWN
    return render.page(request, "sessions", projects=projects, before=before, text=text, is_full=is_full)


def session(request: HttpRequest) -> Response:
    # The name is in the query and not the path, since it may be any text, even "..".
    name = request.query.get("id", "")
    after = request.number("after", 0, END) if "after" in request.query else None
    summary, timeline = request.access.record.session(name, request.before, after, _SHOWN)
    review, fault = None, None
    is_paging = after is not None or request.before != END
    size = summary.allowed + summary.asked + summary.denied if summary else 0
    is_put_off = size > _REVIEWED_AT_ONCE and not (is_paging or request.query.keys() & {"review", "path"})
    try:
        review = None if is_paging or is_put_off else request.access.record.review(name)
        shown = _review(request, review) if review else {}
    except StoreError as error:
        # The message may name the store's address, which only the operator may see.
        review, shown, fault = None, {}, "its record can't be read" if request.token.tenant else str(error)
    shown.update(review=review, fault=fault, unreviewed=size * is_put_off)
    return render.page(request, "session", name=name, summary=summary, timeline=timeline, **shown)


def _review(request: HttpRequest, review: Review) -> dict[str, Any]:
    only = request.query.get("path")
    # What was lost matters most, so it comes first.
    files = sorted(review.changed, key=lambda it: ("deleted", "modified", "added").index(it.change))
    files = [it for it in files if only in (None, it.path)]
    diffs = request.access.record.diffs(review, [it.path for it in files[:_DIFFS]])
    most = None if only else _LINES
    return {
        "files": files,
        "only": only,
        "may_see_diffs": request.access.record.may_see_diffs,
        "diffs": {path: None if text is None else _runs(path, text, most) for path, text in diffs.items()},
        "undo": f"sayso undo {'-- ' * review.session.startswith('-')}{shlex.quote(review.session)}",
        "cost": Cost.of(review.usage),
        "breakdown": request.access.record.breakdown(review, _NOTES),
        "most": _NOTES,
        "why": lambda note: _why(request, note),
    }


def _why(request: HttpRequest, note: CallNote) -> str:
    """A note has only the gist of its call, which may not be enough to tell what its reason quotes."""
    with suppress(Problem):
        if "\\n" in note.why:
            return prose.quoting(
                note.why, (request.access.find(note.id) or request.access.request(note.id)).args
            )
    return note.why


def _runs(path: str, unified: str, most: int | None) -> tuple[list[tuple[str, str]], int]:
    """A unified diff as the runs of lines that pages draw, and how many lines are left out."""
    # The first two lines name the file, and a name may hold a line break.
    lines = unified.replace(path, "", 2 * ("\n" in path)).split("\n")[2:-1]
    runs = groupby(lines[:most], lambda line: _KINDS.get(line[:1], "note"))
    found = [(kind, "\n".join(line if kind == "note" else line[1:] for line in run)) for kind, run in runs]
    return found, len(lines[most:]) if most else 0


ROUTES = [Route("GET", "/sessions", listing, READERS), Route("GET", "/session", session, READERS)]
