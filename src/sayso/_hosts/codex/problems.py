"""Finding what keeps Codex from running hooks: a feature switch, and its trust in projects and hooks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._analysis.resolve_path import main_worktree
from sayso._hosts.codex.trust import trusts_hook
from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.settings_file import SIZE_LIMIT, SettingsFile
from sayso._text import tomltext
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
    if untrusted := [hook.event for hook in hooks if not trusts_hook(config, hook, path)]:
        yield f"Codex skips a hook until you trust it; use /hooks in codex for {', '.join(untrusted)}"


def trusts_all(host: Host, settings: SettingsFile) -> bool:
    config = _read_config(host.user_file().with_name("config.toml"))
    return all(trusts_hook(config, hook, settings.path) for hook in settings.hooks())


def _hooks_enabled(config: dict[str, Any]) -> object:
    """The switch for hooks under any of its names, or None if the file doesn't set it."""
    tables, keys = ("features", "feature_requirements"), ("hooks", "codex_hooks")
    values = (nested_value(config, table, key) for table in tables for key in keys)
    return next((value for value in values if value is not None), None)


def _read_config(path: Path) -> dict[str, Any]:
    return tomltext.parse(read_text(str(path), SIZE_LIMIT), str(path)) if os.path.exists(path) else {}


def _trusts_project(config: dict[str, Any], project: Path) -> bool:
    """The project's own trust level decides. Without one, that of the repository around it does."""
    top = next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), project)
    repository = main_worktree(str(top))
    levels = (
        nested_value(config, "projects", str(folder), "trust_level") for folder in (project, repository)
    )
    return next(filter(None, levels), None) == "trusted"
