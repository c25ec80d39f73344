"""What a session has done so far, for `after` rules.

Each admission marks the patterns that its call matches. A pattern that is new to a session, because
the policy was edited or another one made the earlier calls, is caught up from the record.
"""

from __future__ import annotations

from sayso._call.state import Rejudge
from sayso._model.call import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.state import Flight
    from sayso._store.database import Transaction


def _owner(flight: Flight) -> tuple[str, str]:
    """Calls outside any run count as one run of their guard."""
    scope = flight.call.scope
    if scope.session is not None:
        return "session", scope.session
    return ("run", scope.run) if scope.run is not None else ("guard", flight.settings.id)


def seen(tx: Transaction, flight: Flight) -> frozenset[str]:
    from sayso._store.after_history import calls_since, marks

    kind, name = _owner(flight)
    known = marks(tx, f"{kind}:{name}")
    found = {pattern for pattern in flight.policy.after if known.get(pattern, (False, 0))[0]}
    sought = set(flight.policy.after) - found
    if sought and kind != "guard":
        start = min(known.get(pattern, (False, 0))[1] for pattern in sought)
        for past in calls_since(tx, kind, name, start):
            call = Call(past.tool, past.args, flight.call.scope, cwd=past.cwd, workspace=past.workspace)
            found.update(pattern for pattern in sought - found if flight.policy.matches(pattern, call))
    return frozenset(found)


def recheck(flight: Flight, tx: Transaction) -> None:
    """An admit step: a racing call may have been dispatched since the decision."""
    if flight.policy.after:
        tx.lock("after:{}:{}".format(*_owner(flight)))
        if seen(tx, flight) != flight.seen:
            raise Rejudge


def mark(flight: Flight, tx: Transaction) -> None:
    """An admit step, after the start is recorded."""
    for pattern in flight.policy.after:
        from sayso._store.after_history import set_mark

        matched = pattern in flight.seen or flight.policy.matches(pattern, flight.call)
        set_mark(tx, "{}:{}".format(*_owner(flight)), pattern, matched)
