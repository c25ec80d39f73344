"""Finding what keeps Codex from running hooks: a feature switch, and its trust in projects and hooks."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.settings_file import SIZE_LIMIT, InstalledHook, SettingsFile
from sayso._text import jsontext, tomltext
from sayso._text.files import read_text

#: The folder of the administrator's settings.
SYSTEM = Path("/etc/codex")


def find_problems(host: Host, path: Path, project: Path) -> Iterator[str]:
    user_config = host.user_file().with_name("config.toml")
    config = _read_config(user_config)
    requirements = SYSTEM / "requirements.toml"
    if _read_config(requirements).get("allow_managed_hooks_only"):
        yield f"{requirements} sets allow_managed_hooks_only; ask its administrator to add the hook there"
    managed = (requirements, SYSTEM / "managed_config.toml")
    for file in (*managed, project / ".codex" / "config.toml", user_config, SYSTEM / "config.toml"):
        if (enabled := _hooks_enabled(_read_config(file))) is not None:
            if not enabled:
                yield f"{file} turns features.hooks off; remove that"
            break
    if path != host.user_file() and not _trusts_project(config, project):
        yield "Codex reads no hooks in a project that it doesn't trust; start codex here and trust it"
    # Codex silently skips a hook that the user hasn't trusted. Giving that trust is left to the user.
    hooks = SettingsFile(host, path).hooks()
    if untrusted := [hook.event for hook in hooks if not _trusts_hook(config, hook, path)]:
        yield f"Codex skips a hook until you trust it; use /hooks in codex for {', '.join(untrusted)}"


def _hooks_enabled(config: dict[str, Any]) -> object:
    """The switch for hooks under any of its names, or None if the file doesn't set it."""
    tables, keys = ("features", "feature_requirements"), ("hooks", "codex_hooks")
    values = (nested_value(config, table, key) for table in tables for key in keys)
    return next((value for value in values if value is not None), None)


def _read_config(path: Path) -> dict[str, Any]:
    return tomltext.parse(read_text(str(path), SIZE_LIMIT), str(path)) if os.path.exists(path) else {}


def _trusts_project(config: dict[str, Any], project: Path) -> bool:
    """The project's own trust level decides. Without one, that of the repository around it does."""
    repository = next((folder for folder in project.parents if (folder / ".git").exists()), project)
    levels = (
        nested_value(config, "projects", str(folder), "trust_level") for folder in (project, repository)
    )
    return next(filter(None, levels), None) == "trusted"


def _trusts_hook(config: dict[str, Any], hook: InstalledHook, path: Path) -> bool:
    """Codex stores its trust under the hook's position in the file, with a digest of its definition."""
    event = re.sub(r"(?<=.)(?=[A-Z])", "_", hook.event).lower()
    definition = {**hook.group, "event_name": event, "hooks": [{"async": False, **hook.handler}]}
    digest = "sha256:" + hashlib.sha256(jsontext.canonical(definition)).hexdigest()
    keys = (f"{name}:{event}:{hook.group_index}:{hook.index}" for name in (path, os.path.realpath(path)))
    states = (nested_value(config, "hooks", "state", key) for key in keys)
    return any(
        nested_value(state, "trusted_hash") == digest and nested_value(state, "enabled") is not False
        for state in states
    )
