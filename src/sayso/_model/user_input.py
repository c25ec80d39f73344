"""Picking the user's own messages out of a conversation, for origins."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal

#: "tool" stands both for a call of a tool and for its result.
Role = Literal["user", "tool", "other"]


def user_contents(messages: Iterable[tuple[Role, Any]]) -> Iterator[Any]:
    """Yield the content of each message of the user's, given each message's role and content.

    A tool can add messages in the user's role, next to its result. So none counts from a call of a tool until
    the model has replied.
    """
    among_tools = False
    for role, content in messages:
        if role != "user":
            among_tools = role == "tool"
        elif not among_tools:
            yield content
