"""How a framework's tool call is recognised when the framework makes it again, as after a crash.

Such a call is a step even outside any replayable run. It then has a journal to itself.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class StepKey:
    """Made by the adapter. The pipeline writes only `notes` and `close`."""

    #: A digest of the conversation, the model's id for the call, and whose call it is.
    id: str
    #: The arguments as the model gave them, before any edit by an approver.
    args: Mapping[str, Any]
    #: The name of the call's own journal.
    own_run: str
    #: How many calls of this tool the conversation holds before this one, and how many of them are equal
    #: to it. A replayable run that has recorded more than that is being made again from the top.
    same_tool_before: float
    equal_before: float
    #: Whether the call is known to be new, even if an earlier one had the same key.
    is_new: bool = False
    #: Whether the model, and not the framework, repeats a call that was cut short, under a new id.
    repeats_under_new_id: bool = False
    #: The adapter's own data about the outcome. It is kept with the replay copy, and restored from it.
    notes: dict[str, Any] = field(default_factory=dict)
    #: Set once a host has been told to run the call. The adapter calls it with True when the host is done
    #: with the call, or with False when it has lost the host. It blocks.
    close: Callable[[bool], None] | None = None
