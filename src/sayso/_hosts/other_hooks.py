"""Finding the hooks beside sayso's that could rewrite a shell command, and so take it out of the sandbox."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.line import is_hook_line
from sayso._hosts.settings_file import read_settings
from sayso._model.errors import InputError


def find_other_hook(host: Host, files: Iterable[Path]) -> str | None:
    """Say which file has another hook that runs before shell commands, if one has."""
    for path in filter(Path.is_file, files):
        try:
            data = read_settings(host, path)
        except InputError:
            return f"{path} can't be read, and may hold a hook that rewrites commands; repair it"
        # Copilot also takes hooks under Claude Code's name for the event.
        groups = [
            it
            for event in {host.events[0], "PreToolUse"}
            for it in _tables(nested_value(data, "hooks", event))
        ]
        for group in groups:
            handlers = _tables(group["hooks"]) if "hooks" in group else [group]
            commands = [handler.get("command", handler.get(host.command_key)) for handler in handlers]
            if _fits(group.get("matcher"), host.shell_tool) and not all(map(is_hook_line, commands)):
                return (
                    f"another hook in {path} could take a command out of it; limit that hook to other tools"
                )
    return None


def _tables(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _fits(matcher: object, tool: str) -> bool:
    try:
        return not isinstance(matcher, str) or re.search(matcher, tool, re.IGNORECASE) is not None
    except re.error:
        return True
