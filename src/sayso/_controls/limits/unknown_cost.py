"""Keeping calls whose size isn't known from racing past a budget.

Such a call has nothing to reserve, so its meter counts it as running. Another may join those that run
only if the budget has room for each of them to be as large as the largest so far. Otherwise it waits
for them to settle. So a guess can delay a call, but is never charged and never uses up a budget.
"""

from __future__ import annotations

import os
import sys
import time

from sayso._call.state import Rejudge
from sayso._controls import halt
from sayso._controls.limits import budget, running
from sayso._controls.limits.plan import model_asked_for, price_of
from sayso._model.amounts import ONE
from sayso._store import meters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.state import Flight
    from sayso._controls.limits.plan import Claim, Plan
    from sayso._policy.tables.limits import Limit
    from sayso._store.database import Transaction
    from sayso._store.meters import Meter

#: The least that a call of unknown size is taken to use.
_LEAST = {"seconds": 5, "bytes": 64 * 1024}
_LEAST_OUTPUT = 4096
#: Running calls stop counting this many seconds after the last one began, since their process may be dead.
LAPSE = 60.0


def least(flight: Flight, plan: Plan, limit: Limit) -> int:
    """What the call may well use beyond its reservation, or 0 if that is known or is metered as it flows."""
    unit, request = limit["unit"], plan.request
    if limit["estimate"] is not None or flight.tool.streams:
        return 0
    if unit in _LEAST:
        return _LEAST[unit] * ONE
    if request is None or not limit["of_models"] or unit == "input_tokens":
        return 0
    if unit.startswith("cache_"):
        return request["input_tokens"] * ONE
    if unit == "thinking_tokens":
        return (request["output_tokens"] or _LEAST_OUTPUT) * ONE
    if request["output_tokens"]:
        return 0
    if unit != "usd":
        return _LEAST_OUTPUT * ONE
    from sayso._metering.prices import cost

    price = price_of(flight, model_asked_for(flight) or "")
    return cost(price, {"output_tokens": _LEAST_OUTPUT}) if price else 0


def has_room(claim: Claim, meter: Meter) -> bool:
    crowd = meter.crowd()
    if not crowd:
        return True
    needed = claim.amount + (crowd + bool(claim.least)) * max(meter.largest, claim.least)
    return bool(budget.used(meter, claim.limit, needed) + needed <= claim.limit["amount"])


def can_wait(flight: Flight) -> bool:
    """Not if those it would wait for may be waiting for it: its own caller, or tasks on its thread."""
    if running.get() is not None:
        return False
    asyncio = sys.modules.get("asyncio")
    return flight.io.looping or asyncio is None or asyncio._get_running_loop() is None


def join(flight: Flight, claim: Claim, meter: Meter) -> None:
    patience = LAPSE + (meter.largest / ONE if claim.limit["unit"] == "seconds" else 0)
    process = str(os.getpid()) if flight.database.local else ""
    place = [process, meter.join(process, claim.least, patience)]
    flight.carried["crowds"] = {**flight.carried.get("crowds", {}), claim.id: place}


def leave(flight: Flight, tx: Transaction) -> None:
    """For a call that ends before its tool has run. `tally.py` does this for the others."""
    meters.lock(tx, list(flight.carried["crowds"]))
    for meter_id, (process, since) in flight.carried["crowds"].items():
        meter = meters.load(tx, meter_id)
        meter.leave(process, since, 0)
        meter.save()


async def wait(flight: Flight, claim: Claim) -> None:
    """Wait for room, and have the call judged again."""
    delay, looked = 0.005, time.monotonic()
    while True:
        await flight.io.sleep(delay)
        delay = min(delay * 1.5, halt.PULSE)
        if await flight.io.run(flight.database.read, lambda tx: has_room(claim, meters.load(tx, claim.id))):
            raise Rejudge
        if time.monotonic() - looked >= halt.PULSE:
            await halt.look(flight)
            looked = time.monotonic()
