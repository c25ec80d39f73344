"""Keeping calls whose cost isn't known beforehand from racing past a budget.

Such a call has nothing to reserve, so its meter counts it as running. Another call may start only if the
budget has room for each running call to cost as much as the dearest so far. Otherwise it waits for them
to settle. A guess can thus delay a call, but it is never charged and never uses up a budget.
"""

from __future__ import annotations

import sys

from sayso._call.claims import Claim
from sayso._call.state import CallState, running
from sayso._controls import halt
from sayso._controls.limits import budget, own_amounts
from sayso._store import meters
from sayso._store.database import Transaction
from sayso._store.meters import Meter


def has_room(tx: Transaction, claim: Claim, meter: Meter) -> bool:
    others = meter.unknown_cost_calls()
    if not others:
        return True
    needed = claim.amount + (others + bool(claim.likely_extra)) * max(meter.largest, claim.likely_extra)
    limit = own_amounts.limit_on(tx, claim.limit, claim.meter)
    return budget.used(meter, limit, needed) + needed <= limit.amount


def can_wait(state: CallState) -> bool:
    """False if waiting could deadlock: inside another guarded tool, or while blocking an event loop."""
    if running.get() is not None:
        return False
    asyncio = sys.modules.get("asyncio")
    return state.io.is_async or asyncio is None or asyncio._get_running_loop() is None


async def wait_for_room(state: CallState, claim: Claim) -> None:
    delay, halts = 0.005, halt.Poller(state)
    while True:
        await state.io.sleep(delay)
        delay = min(delay * 1.5, halt.INTERVAL)
        if await state.io.run(
            state.database.read, lambda tx: has_room(tx, claim, meters.load(tx, claim.meter))
        ):
            return
        await halts.look_if_due()


def stop_counting(state: CallState, tx: Transaction) -> None:
    """For a call that ends before its tool has run. Settling does this for the others."""
    meters.lock(tx, list(state.carried["crowds"]))
    for meter_id, (process, since) in state.carried["crowds"].items():
        meter = meters.load(tx, meter_id)
        meter.end_unknown_cost(process, since, 0)
        meter.save()
