"""Installing the hook for all projects, and finding all the hooks that sayso has installed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso._hosts import HOSTS, project_hooks
from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.settings_file import SIZE_LIMIT, SettingsFile, read_settings
from sayso._model.errors import InputError
from sayso._policy import accepting, layers
from sayso._setup import install
from sayso._setup.takeover import OldHook, Plan
from sayso._text.files import read_text


def hosts_on_this_machine() -> list[Host]:
    return [it for it in HOSTS.values() if shutil.which(it.program) or os.path.isdir(it.user_folder())]


def needs_trust(plan: Plan) -> bool:
    """Whether the host would skip the planned hook until the person trusts it."""
    settings = install.with_line(plan.host, plan.line, plan.host.user_file())
    return not plan.host.trusts(settings)


def carry_out(plan: Plan, found: layers.Found, trust: bool) -> bool:
    """Install the hook unless an old one is kept in its place. Return False if nothing had to change.

    With `trust`, the host is told that the person trusts the hook. No old hook goes before the new one works.
    """
    host, path, start = plan.host, plan.host.user_file(), Path(found.start)
    if not trust and needs_trust(plan):
        for old in filter(None, (plan.users, *plan.projects)):
            if not old.why_kept and host.trusts(old.settings):
                old.why_kept = f"{host.title} would skip the new hook until you trust it; add --yes"
    if plan.users and plan.users.why_kept:
        return False
    changed = install.install(host, plan.line, path, start)
    if trust:
        host.set_trust(SettingsFile(host, path), True)
    for old in plan.projects:
        if not old.why_kept:
            _accept_policy_of(old, found)
            remove(host, old.settings.path)
    return changed


def _accept_policy_of(old: OldHook, found: layers.Found) -> None:
    """Accept the old hook's policy. That loosens nothing, since the hook obeyed the file as it is now."""
    for place in found.places:
        if (
            old.policy
            and place.layer == "project"
            and place.exists
            and os.path.samefile(place.path, old.policy.path)
        ):
            accepting.change_of(place, found).accept()


def every_hook(host: Host, start: Path) -> Iterator[SettingsFile | InputError]:
    """Yield each of the host's settings files that has a hook of sayso's, or the error of one that may have.

    Projects are known from sayso's own notes, from the host's list of them, and from `start`.
    """
    paths = [
        host.user_file(),
        *(it.path for it in project_hooks.with_hook(host, start)),
        *project_hooks.noted(host),
    ]
    paths += [path for project in _known_projects(host) for path in host.settings_files(project)]
    for path in {os.path.realpath(path): path for path in paths if os.path.isfile(path)}.values():
        try:
            if (settings := SettingsFile(host, path)).hooks():
                yield settings
        except InputError as error:
            with suppress(InputError):
                if "sayso" in read_text(str(path), SIZE_LIMIT):
                    yield error


def _known_projects(host: Host) -> list[Path]:
    file, keys = host.project_list()
    with suppress(InputError):
        if isinstance(names := nested_value(read_settings(host, file), *keys), list | dict):
            return [
                Path(name)
                for name in names
                if isinstance(name, str) and os.path.isabs(name) and "\0" not in name
            ]
    return []


def remove(host: Host, path: Path) -> None:
    """Take the hook out with the host's trust in it, and remove the file if it held nothing else."""
    with suppress(InputError):  # Trust in a hook that is gone has no effect.
        host.set_trust(SettingsFile(host, path), False)
    install.uninstall(host, path)
    if (
        "".join(SettingsFile(host, path).text.split()) == "".join(host.new_settings.split())
        and not path.is_symlink()
    ):
        with suppress(OSError):
            path.unlink()
