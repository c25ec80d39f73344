"""Adding the hook to a host's settings, and taking it out."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso._controls.limits.observed import unmeasurable
from sayso._hosts import project_hooks
from sayso._hosts.host import Host
from sayso._hosts.installed_line import installed_line
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SettingsFile
from sayso._model.errors import InputError
from sayso._policy import layers
from sayso._policy.load import load_policy
from sayso._setup import sandbox
from sayso._setup.trial import try_hook
from sayso._store.connect import connect
from sayso._text.files import for_config


def find_project() -> Path:
    """Return the nearest folder with a policy or a repository, or the current folder if there is none.

    The search goes upwards and stops short of the home folder.
    """
    here, home = Path.cwd(), Path(os.path.realpath(Path.home()))
    for folder in (here, *here.parents):
        if folder == home:
            break
        if (folder / "sayso.toml").exists() or (folder / ".git").exists():
            return folder
    return here


def store_for_line(given: str | None) -> str | None:
    """Return the store to name on the hook's line, because a host might not pass $SAYSO_STORE to hooks."""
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
    """Try `line`, then write it into the settings at `path`. Return False if it was there already."""
    has_sandbox = load_policy(line.policy).sandbox.enabled if line.policy else _layers_have_sandbox(project)
    settings = with_line(host, line, path)
    try_hook(host, line, project)
    if has_sandbox:
        host.set_up_sandbox(settings, True)
    return settings.save()


def _layers_have_sandbox(project: Path) -> bool:
    """Whether the sandbox is on here, or where only the user's policy and those above it hold."""
    for start in (str(project), os.sep):
        with suppress(InputError):
            if layers.load_layers(start).sandbox.enabled:
                return True
    return False


def with_line(host: Host, line: HookLine, path: Path) -> SettingsFile:
    """Return the settings at `path` as they would be with this hook. Nothing is saved."""
    settings = SettingsFile(host, path)
    settings.put(host.handlers(host.handler(for_config(str(line)), line.deadline)))
    return settings


def why_both_judge(host: Host, settings: SettingsFile, start: Path) -> str | None:
    """Say why the hook for all projects would not leave calls to the project's hook in these settings."""
    if layers.has_managed():
        return "the managed policy must hold in every project"
    return project_hooks.why_not_in_charge(host, settings, start)


def gaps(host: Host, line: HookLine, path: Path, project: Path) -> list[str]:
    """List what keeps the installed hook from enforcing all of its policy."""
    try:
        policy = load_policy(line.policy) if line.policy else layers.load_layers(str(project))
        unconfined = [text[0].lower() + text[1:] for _, text in sandbox.examine_host(host, policy, project)]
        return [*host.problems(path, project), *unmeasurable(policy, host), *unconfined]
    except InputError as error:
        return [str(error)]


def reads_layers(host: Host) -> bool:
    """Whether the user's settings have the hook that `setup` installs."""
    with suppress(InputError):
        return installed_line(host, SettingsFile(host, host.user_file())).policy is None
    return False


def uninstall(host: Host, path: Path) -> bool:
    """Remove sayso's hook from the settings at `path`. Return False if it wasn't there."""
    settings = SettingsFile(host, path)
    if not settings.hooks():
        return False
    settings.put({})
    host.set_up_sandbox(settings, False)
    return settings.save()


def files_with_hook(host: Host, project: Path) -> Iterator[Path]:
    """Yield the host's settings files that have the hook, skipping any that can't be read."""
    for path in dict.fromkeys(host.settings_files(project)):
        with suppress(InputError):
            if SettingsFile(host, path).hooks():
                yield path
