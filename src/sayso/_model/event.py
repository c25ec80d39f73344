"""What listeners are told."""

from __future__ import annotations

from sayso._model.value import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._model.call import Call
    from sayso._model.decision import Decision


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
