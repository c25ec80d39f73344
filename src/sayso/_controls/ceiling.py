"""Keeping a call under the lowest ceiling of its run, of the runs around it, and of their agents.

The ceilings of the policy and of the runs are part of the decision. Those that corrections set are in the
store, so they are read in the admission transaction.
"""

from __future__ import annotations

from sayso._call.state import CallState
from sayso._model.decision import Decision
from sayso._model.errors import Denied
from sayso._policy import ceilings
from sayso._policy.ceilings import Ceiling
from sayso._store import corrections
from sayso._store.database import Transaction


def apply(state: CallState, decision: Decision, tx: Transaction | None = None) -> Decision:
    """The decision under the ceilings. With `tx`, those of corrections count too."""
    agents = {state.call.scope.agent}
    found: list[Ceiling] = []
    for run in state.run.outwards():
        agents.add(run.scope.agent)
        if run.ceiling is not None:
            found.append((run.ceiling, "run", "of this run" if run is state.run else "of a parent run"))
    if tx is not None and (correction := corrections.in_force(tx, agents)):
        name, reason = correction
        found.append(("read_only", f"correction {name}", f"set by correction {name}: {reason}"))
    if not (found or state.policy.agents):
        return decision
    return ceilings.apply(state.policy, state.call, decision, found, agents=agents, declared=state.tool.level)


def check(state: CallState, tx: Transaction) -> None:
    """An admission step."""
    assert state.decision is not None
    decision = state.decision = apply(state, state.decision, tx)
    if decision.effect == "deny":
        raise Denied(decision.reason, decision)
