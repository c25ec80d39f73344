"""Stream budgets. A stream that outgrows its reservation reserves more, and is cut when there is none."""

from __future__ import annotations

from sayso._controls.limits import budget
from sayso._controls.limits.admission import is_observed
from sayso._model.amounts import write
from sayso._model.errors import Denied, StoreError
from sayso._model.usage import MODEL_UNITS
from sayso._store import meters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.state import Flight
    from sayso._controls.limits.budget import Hold
    from sayso._controls.limits.plan import Claim
    from sayso._controls.limits.tally import Tally
    from sayso._store.database import Transaction

#: A stream reserves ahead, so that most items cost no commit: as much again as it has used, but
#: no more than this part of what is left, so that it starves no other call.
_AHEAD = 16


async def keep_within(tally: Tally, new_text: bool) -> None:
    """An item that only states usage is never cut: that is spent already, and is settled at the end."""
    flight, short = tally.flight, []
    for hold in tally.holds:
        if new_text or hold.unit not in MODEL_UNITS:
            used = tally.measure(hold.unit) or 0
            if used > hold.amount:
                short.append((hold, used))
    if not short:
        return
    try:
        await flight.io.run(_reserve_more, flight, short)
    except StoreError as error:
        if any(_enforced(flight, hold) for hold, _ in short):
            raise Denied(f"The stream was cut, because its budget can't be checked: {error}") from error
    else:
        flight.announce()


def _enforced(flight: Flight, hold: Hold) -> list[Claim]:
    plan = flight.plan
    assert plan is not None
    return [
        claim
        for claim in plan.claims
        if claim.id == hold.id and not is_observed(flight, claim) and claim.limit["name"] not in plan.waived
    ]


def _reserve_more(flight: Flight, short: list[tuple[Hold, int]]) -> None:
    # The holds change in the thread that committed, so that a cancelled stream still settles them.
    for (hold, _), charge in zip(short, flight.database.write(_extend, flight, short), strict=True):
        hold.charges.append(charge)


def _extend(tx: Transaction, flight: Flight, short: list[tuple[Hold, int]]) -> list[tuple[int, int]]:
    flight.warnings = {}
    meters.lock(tx, [hold.id for hold, _ in short])
    charges = []
    for hold, used in short:
        meter, needed, ahead = budget.open_meter(tx, hold.id, hold.holder), used - hold.amount, used
        for claim in _enforced(flight, hold):
            limit = claim.limit
            left = limit["amount"] - budget.used(meter, limit, needed + ahead) - needed
            if left < 0:
                message = f"The stream was cut at the limit of {claim} after using {write(used)}."
                raise claim.refusal(message, spent=True)
            ahead = min(ahead, left // _AHEAD)
        charges.append((budget.charge(flight, tx, meter, needed + ahead), needed + ahead))
        meter.save()
    return charges
