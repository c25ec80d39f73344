"""What a control returns when a call can't be admitted yet, but need not be refused.

The loop in `_pipeline/admission.py` deals with each, and tries again. A refusal is raised instead.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias

from sayso._model.decision import Rule


class JudgeAgain(NamedTuple):
    """The decision is out of date, or will be once `wait` has returned."""

    wait: Callable[[], Awaitable[None]] | None = None


class OverLimits(NamedTuple):
    """The call would pass limits that a person may waive. `rules` stand for them, one for each name."""

    rules: tuple[Rule, ...]
    reasons: tuple[str, ...]


Obstacle: TypeAlias = JudgeAgain | OverLimits
