"""A limit as it holds for one holder, who may have an amount of their own, or credit."""

from __future__ import annotations

from dataclasses import replace

from sayso._call.claims import Claim
from sayso._model.amounts import ONE, divide_up, write
from sayso._policy.tables.limits import Limit
from sayso._store import allowances
from sayso._store.allowances import Allowance
from sayso._store.database import Transaction


def span(limit: Limit) -> str:
    """What an amount is for. If the policy changes, a month's amount must not pass for a day's."""
    return limit.window or str(limit.period or "")


def stated(limit: Limit) -> int:
    """The policy's figure that an own amount replaces. For a rate, that is the calls in each period."""
    return limit.refill or limit.amount


def asked_for(limit: Limit, allowance: Allowance) -> int:
    return (stated(limit) if allowance.amount is None else allowance.amount) + allowance.credit


def under(limit: Limit, allowance: Allowance) -> Limit:
    """The limit with a holder's amount in place of its own. A warning and a burst keep their share."""
    amount = asked_for(limit, allowance)
    # The file may have been locked since, or another policy on the store may have set the amount.
    if limit.locked:
        amount = min(amount, stated(limit))
    if amount == stated(limit):
        return limit
    name = f"{limit.name}, changed to {write(amount)}"
    if limit.refill:
        burst = max(limit.amount * amount // limit.refill // ONE, 1) * ONE
        return limit._replace(name=name, amount=burst, refill=amount)
    return limit._replace(name=name, amount=amount, warn=divide_up(amount * limit.warn_share, ONE))


def expect(tx: Transaction, claims: list[Claim]) -> None:
    for claim in claims:
        if claim.limit.id is not None:
            allowances.expect(tx, claim.meter, span(claim.limit))


def limit_on(tx: Transaction, limit: Limit, meter: str) -> Limit:
    """The limit as it holds for a meter's holder. Only one with an id can have been changed."""
    return limit if limit.id is None else under(limit, allowances.load(tx, meter, span(limit)))


def in_force(tx: Transaction, claim: Claim) -> Claim:
    """The claim to check in this transaction. The plan keeps the original, since amounts may change."""
    limit = limit_on(tx, claim.limit, claim.meter)
    return claim if limit is claim.limit else replace(claim, limit=limit)
