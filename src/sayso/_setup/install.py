"""Adding the hook to a host's settings, and taking it out."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso._controls.limits.observed import unmeasurable
from sayso._hosts.host import Host
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SettingsFile
from sayso._model.errors import InputError
from sayso._policy.load import load_policy
from sayso._setup.trial import try_hook
from sayso._store.database import connect
from sayso._text.files import for_config


def find_project() -> Path:
    """The nearest folder upwards, short of home, with a policy or a repository; else the current one."""
    here, home = Path.cwd(), Path(os.path.realpath(Path.home()))
    for folder in (here, *here.parents):
        if folder == home:
            break
        if (folder / "sayso.toml").exists() or (folder / ".git").exists():
            return folder
    return here


def pinned_store(given: str | None) -> str | None:
    """The store to name on the hook's line, since a host may not pass $SAYSO_STORE on."""
    location = given or os.environ.get("SAYSO_STORE")
    if not location:
        return None
    if "://" not in location:
        return connect(location).location
    login = location.partition("://")[2].rpartition("@")[0]
    if ":" in login or "password=" in location:
        raise InputError(
            "the store's address holds a password, and a host can show the hook's line to the model; "
            "move the password to ~/.pgpass"
        )
    return location


def install(host: Host, line: HookLine, path: Path, project: Path) -> bool:
    """Writes `line` into the settings at `path`, once it is known to work. False if it was there."""
    load_policy(line.policy)
    settings = SettingsFile(host, path)
    settings.put(dict.fromkeys(host.events, host.handler(for_config(str(line)), line.deadline)))
    try_hook(host, line, project)
    return settings.save()


def gaps(host: Host, line: HookLine, path: Path, project: Path) -> list[str]:
    """What keeps the installed hook from holding the host to all of its policy."""
    try:
        return [*host.obstacles(path, project), *unmeasurable(load_policy(line.policy), host.name)]
    except InputError as error:
        return [str(error)]


def uninstall(host: Host, path: Path) -> bool:
    """False if the settings at `path` had no hook of sayso's."""
    settings = SettingsFile(host, path)
    if not settings.hooks():
        return False
    settings.put({})
    return settings.save()


def installed(host: Host, project: Path) -> Iterator[Path]:
    """The settings that have the hook, of those that can be read."""
    for path in dict.fromkeys(host.settings_files(project)):
        with suppress(InputError):
            if SettingsFile(host, path).hooks():
                yield path
