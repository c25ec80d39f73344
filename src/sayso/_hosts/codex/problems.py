"""Finding what keeps Codex from running hooks: a feature switch, and its trust in projects and hooks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sayso._analysis.resolve_path import main_worktree
from sayso._hosts.codex.sandbox import FULL_ACCESS
from sayso._hosts.codex.trust import trusts_hook
from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.project_hooks import repository_of
from sayso._hosts.settings_file import SettingsFile, read_settings
from sayso._model.errors import InputError

#: The folder of the administrator's settings.
SYSTEM = Path("/etc/codex")


def find_problems(host: Host, path: Path, project: Path) -> Iterator[str]:
    user_config = host.user_file().with_name("config.toml")
    config = read_settings(host, user_config)
    requirements = SYSTEM / "requirements.toml"
    if read_settings(host, requirements).get("allow_managed_hooks_only"):
        yield f"{requirements} sets allow_managed_hooks_only; ask its administrator to add the hook there"
    managed = (requirements, SYSTEM / "managed_config.toml")
    for file in (*managed, project / ".codex" / "config.toml", user_config, SYSTEM / "config.toml"):
        if (enabled := _hooks_enabled(read_settings(host, file))) is not None:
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
    config = read_settings(host, host.user_file().with_name("config.toml"))
    return all(trusts_hook(config, hook, settings.path) for hook in settings.hooks())


def has_full_access(host: Host, project: Path) -> bool:
    """Whether the settings turn Codex's own sandbox off."""
    mode = None
    for path in host.settings_files(project):
        with suppress(InputError):
            mode = read_settings(host, path.with_name("config.toml")).get("sandbox_mode", mode)
    return mode == FULL_ACCESS


def _hooks_enabled(config: dict[str, Any]) -> object:
    """The switch for hooks under any of its names, or None if the file doesn't set it."""
    tables, keys = ("features", "feature_requirements"), ("hooks", "codex_hooks")
    values = (nested_value(config, table, key) for table in tables for key in keys)
    return next((value for value in values if value is not None), None)


def _trusts_project(config: dict[str, Any], project: Path) -> bool:
    """The project's own trust level decides. Without one, that of the repository around it does."""
    repository = main_worktree(str(repository_of(project) or project))
    levels = (
        nested_value(config, "projects", str(folder), "trust_level") for folder in (project, repository)
    )
    return next(filter(None, levels), None) == "trusted"
