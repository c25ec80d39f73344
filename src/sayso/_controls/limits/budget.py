"""Quotas and budgets: reserving at admission, and the charges that follow."""

from __future__ import annotations

from sayso._controls.limits.plan import MEASURED_UNITS, limits_of, price_of
from sayso._model.amounts import read, write
from sayso._store import meters, record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight
    from sayso._controls.limits.plan import Claim
    from sayso._model.errors import BudgetExceeded
    from sayso._model.usage import Counts
    from sayso._policy.tables.limits import Limit
    from sayso._store.database import Transaction
    from sayso._store.meters import Meter


class Hold:
    """What one attempt has reserved on one meter: `charges` has the number and amount of each part."""

    __slots__ = ("id", "holder", "unit", "charges")

    def __init__(self, id: str, holder: str | None, unit: str, charges: list[Any]) -> None:
        self.id, self.holder, self.unit = id, holder, unit
        self.charges: list[tuple[int, int]] = [(n, read(amount)) for n, amount in charges]

    @property
    def amount(self) -> int:
        return sum(amount for _, amount in self.charges)


def open_meter(tx: Transaction, meter_id: str, holder: str | None) -> Meter:
    meter = meters.load(tx, meter_id)
    meter.holder = holder
    return meter


def used(meter: Meter, limit: Limit, adding: int) -> int:
    """What counts now: exactly, wherever `adding` more could come near the limit or its warning."""
    return meter.used(limit["window"], min(limit["warn"] or limit["amount"], limit["amount"]) - adding - 1)


def breach(claim: Claim, meter: Meter, amount: int) -> BudgetExceeded | None:
    limit = claim.limit
    before = used(meter, limit, amount)
    # A call of unknown size is sure to use something.
    spent = before >= limit["amount"] and (amount > 0 or limit["unit"] in MEASURED_UNITS)
    if not spent and before + amount <= limit["amount"]:
        return None
    needs = "" if spent else f", and this call needs {write(amount)}"
    state = "is used up" if spent else "would be passed"
    return claim.refusal(f"The limit of {claim} {state}: {write(before)} used{needs}.", spent=spent)


def charge(flight: Flight, tx: Transaction, meter: Meter, amount: int, at: float | None = None) -> int:
    """Charge a meter, and warn of each of its limits whose share this reaches."""
    for limit in limits_of(flight.policy):
        if limit["warn"] and meter.id.startswith(limit["identity"]):
            before = used(meter, limit, amount)
            if before < limit["warn"] <= before + amount:
                detail = {
                    "limit": limit["id"] or limit["name"],
                    "scope": limit["per"],
                    "key": meter.holder,
                    "used": write(before + amount),
                    "amount": write(limit["amount"]),
                }
                record.append(tx, "warning", detail, scope=flight.call.scope)
                flight.warnings = {**flight.warnings, (limit["name"], meter.id): detail}
    return meter.charge(amount, at)


def owe(meter: Meter, model: str, counts: Counts) -> None:
    """Keep tokens that have no price. The meter refuses every call until they have one."""
    owed = meter.unpriced.setdefault(model, {})
    for kind, count in counts.items():
        owed[kind] = owed.get(kind, 0) + count


def _charge_what_is_owed(flight: Flight, tx: Transaction, meter: Meter) -> None:
    from sayso._metering.prices import cost

    for model in list(meter.unpriced):
        if price := price_of(flight, model):
            charge(flight, tx, meter, cost(price, meter.unpriced.pop(model), one_request=False))


def unpriced_breach(claim: Claim, meter: Meter) -> BudgetExceeded | None:
    if not meter.unpriced:
        return None
    from sayso._metering.prices import unpriced

    why = unpriced(next(iter(meter.unpriced)))
    return claim.refusal(f"The limit of {claim} can't count what was spent: {why}.", spent=True)


class Reservation:
    """A call's estimate on each of its meters. `breaches` are those that it doesn't fit."""

    def __init__(self, flight: Flight, tx: Transaction, claims: list[Claim]) -> None:
        self._flight, self._tx = flight, tx
        self._largest: dict[str, Claim] = {}
        for claim in claims:
            if claim.amount >= self._largest.get(claim.id, claim).amount:
                self._largest[claim.id] = claim
        self._meters = {id: open_meter(tx, id, claim.holder) for id, claim in self._largest.items()}
        self._owing = {id for id, meter in self._meters.items() if meter.unpriced}
        self.breaches = []
        for id in self._owing:
            _charge_what_is_owed(flight, tx, self._meters[id])
        for claim in claims:
            meter = self._meters[claim.id]
            refusal = unpriced_breach(claim, meter) or breach(claim, meter, self._largest[claim.id].amount)
            if refusal is not None:
                self.breaches.append((claim, refusal))

    def crowded(self, claim: Claim) -> bool:
        """Whether running calls of unknown size may leave no room for this one."""
        meter = self._meters[claim.id]
        if not meter.crowd():
            return False
        from sayso._controls.limits.unknown_cost import has_room

        return not has_room(claim, meter)

    def take(self) -> None:
        flight, holds = self._flight, []
        for id, claim in self._largest.items():
            meter, charges = self._meters[id], []
            if claim.amount:
                charges.append([charge(flight, self._tx, meter, claim.amount), write(claim.amount)])
            # Once for all of a call's attempts.
            if joins := claim.least and not flight.admitted:
                from sayso._controls.limits.unknown_cost import join

                join(flight, claim, meter)
            if claim.amount or joins or id in self._owing or meter.has_moved:
                meter.save()
            if claim.limit["unit"] != "calls":
                holds.append([id, claim.holder, claim.limit["unit"], charges])
        if holds:
            # By attempt, so that a transaction that is tried again replaces what it left.
            flight.carried["holds"] = {**flight.carried.get("holds", {}), str(flight.metered): holds}


def settle(flight: Flight, tx: Transaction, meter: Meter, hold: Hold, actual: int) -> int:
    """Bring a reservation to what was used, and return the excess over it."""
    unused = hold.amount - actual
    if unused < 0:
        charge(flight, tx, meter, -unused)
        return -unused
    for n, amount in reversed(hold.charges):
        if part := min(amount, unused):
            meter.give_back(n, amount, part)
            unused -= part
    return 0
