"""The user's own words in a request to a model, for origins."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sayso._model.lookup import field, items
from sayso._model.user_input import Role, user_contents

#: How the type of a tool's call or result ends, in OpenAI's Responses and Google's Interactions.
_TOOL_ITEMS = ("_call", "_call_output", "_result")


def users_words(messages: Any) -> Iterator[Any]:
    """Yield the content of each message of the user's. Text alone is one such message."""
    listed = messages if isinstance(messages, list) else [messages]
    return user_contents((_role(message), _content(message)) for message in listed)


def _content(message: Any) -> Any:
    return field(message, "content") or field(message, "parts") or [message]


def _role(message: Any) -> Role:
    role, kind = field(message, "role"), field(message, "type")
    if role in ("tool", "function") or field(message, "tool_calls") or field(message, "function_call"):
        return "tool"
    # Anthropic and Google send a tool's result as a part of a message in the user's role.
    parts = (*items(message, "content"), *items(message, "parts"))
    if str(kind).endswith(_TOOL_ITEMS) or any(map(_is_about_a_tool, parts)):
        return "tool"
    return "user" if role == "user" or (role is None and kind in (None, "text", "user_input")) else "other"


def _is_about_a_tool(part: Any) -> bool:
    if field(part, "type") in ("tool_use", "tool_result", "function_call", "function_result"):
        return True
    return any(field(part, name) is not None for name in ("function_call", "function_response"))
