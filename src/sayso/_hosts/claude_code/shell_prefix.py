"""The script through which Claude Code starts every command, and which sends confined ones to the launcher.

Rewriting the command would do that too, but it would defeat the host's own deny and ask rules, and lose `cd`.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from sayso._hosts.hook_event import nested_value
from sayso._model.folders import sandbox_folder
from sayso._text.files import for_config
from sayso._text.saving import save_private, unwritable

if TYPE_CHECKING:
    from sayso._hosts.settings_file import SettingsFile

VARIABLE = "CLAUDE_CODE_SHELL_PREFIX"
_SCRIPT = """\
#!/bin/sh
# Claude Code starts each command, hook and MCP server through this. `sayso install` wrote it.
case $1 in
*"pwd -P"* | */shell-snapshots/*)
    session=${0%/*}/sessions/$CLAUDE_CODE_SESSION_ID
    for ticket in "$session"/*.waiting; do
        [ -e "$ticket" ] && . "$session/launch"
    done
    case $1 in */snapshot-zsh-*) exec zsh -c "$1" ;; esac
    ;;
esac
exec bash -c "$1"
"""


def path() -> str:
    return os.path.join(sandbox_folder(), "shell-prefix")


def _is_ours(value: object) -> bool:
    return isinstance(value, str) and value.endswith("/sayso/sandbox/shell-prefix")


def set_up(settings: SettingsFile, wanted: bool) -> None:
    """Name the script in the settings and write it, or take it out of them. Another's prefix stays."""
    present = nested_value(settings.data, "env", VARIABLE)
    if present and not _is_ours(present):
        return
    if wanted:
        try:
            save_private(path(), _SCRIPT.encode())
            os.chmod(path(), 0o700)
        except OSError as error:
            raise unwritable(path(), error) from error
    settings.set_variable(VARIABLE, for_config(path()) if wanted else None)


def fault(strongest_first: list[SettingsFile]) -> str | None:
    """Say why the host would not start commands through the script."""
    again = "run `sayso setup` or `sayso install claude-code` again"
    for settings in strongest_first:
        if present := nested_value(settings.data, "env", VARIABLE):
            if not _is_ours(present):
                return f"{settings.path} has a {VARIABLE} of its own; remove that, and {again}"
            return (
                None if present == path() and os.access(path(), os.X_OK) else f"{path()} is missing; {again}"
            )
    return f"its settings have no {VARIABLE}; {again}"


def own_sandbox(strongest_first: list[SettingsFile]) -> str | None:
    """Say which settings turn on the host's own sandbox, inside which sayso's can't start."""
    for settings in strongest_first:
        if (enabled := nested_value(settings.data, "sandbox", "enabled")) is not None:
            return (
                f"{settings.path} turns on Claude Code's own sandbox; keep one of the two"
                if enabled
                else None
            )
    return None
