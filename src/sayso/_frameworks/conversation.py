"""Where a tool call stands in a framework's conversation, which makes it the same call on a resume."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sayso._gateway import StepKey, stored_form
from sayso._model.call import Call
from sayso._model.digest import digest
from sayso._text.jsontext import canonical


class ModelsCall(NamedTuple):
    """A call as the model made it. `label` is the model's id for it."""

    tool: str
    args: Mapping[str, Any]
    label: str | None


class Position(NamedTuple):
    #: The framework's lasting name for the conversation.
    thread: str | None
    #: The calls before this one, or None if the framework doesn't show them.
    earlier: Sequence[ModelsCall] | None
    #: How many of them have this call's id. Some providers number their calls anew in each turn.
    occurrence: int = 0
    #: See `StepKey`.
    is_new: bool = False
    #: The id of the message that the call follows. It tells a new conversation under an old name from
    #: the old one, as when a program that keeps its threads in memory is started again.
    follows: str | None = None


def position_in(
    thread: str, answered: list[ModelsCall], turn: list[ModelsCall], label: str, follows: str | None = None
) -> Position | None:
    """Place a call of the last `turn`. None if its id doesn't tell it from the others there."""
    labels = [call.label for call in turn]
    if labels.count(label) > 1:
        return None
    before = turn[: labels.index(label)] if label in labels else []
    occurrence = sum(call.label == label for call in answered)
    return Position(thread, [*answered, *before], occurrence, follows=follows)


def step_key(call: Call, label: str, position: Position) -> StepKey:
    """Make the key that identifies a call on a resume. It is stored, so its digests must never change."""
    where = _digest(call, position.thread, label, position.occurrence)
    same_tool = equal = math.inf
    if position.earlier is not None:
        others = [it.args for it in position.earlier if it.tool == call.tool]
        same_tool, equal = len(others), others.count(call.args)
    id = digest(canonical([where, position.follows]))
    return StepKey(id, call.args, _own_run(call, where), same_tool, equal, position.is_new)


def host_step_key(call: Call, label: str, thread: str, lane: int, *, resumed: bool) -> StepKey:
    """As `step_key`, for a host where the model repeats an interrupted call under a new id.

    Equal calls in one thread share a journal, so that a new one finds the one that was cut short. Those that
    are open at the same time have different `lane`s.
    """
    return StepKey(
        _digest(call, thread, label),
        call.args,
        _own_run(call, _digest(call, thread, lane)),
        same_tool_before=math.inf,
        equal_before=math.inf if resumed else 0,
        repeats_under_new_id=True,
    )


def _digest(call: Call, *where: Any) -> str:
    return digest(canonical([*where, call.tool, call.scope.agent, call.scope.user, call.scope.tenant]))


def _own_run(call: Call, where: str) -> str:
    # This digest has no key, so it is made of what the record shows anyway.
    return "call/" + digest(canonical([where, stored_form(dict(call.args))]))[:32]
