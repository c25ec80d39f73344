"""Rates: token buckets that every process on the store shares."""

from __future__ import annotations

import time

from sayso._call.state import Rejudge
from sayso._controls import halt
from sayso._model.errors import RateLimited
from sayso._store import buckets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.state import Flight
    from sayso._controls.limits.plan import Claim, Plan
    from sayso._store.database import Transaction


class Tokens:
    """A token from each bucket. `breaches` are the empty ones, the longest wait first."""

    def __init__(self, tx: Transaction, claims: list[Claim]) -> None:
        self._tx = tx
        self._buckets = []
        self.breaches = []
        for claim in claims:
            limit = claim.limit
            bucket = buckets.load(tx, claim.id, limit["refill"], limit["period"])
            bucket.holder = claim.holder
            self._buckets.append(bucket)
            if seconds := bucket.wait(limit["amount"]):
                message = f"Too many calls: the limit is {claim}. Try again in {seconds:g} s."
                refusal = RateLimited(
                    message, limit["id"] or limit["name"], limit["per"], claim.holder, seconds
                )
                refusal._longest_wait = limit["wait"]
                self.breaches.append((claim, refusal))
        self.breaches.sort(key=lambda breach: -breach[1].retry_after)

    def take(self) -> None:
        for bucket in self._buckets:
            bucket.take()
        if new := sum(bucket.is_new for bucket in self._buckets):
            buckets.sweep(self._tx, new)


async def wait(flight: Flight, plan: Plan, refusal: RateLimited) -> None:
    """Wait for a token and have the call judged again, if its limit allows that long a wait."""
    longest = refusal._longest_wait
    if plan.wait_ends is None:
        plan.wait_ends = time.monotonic() + longest
    if longest and time.monotonic() + refusal.retry_after <= plan.wait_ends:
        await halt.sleep(flight, refusal.retry_after)
        raise Rejudge
