"""Letting a coding agent tell its user that its model has no price.

A host that runs unattended, as `claude -p` does, shows nothing when a hook ends its turn. It shows only
what its model says. So the first refusals leave the turn open, and ask the model to pass them on.
"""

from __future__ import annotations

from sayso._call.state import CallState
from sayso._controls.limits import budget, own_amounts
from sayso._model.digest import digest
from sayso._model.errors import Refused
from sayso._store import meters
from sayso._store.database import Transaction

#: The turn stays open for this many of the model's replies. One may not be in the transcript yet.
_REPLIES = 2
_PASS_IT_ON = "No tool can run until then. Make no more calls: tell the user this, word for word, and stop."


def leave_turn_open(state: CallState, refusal: Refused) -> None:
    """If `refusal` would end the turn only for want of a price, let the model answer first."""
    claims = [it for it in state.limits.plan.claims if it.limit.unit.of_models] if state.limits.plan else []

    def count_reply(tx: Transaction) -> bool:
        meters.lock(tx, [claim.meter for claim in claims])
        opened = [
            (own_amounts.in_force(tx, claim), budget.open_meter(tx, claim.meter, claim.holder))
            for claim in claims
        ]
        owing = next((meter for _, meter in opened if meter.unpriced), None)
        if owing is None or any(budget.breach(claim, meter, 0) for claim, meter in opened):
            return False
        key = digest(f"unpriced {state.call.scope.session!a}".encode())
        # The calls of one reply all find the same input owed.
        owed = sum(counts.get("input_tokens", 0) for counts in owing.unpriced.values())
        replies = sorted({*(meters.recall(tx, key) or ()), owed})
        stays_open = len(replies) <= _REPLIES
        meters.note(tx, key, replies if stays_open else [], prunable=True)
        return stays_open

    if not claims:
        return
    if state.database.write(count_reply):
        refusal.args = (f"{refusal}\n{_PASS_IT_ON}", *refusal.args[1:])
        refusal._ends_turn = False
