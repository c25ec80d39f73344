"""The tasks of coding agents' sessions, for lists. Only the agent's own transcript has them."""

from __future__ import annotations

import os
from functools import lru_cache
from itertools import islice

from sayso._history.session_usage import turns
from sayso._hosts import HOSTS
from sayso._model.text import shorten
from sayso._scan.record import mask_text

#: The first prompt is looked for in this many lines.
_LINES = 200


def first_prompt(agent: str | None, transcript: str | None) -> str | None:
    """What the person first asked for, masked. None if the transcript doesn't say, or is not here."""
    if agent not in HOSTS or not isinstance(transcript, str) or not os.path.isfile(transcript):
        return None
    try:
        return _read(agent, transcript)
    except (OSError, StopIteration):
        return None


@lru_cache(4096)
def _read(agent: str, transcript: str) -> str:
    """Read the first prompt. Raises StopIteration if there is none yet, so that this is not cached."""
    prompt = next(turn.prompt for turn in islice(turns(HOSTS[agent], transcript), _LINES) if turn.prompt)
    return shorten(mask_text(prompt), 2000)
