"""What a session has done so far, for `after` rules.

Each admission marks the patterns that its call matches. A pattern can be new to a session, because the
policy was edited or another policy judged the earlier calls. It is then tried on the recorded calls.
"""

from __future__ import annotations

from sayso._call.obstacles import JudgeAgain, Obstacle
from sayso._call.state import CallState
from sayso._model.call import Call
from sayso._store.after_history import calls_since, marks, set_mark
from sayso._store.database import Transaction


def _owner(state: CallState) -> tuple[str, str]:
    """Whose history the call belongs to. Calls outside any run share one history for each guard."""
    scope = state.call.scope
    if scope.session is not None:
        return "session", scope.session
    return (
        ("run", scope.run) if scope.run is not None else ("guard", state.options.history or state.settings.id)
    )


def seen(tx: Transaction, state: CallState) -> frozenset[str]:
    """The policy's `after` patterns that an earlier call has matched."""
    kind, name = _owner(state)
    known = marks(tx, f"{kind}:{name}")
    found = {pattern for pattern in state.policy.after if known.get(pattern, (False, 0))[0]}
    sought = set(state.policy.after) - found
    if sought and kind != "guard":
        start = min(known.get(pattern, (False, 0))[1] for pattern in sought)
        for past in calls_since(tx, kind, name, start):
            call = Call(past.tool, past.args, state.call.scope, cwd=past.cwd, workspace=past.workspace)
            found.update(pattern for pattern in sought - found if state.policy.matches(pattern, call))
    return frozenset(found)


def recheck(state: CallState, tx: Transaction) -> Obstacle | None:
    """An admission step. Another call may have matched a pattern since this one was judged."""
    if state.policy.after:
        tx.lock("after:{}:{}".format(*_owner(state)))
        if seen(tx, state) != state.after_seen:
            return JudgeAgain()
    return None


def mark(state: CallState, tx: Transaction) -> None:
    """An admission step. It comes after the call's start has been recorded."""
    for pattern in state.policy.after:
        matched = pattern in state.after_seen or state.policy.matches(pattern, state.call)
        set_mark(tx, "{}:{}".format(*_owner(state)), pattern, matched)
