"""Where each limit stands, for `sayso usage`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from sayso._call.claims import Claim
from sayso._controls.limits import own_amounts
from sayso._metering import prices
from sayso._model.amounts import ONE, as_decimal, divide_up
from sayso._model.value import Report
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Limit
from sayso._store import allowances, buckets, meters
from sayso._store.allowances import Allowance
from sayso._store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class LimitUsage(Report):
    """What one limit counts now for one `key` of its `scope`, reservations included.

    limit     Its id, or else the limit in words.
    unit      As in the policy, or "sum.NAME". For "rate", `amount` is the burst.
    key       None for the global scope, for calls that lack the scope, and for an unused limit.
    amount    What this key may use, with its own amount and its `credit`. Others have `policy_amount`.
    unpriced  Models whose tokens a money budget can't count until they have a price.
    """

    limit: str
    id: str | None = field(default=None, compare=False)
    origin: str
    unit: str
    window: str | None
    scope: str
    key: str | None
    used: Decimal
    amount: Decimal
    policy_amount: Decimal = field(default=Decimal(0), compare=False)
    credit: Decimal = Decimal(0)
    unpriced: list[str]


def of_holder(tx: Transaction, policy: Policy, claim: Claim) -> LimitUsage:
    limit = claim.limit
    allowance = allowances.load(tx, claim.meter, own_amounts.span(limit))
    if limit.unit.quantity == "rate":
        rate = own_amounts.under(limit, allowance)
        counted = _taken(buckets.load(tx, claim.meter, rate.refill, rate.period))
    else:
        counted = _used(policy, limit, meters.load(tx, claim.meter))
    return _usage(limit, claim.holder, *counted, allowance)


def _taken(bucket: buckets.Bucket) -> tuple[int, list[str]]:
    return divide_up(bucket.taken, ONE) * ONE, []


def _used(policy: Policy, limit: Limit, meter: meters.Meter) -> tuple[int, list[str]]:
    used, unpriced = meter.used(limit.window), []
    # Tokens that have been given a price are charged by the next call, and are shown already.
    for model, counts in sorted(meter.unpriced.items()):
        if price := prices.price_of(model, policy):
            used += prices.cost(price, counts, one_request=False)
        else:
            unpriced.append(model)
    return used, unpriced


def _usage(
    limit: Limit, holder: str | None, used: int, unpriced: list[str], allowance: Allowance = allowances.NONE
) -> LimitUsage:
    return LimitUsage(
        limit=limit.id or limit.name,
        id=limit.id,
        origin=limit.origin,
        unit=limit.unit.shown,
        window=limit.written_window,
        scope=limit.per,
        key=holder,
        used=as_decimal(used),
        amount=as_decimal(own_amounts.under(limit, allowance).amount),
        policy_amount=as_decimal(limit.amount),
        credit=as_decimal(allowance.credit),
        unpriced=unpriced,
    )


def _of_limit(tx: Transaction, policy: Policy, limit: Limit) -> Iterator[LimitUsage]:
    """A row for each holder that has used something, or has an amount of its own."""
    own = allowances.of_limit(tx, limit.identity, own_amounts.span(limit)) if limit.id else {}
    for meter_id, allowance in own.items():
        yield of_holder(tx, policy, Claim(limit, meter_id, allowance.holder))
    counts: Iterator[tuple[buckets.Bucket | meters.Meter, tuple[int, list[str]]]]
    if limit.unit.quantity == "rate":
        counts = ((it, _taken(it)) for it in buckets.of_limit(tx, limit.identity, limit.refill, limit.period))
    else:
        counts = ((it, _used(policy, limit, it)) for it in meters.of_limit(tx, limit.identity))
    for counter, counted in counts:
        if any(counted) and counter.id not in own:
            yield _usage(limit, counter.holder, *counted)


def standing(tx: Transaction, policy: Policy) -> list[LimitUsage]:
    """Every limit's usage, in the policy's order. Within a limit, the holder that has used most is first."""
    found = []
    for limit in policy.limits:
        if limit.unit.quantity != "depth":
            # Tiers that have one id share their meters, so each shows only the holders that it selects.
            rows = [
                it for it in _of_limit(tx, policy, limit) if it.key is None or limit.may_count_for(it.key)
            ]
            found += sorted(rows, key=lambda row: (-row.used, row.key or "")) or [_usage(limit, None, 0, [])]
    return found
