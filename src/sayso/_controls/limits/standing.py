"""Where each limit stands, for `sayso usage`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from sayso._metering import prices
from sayso._model.amounts import ONE, as_decimal, divide_up
from sayso._model.value import Report
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Limit
from sayso._store import buckets, meters
from sayso._store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class LimitUsage(Report):
    """What one limit counts now for one `key` of its `scope`, reservations included.

    limit     Its id, or else the limit in words.
    unit      As in the policy, or "sum.NAME". For "rate", `amount` is the burst.
    key       None for the global scope, for calls that lack the scope, and for an unused limit.
    unpriced  Models whose tokens a money budget can't count until they have a price.
    """

    limit: str
    origin: str
    unit: str
    window: str | None
    scope: str
    key: str | None
    used: Decimal
    amount: Decimal
    unpriced: list[str]


def _counted(tx: Transaction, policy: Policy, limit: Limit) -> Iterator[tuple[str | None, int, list[str]]]:
    if limit.unit.quantity == "rate":
        for bucket in buckets.of_limit(tx, limit.identity, limit.refill, limit.period):
            yield bucket.holder, divide_up(bucket.taken, ONE) * ONE, []
    else:
        for meter in meters.of_limit(tx, limit.identity):
            used, unpriced = meter.used(limit.window), []
            # Tokens that have been given a price are charged by the next call, and are shown already.
            for model, counts in sorted(meter.unpriced.items()):
                if price := prices.price_of(model, policy):
                    used += prices.cost(price, counts, one_request=False)
                else:
                    unpriced.append(model)
            yield meter.holder, used, unpriced


def standing(tx: Transaction, policy: Policy) -> list[LimitUsage]:
    """Every limit's usage, in the policy's order. Within a limit, the holder that has used most is first."""
    found = []
    for limit in policy.limits:
        if limit.unit.quantity == "depth":
            continue
        rows = [row for row in _counted(tx, policy, limit) if row[1] or row[2]] or [(None, 0, [])]
        found += [
            LimitUsage(
                limit=limit.id or limit.name,
                origin=limit.origin,
                unit=limit.unit.name.replace(":", ".", 1),
                window=limit.written_window,
                scope=limit.per,
                key=holder,
                used=as_decimal(used),
                amount=as_decimal(limit.amount),
                unpriced=unpriced,
            )
            for holder, used, unpriced in sorted(rows, key=lambda row: (-row[1], row[0] or ""))
        ]
    return found
