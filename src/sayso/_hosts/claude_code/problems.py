"""Finding the settings that keep Claude Code from running hooks."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from sayso._hosts.host import Host
from sayso._hosts.settings_file import SettingsFile

#: The administrator's settings, which override all others.
MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)


def find_problems(host: Host, project: Path) -> Iterator[str]:
    managed = SettingsFile(host, MANAGED)
    if managed.data.get("allowManagedHooksOnly"):
        yield f'{MANAGED} sets "allowManagedHooksOnly"; ask its administrator to add the hook there'
    others = [SettingsFile(host, path) for path in reversed(host.settings_files(project))]
    # Of the files that have the key, the one that overrides the others decides.
    for settings in (managed, *others):
        if "disableAllHooks" in settings.data:
            if settings.data["disableAllHooks"]:
                yield f'{settings.path} sets "disableAllHooks"; remove that'
            break
