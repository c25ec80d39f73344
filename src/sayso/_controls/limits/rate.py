"""Rates: token buckets that every process on the store shares."""

from __future__ import annotations

import time
from functools import partial

from sayso._call.claims import Claim
from sayso._call.obstacles import JudgeAgain
from sayso._call.state import CallState
from sayso._controls import halt
from sayso._controls.limits import own_amounts
from sayso._model.errors import RateLimited
from sayso._store import buckets
from sayso._store.database import Transaction


class Buckets:
    """A call's claims on rates, inside the admission.

    `breaches` are the empty buckets, longest wait first.
    """

    def __init__(self, tx: Transaction, claims: list[Claim]) -> None:
        self._tx = tx
        self._buckets = []
        self.breaches = []
        for planned in claims:
            claim = own_amounts.in_force(tx, planned)
            limit = claim.limit
            bucket = buckets.load(tx, claim.meter, limit.refill, limit.period)
            bucket.holder = claim.holder
            self._buckets.append(bucket)
            if seconds := bucket.wait(limit.amount):
                message = f"Too many calls: the limit is {claim}. Try again in {seconds:g} s."
                refusal = RateLimited(message, limit.id or limit.name, limit.per, claim.holder, seconds)
                self.breaches.append((planned, refusal))
        self.breaches.sort(key=lambda breach: -breach[1].retry_after)

    def set_back(self) -> list[buckets.Bucket]:
        return [bucket for bucket in self._buckets if bucket.set_back_from is not None]

    def take(self) -> None:
        for bucket in self._buckets:
            bucket.take()
        if new := sum(bucket.is_new for bucket in self._buckets):
            buckets.sweep(self._tx, new)


def wait_if_allowed(state: CallState, claim: Claim, refusal: RateLimited) -> JudgeAgain | None:
    """The wait for the bucket's next token, if that comes within the limit's `wait`."""
    now, longest = time.monotonic(), claim.limit.wait
    if state.limits.rate_deadline is None:
        state.limits.rate_deadline = now + longest
    if longest and now + refusal.retry_after <= state.limits.rate_deadline:
        return JudgeAgain(partial(halt.sleep, state, refusal.retry_after))
    return None
