"""Translating Codex's tool calls into sayso's tools and arguments."""

from __future__ import annotations

from typing import Any

from sayso._hosts.hook_event import mcp_name, text_field
from sayso._hosts.patch import patch_arguments

#: Codex joins a group's name to the name of each of its tools, as in "goalsget_goal".
_GROUPS = {
    "multi_agent_v1": ("spawn_agent", "wait_agent", "close_agent", "resume_agent", "send_input"),
    "goals": ("create_goal", "get_goal", "update_goal"),
    "message_user": ("request_user_input",),
}
_UNGROUPED = {group + tool: tool for group, tools in _GROUPS.items() for tool in tools}


def translate(name: str, given: dict[str, Any]) -> tuple[str, dict[str, Any], str | None]:
    """Return sayso's tool and arguments for a call, and any doubt about what the call does."""
    if name == "Bash":
        return "shell", {"command": text_field(given, "command")}, None
    if name == "apply_patch":
        return "write", *patch_arguments(text_field(given, "command"))
    if name == "view_image":
        return "read", {"path": text_field(given, "path")}, None
    return (mcp_name(name) if name.startswith("mcp__") else _UNGROUPED.get(name, name)), given, None
