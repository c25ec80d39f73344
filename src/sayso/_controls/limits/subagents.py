"""Caps on how deep sub-agents nest, and on how many there are. A sub-agent counts from its first call."""

from __future__ import annotations

from sayso._call.claims import Claim
from sayso._call.state import CallState
from sayso._controls.limits import budget, own_amounts
from sayso._controls.limits.plan import subagents
from sayso._model.amounts import ONE
from sayso._model.digest import digest
from sayso._store import meters
from sayso._store.database import Transaction
from sayso._store.meters import Meter


class SubagentCaps:
    """A call's claims on these caps, inside the admission. `breaches` are those that don't fit."""

    def __init__(self, state: CallState, tx: Transaction, claims: list[Claim]) -> None:
        self._state, self._tx = state, tx
        self._new: dict[str, tuple[Meter, list[str]]] = {}
        self.breaches = []
        chain = subagents(state.run)
        for planned in claims:
            claim, refusal = own_amounts.in_force(tx, planned), None
            if claim.limit.unit.quantity == "subagents":
                keys = dict.fromkeys(claim.meter + digest(f"{run.subagent}".encode()) for run in chain)
                if new := [key for key in keys if meters.recall(tx, key) is None]:
                    meter, _ = self._new.setdefault(
                        claim.meter, (budget.open_meter(tx, claim.meter, claim.holder), new)
                    )
                    refusal = budget.breach(claim, meter, len(new) * ONE)
            elif len(chain) * ONE > claim.limit.amount:
                refusal = claim.refusal(f"This sub-agent is {len(chain)} deep, past the limit of {claim}.")
            if refusal is not None:
                # The parent's turn need not end, since it can go on without this sub-agent.
                refusal._ends_turn = False
                self.breaches.append((planned, refusal))

    def take(self) -> None:
        for meter, keys in self._new.values():
            budget.charge(self._state, self._tx, meter, len(keys) * ONE)
            meter.save()
            for key in keys:
                meters.note(self._tx, key, True)
