"""The phases of a call, and every way from one to another.

Theory of operation
-------------------
A call is judged, may wait, and is then admitted by one transaction, which reserves its limits, uses up
its approval and records its start. Only then does its tool run. A second transaction settles it.

                  ┌────────── WAITING ───→ HELD
                  ↓              ↑
    NEW ─────→ JUDGING ⇄ DECIDED ┴──→ ADMITTED ──→ ENDED
                            │            └───────→ HANDED_OVER
                            └──→ CLEARED

Three rules follow from this, and the rest of the pipeline relies on them.

1. Before ADMITTED, a call has used up nothing. It can be refused from any earlier phase, and the record
   then gets a single entry that says why.
2. Every wait leads back to JUDGING, because the policy, the halts and even the caller's own arguments may
   have changed in the meantime. No call is admitted on a decision that is older than its last wait.
3. An ADMITTED call is always settled, however its tool ends. If a host runs the tool, the call is
   HANDED_OVER and stays open in the store. The host's report then starts a new `CallState`, usually in
   another process, which goes straight from NEW to ADMITTED.

Three phases lie beside the main path. In each of them the call has an outcome but no start of its own:
SERVED, ORPHANED and UNRECORDED.

A move that is not listed in this file is a bug, and raises an error.
"""

from __future__ import annotations

from enum import Enum, auto


class Phase(Enum):
    """Where a call stands."""

    # Members are compared by identity, and Enum's own hash is a slow one, written in Python.
    __hash__ = object.__hash__

    NEW = auto()
    #: The policy and the user's rules are being asked.
    JUDGING = auto()
    #: The decision is allow or ask, and admission can be tried.
    DECIDED = auto()
    #: The call waits for a person's answer, for a rate, or for room in a budget.
    WAITING = auto()
    #: The call's start is in the record, and its end must follow.
    ADMITTED = auto()

    #: Nobody answered in time. The request stays in the store for the caller's next try.
    HELD = auto()
    REFUSED = auto()
    #: A trial found nothing in the call's way. Nothing was spent or recorded.
    CLEARED = auto()
    HANDED_OVER = auto()
    ENDED = auto()

    #: The outcome comes from a replayable run's record, and the tool does not run.
    SERVED = auto()
    #: A host has reported the result of a call whose start is not in the record.
    ORPHANED = auto()
    #: The outcome is checked but not recorded here. Either the store is down and the policy only
    #: observes, or another process records this call.
    UNRECORDED = auto()

    @property
    def is_recorded(self) -> bool:
        """Whether the call got past admission, and the record has or will get its end."""
        return self in (Phase.ADMITTED, Phase.ORPHANED, Phase.HANDED_OVER, Phase.ENDED)

    @property
    def is_past_admission(self) -> bool:
        """Whether an error is now the tool's own or about its output, and no longer refuses the call."""
        return self.is_recorded or self in (Phase.SERVED, Phase.UNRECORDED)


_TRANSITIONS = {
    Phase.NEW: {Phase.JUDGING, Phase.REFUSED, Phase.SERVED, Phase.ADMITTED, Phase.ORPHANED, Phase.UNRECORDED},
    Phase.JUDGING: {Phase.DECIDED, Phase.REFUSED},
    Phase.DECIDED: {
        Phase.ADMITTED,
        Phase.UNRECORDED,
        Phase.CLEARED,
        Phase.WAITING,
        Phase.JUDGING,
        Phase.REFUSED,
    },
    Phase.WAITING: {Phase.JUDGING, Phase.HELD, Phase.REFUSED},
    Phase.ADMITTED: {Phase.ENDED, Phase.HANDED_OVER},
    Phase.ORPHANED: {Phase.ENDED},
    # A recorded stream was closed early, and this time its consumer wants more than was kept.
    Phase.SERVED: {Phase.NEW},
}


class Lifecycle:
    """Holds one call's phase, and lets it change only by a listed transition."""

    def __init__(self) -> None:
        self._phase = Phase.NEW

    @property
    def phase(self) -> Phase:
        return self._phase

    def move_to(self, phase: Phase) -> None:
        if phase not in _TRANSITIONS.get(self._phase, ()):
            raise AssertionError(f"a call can't go from {self._phase.name} to {phase.name}")
        self._phase = phase
