"""What calls cost, as pages show it. The prices are those of `sayso review`."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from sayso._api.records import RecordedCall
from sayso._gateway import Policy
from sayso._history import session_usage
from sayso._history.session_usage import SessionUsage
from sayso._model.amounts import figure
from sayso._model.text import counted


class Cost(NamedTuple):
    usd: Decimal = Decimal(0)
    tokens: int = 0

    @classmethod
    def of(cls, usage: SessionUsage | None) -> Cost:
        return cls(Decimal(usage.usd or 0), usage.input_tokens + usage.output_tokens) if usage else cls()

    def __str__(self) -> str:
        return figure(self.usd, "usd") if self.usd else counted(self.tokens, "token") * bool(self.tokens)


class Breakdown(NamedTuple):
    """The `costliest` of the `paid` calls that had a cost, and the `rest`, which was part of no call."""

    costliest: list[tuple[Cost, RecordedCall]]
    paid: int
    rest: Cost


def of_usage(usage: Mapping[str, Any] | None, policy: Policy) -> Cost:
    try:
        return Cost.of(session_usage.total([usage], policy) if usage else None)
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        return Cost()  # The entry is damaged, and its call's page says so.


def breakdown(
    whole: SessionUsage, calls: Iterable[RecordedCall], cost_of: Callable[[RecordedCall], Cost], most: int
) -> Breakdown:
    count, rest = 0, Cost.of(whole)

    def costs() -> Iterator[tuple[Cost, RecordedCall]]:
        nonlocal count, rest
        for call in calls:
            cost = cost_of(call)
            count, rest = (
                count + 1,
                Cost(max(rest.usd - cost.usd, Decimal(0)), max(rest.tokens - cost.tokens, 0)),
            )
            yield cost, call

    costliest = heapq.nlargest(most, costs(), key=lambda it: it[0])
    return Breakdown(costliest, count, rest)
