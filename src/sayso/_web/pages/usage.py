"""Calls over time, and spend against each limit."""

from __future__ import annotations

import time
from bisect import bisect_right
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from starlette.responses import Response

from sayso._api.console_queries import HOUR
from sayso._api.records import LimitUsage
from sayso._model.errors import InputError
from sayso._web import render
from sayso._web.request import READERS, HttpRequest, Route

SPANS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days"}
_KEYS_SHOWN = 8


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


def _columns(span: str) -> list[Column]:
    if span == "24h":
        starts = [(time.time() // HOUR - back) * HOUR for back in range(23, -1, -1)]
        return [Column(start, f"{datetime.fromtimestamp(start):%H:%M}", [0, 0, 0]) for start in starts]
    today = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    days = [today - timedelta(back) for back in range(int(span[:-1]) - 1, -1, -1)]
    return [Column(day.timestamp() // HOUR * HOUR, f"{day.day} {day:%b}", [0, 0, 0]) for day in days]


def _round_up(peak: int) -> int:
    """The top of the scale: an even, round number, so that its half is one too."""
    return next(top for power in range(20) for it in (2, 4, 6, 8, 10) if (top := it * int(10**power)) >= peak)


def _figure(amount: Decimal, unit: str) -> str:
    if unit == "usd":
        return f"${amount:,.4f}" if 0 < amount < Decimal("0.01") else f"${amount:,.2f}"
    return f"{amount:,.2f}" if amount % 1 else f"{amount:,.0f}"


def _bar(row: LimitUsage) -> Bar:
    unnamed = "Everyone" if row.scope == "global" else f"No {row.scope}" if row.used else "Nothing counted"
    share = int(100 * row.used / row.amount) if row.amount else 100
    return Bar(row.key or unnamed, share, _figure(row.used, row.unit), _figure(row.amount, row.unit))


def usage(request: HttpRequest) -> Response:
    span = request.query.get("span", "24h")
    if span not in SPANS:
        raise InputError(f"span is one of {', '.join(SPANS)}, not {span[:40]!r}")
    columns = _columns(span)
    starts = [column.start for column in columns]
    for start, allowed, asked, denied in request.access.hourly(starts[0]):
        counts = columns[bisect_right(starts, start) - 1].counts
        counts[:] = counts[0] + allowed, counts[1] + asked, counts[2] + denied
    spend = request.access.spend()
    limits = [] if isinstance(spend, str) else spend.limits
    return render.page(
        request,
        "usage",
        span=span,
        spans=SPANS,
        columns=columns,
        totals=[sum(column.counts[n] for column in columns) for n in range(3)],
        top=_round_up(max(sum(column.counts) for column in columns)),
        spend=spend,
        limits=[(rows, [_bar(row) for row in rows[:_KEYS_SHOWN]]) for rows in limits],
    )


ROUTES = [Route("GET", "/usage", usage, READERS)]
