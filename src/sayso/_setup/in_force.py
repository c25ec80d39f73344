"""Whether a command that is given no policy uses the layers. It does if the hook would."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso._hosts import HOSTS, project_hooks
from sayso._hosts.settings_file import SettingsFile
from sayso._model.errors import InputError
from sayso._policy import layers
from sayso._setup.install import why_both_judge


def layers_in_force() -> layers.Found | None:
    """Return the layers of the current folder, or None if its policy is one file."""
    found = layers.find(os.getcwd())
    if hooks := set(_reads_layers(Path(found.root))):
        return found if True in hooks else None
    has_project_file = any(place.exists for place in found.places if place.layer == "project")
    only_local = found.place("local").in_force and not has_project_file
    return found if found.in_use or only_local else None


def has_hook(project: str) -> bool:
    return bool(list(_reads_layers(Path(project))))


def _reads_layers(project: Path) -> Iterator[bool]:
    """Yield, for each hook that runs in the project, whether it reads the layers."""
    for host in HOSTS.values():
        if any(why_both_judge(host, it, project) is None for it in project_hooks.with_hook(host, project)):
            yield False  # The project's own hook is in charge.
            continue
        for path in dict.fromkeys(host.settings_files(project)):
            with suppress(InputError):
                for hook in SettingsFile(host, path).hooks():
                    yield "--layers" in str(hook.handler.get(host.command_key)).split()
