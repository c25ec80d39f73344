"""Telling a call that the model has just made from one that comes from a saved `RunState`.

The OpenAI Agents SDK has no name for a conversation, so a call's id is all that a resume has to go by. Some
providers use the same ids in every conversation, and a new call must not be taken for one of those.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any

from sayso._frameworks.conversation import ModelsCall, Position
from sayso._gateway import Run


@dataclass
class _Turn:
    #: The calls in what the model was sent.
    earlier: list[ModelsCall]
    #: The ids of this turn's calls that have been paused or run. If one comes again, it is being resumed.
    handled: set[str] = field(default_factory=set)


#: Each agent's latest turn, for each of the SDK's runs. A run is known by its `usage`, the one object that
#: all its contexts share.
_TURNS: dict[int, dict[str, _Turn]] = {}


def begin(context: Any, agent: str, earlier: list[ModelsCall]) -> None:
    """Note that the agent's model is being called."""
    if (run := id(context.usage)) not in _TURNS:
        weakref.finalize(context.usage, _TURNS.pop, run, None)
    _TURNS.setdefault(run, {})[agent] = _Turn(earlier)


def _turn(context: Any, agent: str) -> _Turn | None:
    return _TURNS.get(id(context.usage), {}).get(agent)


def mark_handled(context: Any, agent: str, label: str) -> None:
    if (turn := _turn(context, agent)) is not None:
        turn.handled.add(label)


def position(context: Any, agent: str, run: Run, label: str) -> Position:
    turn, session = _turn(context, agent), run.scope.session
    if turn is None or label in turn.handled:
        return Position(session, None)
    # Within a session or a replayable run, an id means the same call unless the conversation has used it.
    is_named = session is not None or run.journal is not None
    return Position(
        session, turn.earlier, is_new=not is_named or any(it.label == label for it in turn.earlier)
    )
