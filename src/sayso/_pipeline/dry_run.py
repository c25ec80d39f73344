"""What the pipeline would decide about a call, with nothing run, spent or recorded."""

from __future__ import annotations

from sayso._call.state import CallState
from sayso._call.store_failure import go_on_if_observing
from sayso._controls import ceiling
from sayso._controls.decide import judge
from sayso._controls.rewrite import rewrite
from sayso._model.decision import Decision
from sayso._model.errors import Refused, SaysoError


async def decide(state: CallState) -> Decision:
    try:
        await rewrite(state)
        # Asking must not create a store.
        has_store = state.database.exists()
        decision, _ = await judge(state, store=has_store)
        if has_store and decision.effect != "deny":
            with go_on_if_observing(state.policy):
                return state.database.query(lambda tx: ceiling.apply(state, decision, tx))
        return decision
    except Refused as refusal:
        return Decision("deny", str(refusal))
    except SaysoError as error:
        return Decision("deny", f"The call can't be judged: {error}")
