"""Where Claude Code keeps its hooks, and what turns them off."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._hosts.claude_code.events import TOOL_EVENTS
from sayso._hosts.host import Host
from sayso._hosts.settings_file import SettingsFile

MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)


class ClaudeCode(Host):
    name = "claude-code"
    title = "Claude Code"
    events = TOOL_EVENTS
    encodings = ("utf-8", "utf-8-sig")

    def project_file(self, project: Path) -> Path:
        # The file that isn't committed, since the hook's line holds this machine's paths.
        return project / ".claude" / "settings.local.json"

    def user_file(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")

    def files(self, project: Path) -> list[Path]:
        return [self.user_file(), project / ".claude" / "settings.json", self.project_file(project)]

    def write_request(self, path: str) -> dict[str, Any]:
        return {"tool_name": "Write", "tool_input": {"file_path": path, "content": ""}}

    def obstacles(self, settings: SettingsFile, project: Path) -> Iterator[str]:
        managed = self.read(MANAGED)
        if managed.data.get("allowManagedHooksOnly"):
            yield f'{MANAGED} sets "allowManagedHooksOnly"; ask its administrator to add the hook there'
        # The strongest file that has the key decides.
        for other in (managed, *map(self.read, reversed(self.files(project)))):
            if "disableAllHooks" in other.data:
                if other.data["disableAllHooks"]:
                    yield f'{other.path} sets "disableAllHooks"; remove that'
                break
