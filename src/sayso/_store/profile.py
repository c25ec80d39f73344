"""Each tool's calls, failures, times and peak concurrency, computed from the record on demand."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

from sayso._model.value import Report
from sayso._store.calls import damaged
from sayso._store.database import Database, Row, Transaction
from sayso._text.jsontext import parse

_PAGE = """
SELECT c.seq, c.tool, e.seq, e.body, o.id FROM entries c
LEFT JOIN entries e ON e.call_id = c.call_id AND e.kind = 'end'
LEFT JOIN open_calls o ON o.id = c.call_id
WHERE c.kind = 'call' AND c.seq > ? AND c.at >= ? ORDER BY c.seq LIMIT 500"""


@dataclass(frozen=True, kw_only=True)
class ToolProfile(Report):
    """Totals for one tool's dispatched calls. A call with no recorded end counts only in `calls`."""

    tool: str
    calls: int
    failures: int
    seconds: float
    slowest: float
    peak_concurrency: int


class _Totals:
    def __init__(self) -> None:
        self.calls = self.failures = self.peak = 0
        self.seconds = self.slowest = 0.0
        #: A heap with the `seq` of the end entry of each call that is still running at this point.
        self.ends: list[int] = []

    def add(self, start: int, end: int, body: str) -> None:
        try:
            ending = parse(body)
            seconds = float(ending.get("seconds") or 0)
        except (ValueError, TypeError, AttributeError) as error:
            raise damaged(end) from error
        self.failures += ending.get("status") == "failed"
        self.seconds += seconds
        self.slowest = max(self.slowest, seconds)
        while self.ends and self.ends[0] < start:
            heapq.heappop(self.ends)
        heapq.heappush(self.ends, end)
        self.peak = max(self.peak, len(self.ends))


def _page(tx: Transaction, after: int, since: float) -> list[Row]:
    return tx.page(_PAGE, after, since)


def profile(database: Database, since: float) -> list[ToolProfile]:
    """Return each tool's totals since a time, starting with the tool that took longest."""
    tools: dict[str, _Totals] = {}
    after = 0
    while rows := database.read(_page, after, since):
        for start, tool, end, body, is_open in rows:
            if start != after and (end is not None or is_open):
                totals = tools.get(tool) or tools.setdefault(tool, _Totals())
                totals.calls += 1
                if end is not None:
                    totals.add(start, end, body)
            after = start
    return [
        ToolProfile(
            tool=tool,
            calls=it.calls,
            failures=it.failures,
            seconds=round(it.seconds, 6),
            slowest=it.slowest,
            peak_concurrency=max(it.peak, 1),
        )
        for tool, it in sorted(tools.items(), key=lambda pair: (-pair[1].seconds, pair[0]))
    ]
