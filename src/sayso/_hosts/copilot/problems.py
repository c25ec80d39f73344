"""Finding what keeps GitHub Copilot CLI from running hooks: its switches, and its trust in the folder."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.settings_file import SettingsFile

#: The administrator's settings, which override all others.
MANAGED = Path(
    "/Library/Application Support/GitHubCopilot" if sys.platform == "darwin" else "/etc/github-copilot",
    "managed-settings.json",
)


def find_problems(host: Host, path: Path, project: Path) -> Iterator[str]:
    home = host.user_file().parent.parent
    managed, config = SettingsFile(host, MANAGED), SettingsFile(host, home / "config.json")
    if managed.data.get("allowManagedHooksOnly"):
        yield f'{MANAGED} sets "allowManagedHooksOnly"; ask its administrator to add the hook there'
    own = SettingsFile(host, path)
    if own.data.get("version") != 1:
        yield f'{path} lacks "version": 1; add that'
    # Copilot reads Claude Code's project settings as well as its own.
    folders = (project / ".github" / "copilot", project / ".claude")
    files = [folder / name for folder in folders for name in ("settings.json", "settings.local.json")]
    for settings in (
        managed,
        config,
        own,
        *(SettingsFile(host, it) for it in (home / "settings.json", *files)),
    ):
        if settings.data.get("disableAllHooks"):
            yield f'{settings.path} sets "disableAllHooks"; remove that'
        # The list holds digests, so which hooks it names can't be told.
        if settings.data.get("disabledHooks"):
            yield f'{settings.path} has "disabledHooks", which may include sayso\'s; empty that list'
    if path != host.user_file() and not _trusts(config.data.get("trustedFolders"), project):
        yield "Copilot reads no hooks in a folder that it doesn't trust; start copilot here and trust it"


def forbids_bypass(host: Host) -> bool:
    files = (MANAGED, host.user_file().parent.with_name("settings.json"))
    return any(
        nested_value(SettingsFile(host, file).data, "permissions", "disableBypassPermissionsMode")
        == "disable"
        for file in files
    )


def _trusts(folders: object, project: Path) -> bool:
    if os.environ.get("COPILOT_ALLOW_ALL") == "true":
        return True
    names = [name for name in folders if isinstance(name, str)] if isinstance(folders, list) else []
    return any(os.path.isabs(name) and project.is_relative_to(os.path.realpath(name)) for name in names)
