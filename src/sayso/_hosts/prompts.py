"""Reading the event that a host fires for a prompt. Hosts also fire it for text that no person has typed."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from sayso._hosts.hook_event import text_field
from sayso._model.errors import InputError
from sayso._model.text import name_of

#: Where a host's own text begins: a tag such as `<task-notification>` or `<system_notification>`, which may
#: hold a sub-agent's report, or the files that Gemini CLI appends for `@name`.
_ADDED_BY_HOST = re.compile(r"<[a-z]+[-_][a-z_-]+[ >]|^<channel |--- Content from referenced files ---")
#: The fields that say that a prompt is for a sub-agent.
_SUBAGENT = ("agent_id", "agentId", "parentAgentId")


class Prompt(NamedTuple):
    """`words` is empty if none of the prompt is the user's."""

    session: str
    words: str


def own_words(prompt: str) -> str:
    """Return the part of a prompt that a person has typed."""
    return _ADDED_BY_HOST.split(prompt, maxsplit=1)[0]


def read_prompt(payload: dict[str, Any], session_key: str) -> Prompt:
    """A malformed event has no words. It is no error, since that would make the host drop the prompt."""
    try:
        session, prompt = name_of(payload.get(session_key), session_key), text_field(payload, "prompt")
    except InputError:
        return Prompt("", "")
    is_typed = payload.get("source", "user") in ("user", "sdk") and not any(map(payload.get, _SUBAGENT))
    return Prompt(session, own_words(prompt) if is_typed else "")
