"""Quotas and budgets: checking a meter, charging it, and bringing a reservation to what was used."""

from __future__ import annotations

import os

from sayso._call.claims import Claim, Reservation
from sayso._call.state import CallState
from sayso._controls.limits import own_amounts
from sayso._controls.limits.plan import is_for_caller, price_of
from sayso._metering import prices
from sayso._model.amounts import ONE, read, write
from sayso._model.errors import BudgetExceeded
from sayso._model.usage import Counts
from sayso._policy.tables.limits import Limit
from sayso._policy.tables.units import unit_named
from sayso._store import meters, record
from sayso._store.database import Transaction
from sayso._store.meters import Meter

#: Running calls of unknown cost stop counting this many seconds after the last began. Their process may be
#: dead.
LAPSE = 60.0


def open_meter(tx: Transaction, meter_id: str, holder: str | None) -> Meter:
    meter = meters.load(tx, meter_id)
    meter.holder = holder
    return meter


def used(meter: Meter, limit: Limit, adding: int) -> int:
    """What the meter counts now. It is exact if `adding` more would come near the limit or its warning."""
    return meter.used(limit.window, min(limit.warn or limit.amount, limit.amount) - adding - 1)


def breach(claim: Claim, meter: Meter, amount: int) -> BudgetExceeded | None:
    """The refusal, if `amount` doesn't fit under the limit. `claim` comes from `own_amounts.in_force`."""
    limit = claim.limit
    before = used(meter, limit, amount)
    # A call whose cost is measured afterwards is sure to use something, even if it reserves nothing.
    spent = before >= limit.amount and (amount > 0 or limit.unit.measured)
    if not spent and before + amount <= limit.amount:
        return None
    needs = "" if spent else f", and this call needs {write(amount)}"
    verdict = "is used up" if spent else "would be passed"
    return claim.refusal(f"The limit of {claim} {verdict}: {write(before)} used{needs}.", spent=spent)


def charge(state: CallState, tx: Transaction, meter: Meter, amount: int, at: float | None = None) -> int:
    """Charge a meter, and return the charge's number. Warn of each limit whose `warn` share this reaches."""
    for stated in state.policy.limits:
        if stated.warn_share and meter.id.startswith(stated.identity) and is_for_caller(state, stated):
            limit = own_amounts.limit_on(tx, stated, meter.id)
            before = used(meter, limit, amount)
            if before < limit.warn <= before + amount:
                detail = {
                    "limit": limit.id or limit.name,
                    "scope": limit.per,
                    "key": meter.holder,
                    "used": write(before + amount),
                    "amount": write(limit.amount),
                }
                record.append(tx, "warning", detail, scope=state.call.scope)
                state.limits.warnings[limit.name, meter.id] = detail
    return meter.charge(amount, at)


def owe(meter: Meter, model: str, counts: Counts) -> None:
    """Keep tokens that have no price yet. The meter refuses every call until they have one."""
    owed = meter.unpriced.setdefault(model, {})
    for kind, count in counts.items():
        owed[kind] = owed.get(kind, 0) + count


def _charge_what_is_owed(state: CallState, tx: Transaction, meter: Meter) -> None:
    for model in list(meter.unpriced):
        if price := price_of(state, model):
            charge(state, tx, meter, prices.cost(price, meter.unpriced.pop(model), one_request=False))


def unpriced_breach(claim: Claim, meter: Meter) -> BudgetExceeded | None:
    if not meter.unpriced:
        return None
    why = prices.unpriced(next(iter(meter.unpriced)))
    return claim.refusal(f"The limit of {claim} can't count what was spent: {why}.", spent=True)


class Budgets:
    """A call's claims on quotas and budgets, inside the admission. `breaches` are those that don't fit."""

    def __init__(self, state: CallState, tx: Transaction, claims: list[Claim]) -> None:
        self._state, self._tx = state, tx
        #: Limits that share a meter are charged once, with the largest of their claims.
        self._largest: dict[str, Claim] = {}
        for claim in claims:
            if claim.amount >= self._largest.get(claim.meter, claim).amount:
                self._largest[claim.meter] = claim
        own_amounts.expect(tx, claims)
        self.meters = {id: open_meter(tx, id, claim.holder) for id, claim in self._largest.items()}
        self._owing = {id for id, meter in self.meters.items() if meter.unpriced}
        for id in self._owing:
            _charge_what_is_owed(state, tx, self.meters[id])
        self.breaches = []
        for claim in claims:
            meter, amount = self.meters[claim.meter], self._largest[claim.meter].amount
            refusal = unpriced_breach(claim, meter) or breach(own_amounts.in_force(tx, claim), meter, amount)
            if refusal is not None:
                self.breaches.append((claim, refusal))

    def take(self) -> None:
        """Reserve every claim, and note the reservations for the settlement."""
        state, reserved = self._state, []
        for id, claim in self._largest.items():
            meter, charges = self.meters[id], []
            if claim.amount:
                charges.append([charge(state, self._tx, meter, claim.amount), write(claim.amount)])
            # A call counts as running from its first attempt to the end of its last.
            if joins := claim.likely_extra and not state.phase.is_recorded:
                self._count_as_running(claim, meter)
            if claim.amount or joins or id in self._owing or meter.has_moved:
                meter.save()
            if claim.limit.unit.quantity != "calls":
                reserved.append([id, claim.holder, claim.limit.unit.name, charges])
        if reserved:
            # Keyed by attempt, so that a transaction that is run again replaces what it noted before.
            state.carried.setdefault("holds", {})[str(state.attempts.started)] = reserved

    def _count_as_running(self, claim: Claim, meter: Meter) -> None:
        """See `unknown_cost.py`."""
        lapse = LAPSE + (meter.largest / ONE if claim.limit.unit.quantity == "seconds" else 0)
        process = str(os.getpid()) if self._state.database.local else ""
        since = meter.start_unknown_cost(process, claim.likely_extra, lapse)
        self._state.carried.setdefault("crowds", {})[claim.meter] = [process, since]


def reservations_of(state: CallState, attempt: int) -> list[Reservation]:
    """What `Budgets.take` noted for an attempt, perhaps in another process."""
    return [
        Reservation(meter, holder, unit_named(unit), [(n, read(amount)) for n, amount in charges])
        for meter, holder, unit, charges in state.carried.get("holds", {}).get(str(attempt), ())
    ]


def settle(state: CallState, tx: Transaction, meter: Meter, reservation: Reservation, actual: int) -> int:
    """Bring a reservation to what was used, and return the excess over it."""
    unused = reservation.amount - actual
    if unused < 0:
        charge(state, tx, meter, -unused)
        return -unused
    for n, amount in reversed(reservation.charges):
        if part := min(amount, unused):
            meter.give_back(n, amount, part)
            unused -= part
    return 0
