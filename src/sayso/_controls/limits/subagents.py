"""Caps on how deep sub-agents nest, and on how many there are. One counts from its first call."""

from __future__ import annotations

from sayso._controls.limits import budget
from sayso._controls.limits.plan import subagents
from sayso._model.amounts import ONE
from sayso._model.digest import digest
from sayso._store import meters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.state import Flight
    from sayso._controls.limits.plan import Claim
    from sayso._store.database import Transaction
    from sayso._store.meters import Meter


class Caps:
    def __init__(self, flight: Flight, tx: Transaction, claims: list[Claim]) -> None:
        self._flight, self._tx = flight, tx
        self._new: dict[str, tuple[Meter, list[str]]] = {}
        self.breaches = []
        chain = subagents(flight.run)
        for claim in claims:
            refusal = None
            if claim.limit["unit"] == "subagents":
                keys = dict.fromkeys(claim.id + digest(f"{run.subagent}".encode()) for run in chain)
                if new := [key for key in keys if meters.recall(tx, key) is None]:
                    meter, _ = self._new.setdefault(
                        claim.id, (budget.open_meter(tx, claim.id, claim.holder), new)
                    )
                    refusal = budget.breach(claim, meter, len(new) * ONE)
            elif len(chain) * ONE > claim.limit["amount"]:
                refusal = claim.refusal(f"This sub-agent is {len(chain)} deep, past the limit of {claim}.")
            if refusal is not None:
                # The parent can go on without it.
                refusal._ends_turn = False
                self.breaches.append((claim, refusal))

    def take(self) -> None:
        for meter, keys in self._new.values():
            budget.charge(self._flight, self._tx, meter, len(keys) * ONE)
            meter.save()
            for key in keys:
                meters.note(self._tx, key, True)
