"""Setting one holder's amount, and giving credit."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, TypeAlias

from sayso._controls.limits import own_amounts, plan
from sayso._controls.limits.standing import LimitUsage, of_holder
from sayso._model.amounts import amount_of, write
from sayso._model.call import NO_SCOPE, SCOPE_NAMES, Scope
from sayso._model.errors import InputError, NotAllowed
from sayso._model.text import name_of, shorten
from sayso._model.windows import Window
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Limit
from sayso._scan.record import mask_text
from sayso._store import allowances, meters, record
from sayso._store.allowances import Allowance
from sayso._store.database import Database, Transaction

Amount: TypeAlias = int | float | Decimal | str


class Change(NamedTuple):
    """Whose amount under which limit is changed, by whom and why."""

    id: str
    holder: str | None
    unit: str | None
    reason: str
    by: str


def set_amount(database: Database, policy: Policy, change: Change, given: Amount | None) -> LimitUsage:
    """With no amount, the holder goes back to the policy's, and loses any credit."""
    limits = _named(policy, change)
    if given is None:
        return _apply(database, policy, change, limits, lambda *_: allowances.NONE, event="reset")
    amount = _amount(given, limits[0])
    if limits[0].refill and not amount:
        raise InputError("a rate can't be 0; to stop a holder's calls, use `sayso halt`")
    return _apply(
        database,
        policy,
        change,
        limits,
        lambda _, old: old._replace(amount=amount),
        event="set",
        amount=write(amount),
    )


def give_credit(database: Database, policy: Policy, change: Change, given: Amount) -> LimitUsage:
    """The credit is good for as long as a charge made now would count."""
    limits = _named(policy, change)
    amount, window = _amount(given, limits[0]), limits[0].window
    if not limits[0].unit.takes_window:
        raise InputError(f"credit is for a quota or a budget, not a {limits[0].unit.name}; set its amount")
    if not amount:
        raise InputError("credit must be more than 0")

    def add(tx: Transaction, old: Allowance) -> Allowance:
        until = None if window is None else Window(window).leaves(tx.now)
        return old._replace(credits={**old.credits, until: old.credits.get(until, 0) + amount})

    return _apply(database, policy, change, limits, add, event="credit", amount=write(amount))


def _apply(
    database: Database,
    policy: Policy,
    change: Change,
    limits: list[Limit],
    edit: Callable[[Transaction, Allowance], Allowance],
    **said: Any,
) -> LimitUsage:
    # Where a lower layer has a limit of a locked one's id, that is the one to change.
    changed = [limit for limit in limits if not limit.locked] or limits
    claims = {it.meter: it for it in (plan.claim_for(database, limit, change.holder) for limit in changed)}
    first = next(iter(claims.values()))
    per, span = first.limit.per, own_amounts.span(first.limit)
    whose: dict[str, Any] = {per: first.holder}
    scope = Scope(**whose) if per in SCOPE_NAMES else NO_SCOPE
    entry = {"limit": change.id, "unit": first.limit.unit.shown, "scope": per, "key": first.holder, **said}

    def commit(tx: Transaction) -> LimitUsage:
        meters.lock(tx, list(claims))
        for claim in claims.values():
            new = edit(tx, allowances.load(tx, claim.meter, span))._replace(holder=claim.holder)
            if not new.is_empty:
                _refuse_past_a_lock(limits, own_amounts.asked_for(claim.limit, new))
            allowances.save(tx, claim.meter, span, new)
        record.append(
            tx, "limit", {**entry, "reason": mask_text(change.reason), "by": change.by}, scope=scope
        )
        return of_holder(tx, policy, first)

    return database.write(commit, durable=True)


def _refuse_past_a_lock(limits: list[Limit], amount: int) -> None:
    for limit in limits:
        if limit.locked and amount > own_amounts.stated(limit):
            raise NotAllowed(
                f"{write(amount)} would pass the locked limit of {limit.name}; only an edit of"
                f" {limit.origin} can raise that"
            )


def _named(policy: Policy, change: Change) -> list[Limit]:
    """The limits that a change is for. There are several if tiers or layers share an id."""
    id, holder = name_of(change.id, "a limit's id"), change.holder
    found = [limit for limit in policy.limits if limit.id == id]
    if not found:
        ids = ", ".join(sorted({limit.id for limit in policy.limits if limit.id}))
        hint = f"its ids are {ids}" if ids else "give the [[limit]] an `id`"
        raise InputError(f"the policy has no limit with the id {id!r}; {hint}")
    units = " and ".join(dict.fromkeys(limit.unit.shown for limit in found))
    found = [limit for limit in found if change.unit in (None, limit.unit.shown)]
    if len({limit.unit for limit in found}) != 1:
        raise InputError(f"the limit {id!r} counts {units}; give the unit that the amount is in")
    if holder is not None:
        name_of(holder, "the holder")
    selecting = [limit for limit in found if holder is None or limit.may_count_for(holder)]
    if not selecting:
        raise InputError(f"the limit of {found[0].name} doesn't apply to the {found[0].per} {holder!r}")
    if len({(limit.per, own_amounts.span(limit), limit.asks) for limit in selecting}) > 1:
        origins = " and ".join(limit.origin for limit in selecting)
        raise InputError(f"the limits at {origins} differ in per, window or effect; give each its own id")
    per = selecting[0].per
    if holder is None and per != "global":
        raise InputError(f"the limit {id!r} counts for each {per}; say which one this is for")
    if holder is not None and per == "global":
        raise InputError(f"the limit {id!r} has one count for everyone; name no holder")
    return selecting


def _amount(given: Amount, limit: Limit) -> int:
    if isinstance(given, str):
        try:
            given = Decimal(given.strip().removeprefix("$" * (limit.unit.quantity == "usd")))
        except InvalidOperation:
            raise InputError(
                f"the amount is a number such as 20 or 0.5, not {shorten(str(given), 40)!r}"
            ) from None
    return amount_of(given, "the amount")
