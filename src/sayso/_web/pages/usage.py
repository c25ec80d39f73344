"""Calls over time, and spend against each limit."""

from __future__ import annotations

from bisect import bisect_right
from datetime import datetime, timedelta
from typing import NamedTuple

from starlette.responses import Response

from sayso._api.records import LimitUsage
from sayso._model.amounts import figure
from sayso._model.errors import InputError
from sayso._web import render
from sayso._web.background import Spend
from sayso._web.forms import Outcome
from sayso._web.problem import not_found
from sayso._web.request import APPROVERS, READERS, HttpRequest, Route

SPANS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days"}
_HOUR = 3600
#: How many holders are shown of each limit, and how many on each page of one limit.
_FULLEST, _SHOWN = 8, 100
_UNITS = {"usd": "US dollars", "rate": "recent calls", "concurrent": "calls at once"}


class Column(NamedTuple):
    """An hour or a day in the chart. `counts` are the calls that were allowed, asked about and denied."""

    start: float
    label: str
    counts: list[int]


class Bar(NamedTuple):
    """One key's usage of a limit, ready to show. `share` is a percentage."""

    holder: str
    share: int
    used: str
    amount: str
    note: str
    row: LimitUsage


class Card(NamedTuple):
    """A limit, with some of its `holders`. `number` is its place among the limits; `row` is any row."""

    number: int
    row: LimitUsage
    name: str
    terms: str
    bars: list[Bar]
    holders: int


def _columns(span: str) -> list[Column]:
    if span == "24h":
        # In some time zones an hour begins at half past in UTC.
        hour = datetime.now().replace(minute=0, second=0, microsecond=0).timestamp()
        starts = [hour - back * _HOUR for back in range(23, -1, -1)]
        return [Column(start, f"{datetime.fromtimestamp(start):%H:%M}", [0, 0, 0]) for start in starts]
    today = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    days = [today - timedelta(back) for back in range(int(span[:-1]) - 1, -1, -1)]
    return [Column(day.timestamp(), f"{day.day} {day:%b}", [0, 0, 0]) for day in days]


def _round_up(peak: int) -> int:
    """The top of the scale: an even, round number, so that its half is one too."""
    return next(top for power in range(20) for it in (2, 4, 6, 8, 10) if (top := it * int(10**power)) >= peak)


def _bar(row: LimitUsage) -> Bar:
    unnamed = "Everyone" if row.scope == "global" else f"No {row.scope}" if row.used else "Nothing counted"
    share = int(100 * row.used / row.amount) if row.amount else 100
    notes = [f"The policy gives {figure(row.policy_amount, row.unit)}."] * (row.amount != row.policy_amount)
    notes += [f"Includes {figure(row.credit, row.unit)} of credit."] * bool(row.credit)
    used, amount = figure(row.used, row.unit), figure(row.amount, row.unit)
    return Bar(row.key or unnamed, share, used, amount, " ".join(notes), row)


def _card(spend: Spend, number: int, shown: list[LimitUsage]) -> Card:
    row = (rows := spend.limits[number])[0]
    unit = _UNITS.get(row.unit) or row.unit.replace("sum.", "the sum of ").replace("_", " ")
    whose = "for everyone together" if row.scope == "global" else f"for each {row.scope}"
    window = f", in the window {row.window}" if row.window else ", with no window"
    terms = f"Counts {unit} {whose}{window * (row.unit not in ('rate', 'concurrent'))}."
    return Card(number, row, spend.names[row.origin, row.unit], terms, list(map(_bar, shown)), len(rows))


def usage(request: HttpRequest) -> Response:
    span = request.query.get("span", "24h")
    if span not in SPANS:
        raise InputError(f"span is one of {', '.join(SPANS)}, not {span[:40]!r}")
    columns = _columns(span)
    starts = [column.start for column in columns]
    for start, allowed, asked, denied in request.access.over_time(starts[0]):
        counts = columns[bisect_right(starts, start) - 1].counts
        counts[:] = counts[0] + allowed, counts[1] + asked, counts[2] + denied
    spend = request.access.spend()
    cards = (
        []
        if isinstance(spend, str)
        else [_card(spend, n, it[:_FULLEST]) for n, it in enumerate(spend.limits)]
    )
    return render.page(
        request,
        "usage",
        span=span,
        spans=SPANS,
        columns=columns,
        totals=[sum(column.counts[n] for column in columns) for n in range(3)],
        top=_round_up(max(sum(column.counts) for column in columns)),
        spend=spend,
        cards=cards,
    )


def holders(request: HttpRequest) -> Response:
    """Every holder of one limit, the fullest first."""
    spend, text = request.access.spend(), request.query.get("holder", "").strip()
    number, skip = request.number("limit", 0, 10**6), request.number("skip", 0, 10**12)
    card, found = None, []
    if not isinstance(spend, str):
        if number >= len(spend.limits):
            raise not_found("limit")
        found, wanted = spend.limits[number], text.casefold()
        found = [row for row in found if wanted in (row.key or "").casefold()] if wanted else found
        card = _card(spend, number, found[skip : skip + _SHOWN])
    rest = skip + _SHOWN if skip + _SHOWN < len(found) else None
    return render.page(request, "holders", spend=spend, card=card, text=text, found=len(found), rest=rest)


def set_amount(request: HttpRequest) -> Outcome:
    amount = None if request.field("reset") else request.field("amount")
    holder, unit = request.field("holder") or None, request.field("unit") or None
    row = request.access.set_limit(request.field("limit"), amount, holder, unit, request.field("reason"))
    request.console.spend_counter.forget()
    now = f"{figure(row.amount, row.unit)}, and has used {figure(row.used, row.unit)}"
    return request.redirect(f"Under {row.limit}, {row.key or 'everyone'} now has {now}.", "/usage")


ROUTES = [
    Route("GET", "/usage", usage, READERS),
    Route("GET", "/usage/holders", holders, READERS),
    Route("POST", "/usage/amount", set_amount, APPROVERS),
]
