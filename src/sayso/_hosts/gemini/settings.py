"""Where Gemini CLI keeps its hooks, and what turns them off."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._hosts.host import Host, dig
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SettingsFile

_SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    events = ("BeforeTool", "AfterTool")
    comments = True
    can_fail_closed = False
    timeout_units_per_second = 1000

    def project_file(self, project: Path) -> Path:
        return project / ".gemini" / "settings.json"

    def user_file(self) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini", "settings.json")

    def write_request(self, path: str) -> dict[str, Any]:
        return {"tool_name": "write_file", "tool_input": {"file_path": path, "content": ""}}

    def handler(self, line: HookLine) -> dict[str, Any]:
        return {"name": "sayso", **super().handler(line)}

    def denies(self, reply: dict[str, Any]) -> str | None:
        return reply.get("reason") if reply.get("decision") == "deny" else None

    def advice(self, line: HookLine) -> Iterator[str]:
        if line.ask in (None, "host"):
            yield "`gemini -p` hangs when it has to ask. For such runs, add --ask queue or --ask deny."

    def obstacles(self, settings: SettingsFile, project: Path) -> Iterator[str]:
        system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or Path(_SYSTEM, "settings.json"))
        strongest_first = [self.read(path) for path in (system, *reversed(self.files(project)))]
        for other in strongest_first:
            if (enabled := dig(other.data, "hooksConfig", "enabled")) is not None:
                if not enabled:
                    yield f"{other.path} turns hooksConfig.enabled off; remove that"
                break
        names = [entry.handler.get("name") or entry.handler["command"] for entry in settings.entries()]
        for other in strongest_first:
            disabled = dig(other.data, "hooksConfig", "disabled")
            if isinstance(disabled, list) and any(name in disabled for name in names):
                yield f"{other.path} lists the hook in hooksConfig.disabled; take it out"
        if not self._trusts(project, [self.read(path).data for path in (system, self.user_file())]):
            yield "Gemini runs no hook in a folder that it doesn't trust; start gemini here and trust it"

    def _trusts(self, project: Path, settings: list[dict[str, Any]]) -> bool:
        if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
            return forced == "true"
        switches = (dig(data, "security", "folderTrust", "enabled") for data in settings)
        if next((switch for switch in switches if switch is not None), True) is False:
            return True
        file = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        folders = self.read(Path(file) if file else self.user_file().with_name("trustedFolders.json")).data
        for name in sorted(folders, key=len, reverse=True):
            folder = os.path.dirname(name) if folders[name] == "TRUST_PARENT" else name
            if project.is_relative_to(os.path.realpath(folder)):
                return folders[name] in ("TRUST_FOLDER", "TRUST_PARENT")
        return False
