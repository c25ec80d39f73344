"""Holding a call to the lowest ceiling of its run, of the runs around it, and of their agents.

Those of the policy and the runs are part of the decision. Corrections are in the store, so they are
read in the admit transaction, where the others are looked at once more.
"""

from __future__ import annotations

from sayso._model.errors import Denied
from sayso._store import corrections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.settings import Run
    from sayso._call.state import Flight
    from sayso._model.decision import Decision
    from sayso._policy.ceilings import Ceiling
    from sayso._store.database import Transaction


def hold(flight: Flight, decision: Decision, tx: Transaction | None = None) -> Decision:
    """The decision under the ceilings. With `tx`, those of corrections count too."""
    agents = {flight.call.scope.agent}
    found: list[Ceiling] = []
    run: Run | None = flight.run
    while run is not None:
        agents.add(run.scope.agent)
        if run.ceiling is not None:
            found.append((run.ceiling, "run", "of this run" if run is flight.run else "of a parent run"))
        run = run.parent
    if tx is not None and (held := corrections.holding(tx, agents)):
        found.append(("read_only", f"correction {held[0]}", f"set by correction {held[0]}: {held[1]}"))
    if not (found or flight.policy.sections["agent"]):
        return decision
    from sayso._policy import ceilings

    return ceilings.apply(
        flight.policy, flight.call, decision, found, agents=agents, declared=flight.tool.level
    )


def check(flight: Flight, tx: Transaction) -> None:
    """An admit step."""
    assert flight.decision is not None
    decision = flight.decision = hold(flight, flight.decision, tx)
    if decision.effect == "deny":
        raise Denied(decision.reason, decision)
