"""Finding the settings that keep Claude Code from running hooks."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from sayso._hosts.host import Host
from sayso._hosts.settings_file import SettingsFile


def find_problems(host: Host, project: Path, managed_file: Path) -> Iterator[str]:
    """`managed_file` is the administrator's settings. The files in a folder beside it override it."""
    added = sorted(managed_file.with_suffix(".d").glob("[!.]*.json"), reverse=True)
    # The host keeps a copy of the settings that an organisation's server gave it.
    remote = host.user_file().with_name("remote-settings.json")
    managed = [SettingsFile(host, path) for path in (remote, *added, managed_file)]
    for key in ("allowManagedHooksOnly", "strictPluginOnlyCustomization"):
        for settings in _deciding(managed, key):
            value = settings.data[key]
            if "hooks" in value if isinstance(value, list) else value:
                yield f'{settings.path} sets "{key}"; ask its administrator to add the hook there'
    others = [SettingsFile(host, path) for path in reversed(host.settings_files(project))]
    for settings in _deciding([*managed, *others], "disableAllHooks"):
        if settings.data["disableAllHooks"]:
            yield f'{settings.path} sets "disableAllHooks"; remove that'


def _deciding(strongest_first: list[SettingsFile], key: str) -> Iterator[SettingsFile]:
    """Yield the files whose value for a key counts. Lists add up, and any other value hides the rest."""
    for settings in strongest_first:
        if key in settings.data:
            yield settings
            if not isinstance(settings.data[key], list):
                return
