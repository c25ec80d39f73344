"""Budgets on streams. A stream that outgrows its reservation reserves more, and is cut when it can't."""

from __future__ import annotations

from typing import Any

from sayso._call.claims import Claim, Reservation
from sayso._call.control_state import Attempt
from sayso._call.state import CallState
from sayso._controls import events
from sayso._controls.limits import budget, own_amounts
from sayso._controls.limits.admission import is_enforced
from sayso._model.amounts import write
from sayso._model.errors import Denied, StoreError
from sayso._store import meters
from sayso._store.database import Transaction

#: A stream reserves ahead, so that most of its items cost no commit. It takes as much again as it has
#: used, but at most one part in this many of what is left, so that it starves no other call.
_AHEAD = 16


async def count_item(state: CallState, attempt: Attempt, item: Any) -> None:
    """Count an item, and cut the stream if that passes a budget."""
    reservations, tally = attempt
    # An item that only states usage is never cut. That usage is spent already, and is settled at the end.
    has_grown = tally.add_item(item) or bool(tally.reports)
    if reservations and tally.lacks_a_price():
        await state.io.run(tally.find_prices)
    outgrown = []
    for reservation in reservations:
        if has_grown or not reservation.unit.of_models:
            used = tally.measure(reservation.unit) or 0
            if used > reservation.amount:
                outgrown.append((reservation, used))
    if not outgrown:
        return
    try:
        await state.io.run(_reserve_more, state, outgrown)
    except StoreError as error:
        if any(_enforced(state, reservation) for reservation, _ in outgrown):
            raise Denied(f"The stream was cut, because its budget can't be checked: {error}") from error
    else:
        events.tell_warnings(state)


def _enforced(state: CallState, reservation: Reservation) -> list[Claim]:
    assert state.limits.plan is not None
    claims = state.limits.plan.claims
    return [claim for claim in claims if claim.meter == reservation.meter and is_enforced(state, claim)]


def _reserve_more(state: CallState, outgrown: list[tuple[Reservation, int]]) -> None:
    # The charges are noted in the thread that commits them, so a stream cancelled meanwhile still settles
    # them.
    charges = state.database.write(_extend, state, outgrown)
    for (reservation, _), charge in zip(outgrown, charges, strict=True):
        reservation.charges.append(charge)


def _extend(
    tx: Transaction, state: CallState, outgrown: list[tuple[Reservation, int]]
) -> list[tuple[int, int]]:
    state.limits.warnings = {}
    meters.lock(tx, [reservation.meter for reservation, _ in outgrown])
    charges = []
    for reservation, used in outgrown:
        meter = budget.open_meter(tx, reservation.meter, reservation.holder)
        needed, ahead = used - reservation.amount, used
        for planned in _enforced(state, reservation):
            claim = own_amounts.in_force(tx, planned)
            left = claim.limit.amount - budget.used(meter, claim.limit, needed + ahead) - needed
            if left < 0:
                message = f"The stream was cut at the limit of {claim} after using {write(used)}."
                raise claim.refusal(message, spent=True)
            ahead = min(ahead, left // _AHEAD)
        charges.append((budget.charge(state, tx, meter, needed + ahead), needed + ahead))
        meter.save()
    return charges
