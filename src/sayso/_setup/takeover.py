"""What `setup` does about the hooks that a host has already.

The hook for all projects takes one over only if nothing that it did is lost: its store, its options, its
policy and that policy's default. Otherwise it stays in charge, and the person is told why.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sayso._hosts import project_hooks
from sayso._hosts.host import Host
from sayso._hosts.installed_line import installed_line
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SettingsFile
from sayso._model.errors import InputError
from sayso._policy import layers
from sayso._policy.load import load_policy
from sayso._policy.policy import Policy
from sayso._setup import user_policy
from sayso._text.files import from_config


@dataclass
class OldHook:
    """A hook that is installed. `why_kept` says why it can't be taken over, and what the person can do."""

    settings: SettingsFile
    line: HookLine | None = None
    policy: Policy | None = None
    why_kept: str | None = None


@dataclass
class Plan:
    """What to do for one host: the line to install, and the hooks that are there."""

    host: Host
    line: HookLine
    users: OldHook | None = None
    projects: list[OldHook] = field(default_factory=list)


def users_hook(host: Host) -> OldHook | None:
    settings = SettingsFile(host, host.user_file())
    return _read(host, settings) if settings.hooks() else None


def policy_for_all_projects(hosts: list[Host]) -> Policy | None:
    """Return the policy of the first hook that `install --user` has put into one of these hosts."""
    for host in hosts:
        with suppress(InputError):  # Planning for that host reports it.
            if (old := users_hook(host)) and old.policy and not _why_tied_to_folder(old.policy):
                return old.policy
    return None


def plan(host: Host, found: layers.Found, given: dict[str, Any], store: str | None) -> Plan:
    """Plan for a host, once the user's policy exists.

    `given` has the options on the command line. `store` is for a host that has no hook to take one from.
    """
    users = users_hook(host)
    if users and users.policy:
        users.why_kept = _why_users_is_kept(users.policy)
    projects = [_read(host, settings) for settings in project_hooks.with_hook(host, Path(found.start))]
    for old in projects:
        if project_hooks.is_committed(old.settings.path):
            old.why_kept = "it came with the repository"
        old.why_kept = old.why_kept or _why_projects_is_kept(old, found)
    # A project's hook may have come with a clone. Take its options only if it names a policy on this machine.
    donors = (users, *(old for old in projects if old.policy))
    lines = [old.line for old in donors if old and old.line and not old.why_kept]
    first = lines[0] if lines else HookLine("", host.name, None, store)
    line = replace(first, python=sys.executable, policy=None, **given)
    for old in projects:
        if old.line and not old.why_kept and replace(old.line, python=line.python, policy=None) != line:
            old.why_kept = "its store or options are not those of the hook for all projects"
    return Plan(host, line, users, projects)


def _read(host: Host, settings: SettingsFile) -> OldHook:
    old = OldHook(settings)
    if any(hook.over_http for hook in settings.hooks()):
        old.why_kept = "it asks a server, which has its own policy"
        return old
    try:
        old.line = _line(host, settings)
        old.policy = load_policy(old.line.policy) if old.line.policy else None
    except InputError as error:
        old.why_kept = f"what it does can't be carried over: {error}"
    return old


def _line(host: Host, settings: SettingsFile) -> HookLine:
    """Read the line even if its Python is gone or an entry is faulty, since `setup` mends those."""
    hooks = settings.hooks_for_calls()
    lines = {HookLine.parse(from_config(hook.handler[host.command_key])) for hook in hooks}
    return lines.pop() if len(lines) == 1 else installed_line(host, settings)


def _why_tied_to_folder(old: Policy) -> str | None:
    """Say why the user's policy can't extend `old`: its relative paths would start at another folder."""
    tied = [it.origin for it in old.secrets if it.source == "file" and not it.where.startswith(("/", "~"))]
    for target in old.notice_targets:
        relative = [word for word in target.table.command or () if not os.path.isabs(word)]
        if any(os.path.isfile(os.path.join(old.root, word)) for word in relative):
            tied.append(target.origin)
    if tied and old.root != str(user_policy.path().parent):
        return f"{tied[0]} has a relative path; make that absolute, and run this again"
    return None


def _why_users_is_kept(old: Policy) -> str | None:
    if why := _why_tied_to_folder(old):
        return why
    new = load_policy(str(user_policy.path()))
    if os.path.realpath(old.path) not in map(os.path.realpath, new.sources):
        return f"{new.path} doesn't extend its policy, {old.path}; add that to `extends`, and run this again"
    if (old.default or "deny") != (new.default or "deny"):
        return (
            f'its policy\'s default is "{old.default or "deny"}"; set that in {new.path}, and run this again'
        )
    if old.observe != new.observe:
        return f"its policy's mode is not that of {new.path}"
    return None


def _why_projects_is_kept(old: OldHook, found: layers.Found) -> str | None:
    if old.policy is None:
        return None  # It reads the layers already.
    own = [place.path for place in found.places if place.layer == "project"]
    folder, name = os.path.split(old.policy.path)
    if os.path.join(os.path.realpath(folder), name) not in own:
        return f"its policy, {old.policy.path}, is not this project's sayso.toml"
    if old.policy.default in (None, "deny"):
        return "its policy denies what no rule matches, and your own policy's allows would be added to it"
    if old.policy.default != "allow" and "coding" not in old.policy.texts:
        return "its policy is stricter than `coding`, and your own policy's allows would be added to it"
    return None
