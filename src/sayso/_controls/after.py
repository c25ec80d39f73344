"""What a session has done so far, for `after` rules.

Each admission marks the patterns that its call matches. A pattern can be new to a session, because the
policy was edited or another policy judged the earlier calls. It is then tried on the recorded calls.

A run inside another shares in both histories, since data passes between the two in either direction.
"""

from __future__ import annotations

from sayso._call.obstacles import JudgeAgain, Obstacle
from sayso._call.state import CallState
from sayso._model.call import Call
from sayso._store.after_history import calls_since, marks, set_mark
from sayso._store.database import Transaction


def owners(state: CallState) -> list[tuple[str, str]]:
    """Whose histories the call belongs to, in the order in which they are locked.

    Calls outside any run share one history for each guard.
    """
    runs = state.run.outwards()
    around = [*runs[1:], *(run.unnamed for run in runs if run.unnamed is not None)]
    found = set()
    for scope in (state.call.scope, *(run.scope for run in around)):
        if scope.session is not None:
            found.add(("session", scope.session))
        elif scope.run is not None:
            found.add(("run", scope.run))
    return sorted(found) or [("guard", state.options.history or state.settings.id)]


def seen(tx: Transaction, state: CallState) -> frozenset[str]:
    """The policy's `after` patterns that an earlier call has matched."""
    return frozenset(pattern for owner in owners(state) for pattern in _seen_by(tx, state, *owner))


def _seen_by(tx: Transaction, state: CallState, kind: str, name: str) -> set[str]:
    known = marks(tx, f"{kind}:{name}")
    found = {pattern for pattern in state.policy.after if known.get(pattern, (False, 0))[0]}
    sought = set(state.policy.after) - found
    if sought and kind != "guard":
        start = min(known.get(pattern, (False, 0))[1] for pattern in sought)
        for past in calls_since(tx, kind, name, start):
            call = Call(past.tool, past.args, state.call.scope, cwd=past.cwd, workspace=past.workspace)
            # If the record lacks a call's arguments, it counts as any call of its tool.
            whole = not past._withheld
            found.update(it for it in sought - found if state.policy.matches(it, call, args_known=whole))
    return found


def recheck(state: CallState, tx: Transaction) -> Obstacle | None:
    """An admission step. Another call may have matched a pattern since this one was judged."""
    if state.policy.after:
        for kind, name in owners(state):
            tx.lock(f"after:{kind}:{name}")
        if seen(tx, state) != state.after_seen:
            return JudgeAgain()
    return None


def mark(state: CallState, tx: Transaction) -> None:
    """An admission step. It comes after the call's start has been recorded."""
    for pattern in state.policy.after:
        matched = pattern in state.after_seen or state.policy.matches(pattern, state.call)
        for kind, name in owners(state):
            set_mark(tx, f"{kind}:{name}", pattern, matched)
