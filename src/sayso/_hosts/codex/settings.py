"""Where Codex keeps its hooks, and whether it trusts them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._hosts.codex.events import TOOL_EVENTS
from sayso._hosts.host import Host, dig
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SIZE_LIMIT, Entry, SettingsFile
from sayso._text import jsontext, tomltext
from sayso._text.files import read_text


class Codex(Host):
    name = "codex"
    title = "Codex"
    events = TOOL_EVENTS

    def project_file(self, project: Path) -> Path:
        return project / ".codex" / "hooks.json"

    def user_file(self) -> Path:
        return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "hooks.json")

    def write_request(self, path: str) -> dict[str, Any]:
        patch = f"*** Begin Patch\n*** Delete File: {path}\n*** End Patch"
        return {"tool_name": "apply_patch", "tool_input": {"command": patch}}

    def advice(self, line: HookLine) -> Iterator[str]:
        if line.ask in (None, "host"):
            yield "Codex can't ask for a hook, so such calls wait for `sayso approve`; see `sayso pending`."

    def obstacles(self, settings: SettingsFile, project: Path) -> Iterator[str]:
        own, local = self.user_file().with_name("config.toml"), project / ".codex" / "config.toml"
        config = _config(own)
        for path in (local, own):
            if (enabled := dig(_config(path), "features", "hooks")) is not None:
                if not enabled:
                    yield f"{path} turns features.hooks off; remove that"
                break
        repository = next((folder for folder in project.parents if (folder / ".git").exists()), project)
        levels = (dig(config, "projects", str(folder), "trust_level") for folder in (project, repository))
        trust = next(filter(None, levels), None)
        if settings.path != self.user_file() and trust != "trusted":
            yield "Codex reads no hooks in a project that it doesn't trust; start codex here and trust it"
        # Codex skips an unapproved hook without a word. Approving is left to the user, as Codex intends.
        waiting = [entry.event for entry in settings.entries() if not _approved(entry, settings.path, config)]
        if waiting:
            yield f"Codex skips a hook until you trust it; use /hooks in codex for {', '.join(waiting)}"


def _config(path: Path) -> dict[str, Any]:
    return tomltext.parse(read_text(str(path), SIZE_LIMIT), str(path)) if os.path.exists(path) else {}


def _approved(entry: Entry, path: Path, config: dict[str, Any]) -> bool:
    """Codex files an approval under the hook's position, with a digest of its definition."""
    event = re.sub(r"(?<=.)(?=[A-Z])", "_", entry.event).lower()
    definition = {**entry.group, "event_name": event, "hooks": [{"async": False, **entry.handler}]}
    digest = "sha256:" + hashlib.sha256(jsontext.canonical(definition)).hexdigest()
    keys = (f"{name}:{event}:{entry.group_index}:{entry.index}" for name in (path, os.path.realpath(path)))
    states = (dig(config, "hooks", "state", key) for key in keys)
    return any(
        dig(state, "trusted_hash") == digest and dig(state, "enabled") is not False for state in states
    )
