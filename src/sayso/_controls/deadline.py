"""Refusing a call that its caller has given up on, so that its tool never starts late."""

from __future__ import annotations

from sayso._call.state import CallState
from sayso._model.errors import Refused
from sayso._store.database import Transaction


class TooLate(Refused):
    """The time in which the call had to start ran out while it waited."""


def check(state: CallState, tx: Transaction | None = None) -> None:
    """An admission step, which waits also take from time to time."""
    too_late = state.options.too_late
    if too_late is not None and not state.phase.is_past_admission and too_late():
        raise TooLate("The call was not run, because its time ran out while it waited.")
