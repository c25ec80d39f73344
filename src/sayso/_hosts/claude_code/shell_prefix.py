"""The script through which Claude Code starts every command, and which sends confined ones to the launcher.

Rewriting the command would do that too, but it would defeat the host's own deny and ask rules, and lose `cd`.
"""

from __future__ import annotations

import os

from sayso._model.folders import sandbox_folder
from sayso._text.saving import save_private, unwritable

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


def is_ours(value: object) -> bool:
    return isinstance(value, str) and value.endswith("/sayso/sandbox/shell-prefix")


def write() -> str:
    """Write the script, and return its path."""
    try:
        save_private(path(), _SCRIPT.encode())
        os.chmod(path(), 0o700)
    except OSError as error:
        raise unwritable(path(), error) from error
    return path()
