"""Finding what keeps Gemini CLI from running hooks: its switches, and its trust in the folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from sayso._hosts.gemini import system_file
from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.settings_file import SettingsFile


def _settings(host: Host, project: Path) -> list[SettingsFile]:
    """Every settings file, the strongest first."""
    system = system_file()
    defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json")
    files = (system, *reversed(host.settings_files(project)), Path(defaults))
    return [SettingsFile(host, file) for file in files]


def forbids_yolo(host: Host, project: Path) -> bool:
    """A project's file can only take this back, since it may have changed after Gemini read it."""
    for settings in _settings(host, project):
        value = nested_value(settings.data, "security", "disableYoloMode")
        if value is not None and not (value is True and settings.path == host.project_file(project)):
            return value is True
    return False


def find_problems(host: Host, path: Path, project: Path) -> Iterator[str]:
    strongest_first = _settings(host, project)
    for other in strongest_first:
        if (enabled := nested_value(other.data, "hooksConfig", "enabled")) is not None:
            if not enabled:
                yield f"{other.path} turns hooksConfig.enabled off; remove that"
            break
    names = [hook.handler.get("name") or hook.handler["command"] for hook in SettingsFile(host, path).hooks()]
    for other in strongest_first:
        disabled = nested_value(other.data, "hooksConfig", "disabled")
        if isinstance(disabled, list) and any(name in disabled for name in names):
            yield f"{other.path} lists the hook in hooksConfig.disabled; take it out"
    if not _trusts_folder(host, project, strongest_first[0].path):
        yield "Gemini runs no hook in a folder that it doesn't trust; start gemini here and trust it"


def _trusts_folder(host: Host, project: Path, system: Path) -> bool:
    """Follow Gemini's own order: the environment, the folderTrust switch, then its list of folders."""
    if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return forced == "true"
    switches = (
        nested_value(SettingsFile(host, file).data, "security", "folderTrust", "enabled")
        for file in (system, host.user_file())
    )
    if next((switch for switch in switches if switch is not None), True) is False:
        return True
    file = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or host.user_file().with_name(
        "trustedFolders.json"
    )
    folders = SettingsFile(host, Path(file)).data
    # The longest path that contains the project decides.
    for name in sorted(folders, key=len, reverse=True):
        folder = os.path.dirname(name) if folders[name] == "TRUST_PARENT" else name
        if project.is_relative_to(os.path.realpath(folder)):
            return folders[name] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False
