"""The event that listeners receive at each stage of a call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sayso._model.call import Call
from sayso._model.decision import Decision
from sayso._model.value import Report


@dataclass(frozen=True, kw_only=True)
class Event(Report):
    """Something that happened to the call with record id `id`.

    `kind` is "decision", "held", "started", "ended" or "refused", or one that a control adds.
    `decision` is None if the call was stopped before it was judged.
    """

    kind: str
    id: str
    call: Call
    decision: Decision | None
    detail: dict[str, Any]
