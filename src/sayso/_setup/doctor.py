"""The checks behind `sayso doctor`: of the policy, the store and each installed hook."""

from __future__ import annotations

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from sayso._api.store import Store
from sayso._controls.limits.observed import unmeasurable
from sayso._hook import client
from sayso._hosts import HOSTS, project_hooks
from sayso._hosts.host import Host
from sayso._hosts.installed_line import installed_line
from sayso._hosts.settings_file import SettingsFile
from sayso._model.errors import InputError, SaysoError
from sayso._model.folders import daemon_folder
from sayso._policy import lint
from sayso._policy.layers import Found, compile_layers, find
from sayso._policy.load import load_policy
from sayso._policy.policy import Policy
from sayso._setup import http_hook, model_prices, sandbox, spanning_rules
from sayso._setup.install import reads_layers, why_both_judge
from sayso._setup.trial import try_hook
from sayso._snapshots import archive
from sayso._store.connect import connect
from sayso._store.probe import try_write

#: About what a new store and its log take.
_NEW_STORE_BYTES = 256 * 1024


class Finding(NamedTuple):
    """One line of the report."""

    level: Literal["ok", "warning", "problem"]
    #: "policy", "store", "sandbox", "hooks" or a host's name.
    topic: str
    text: str


def examine(
    project: Path, policy: str | Found | None, store: str | None, proxies: spanning_rules.Proxies
) -> Iterator[Finding]:
    """Check the given policy and store, each installed hook, and the policies and stores that hooks name."""
    doctor = _Doctor(project)
    if policy:
        yield from doctor.check_policy(policy)
    yield from doctor.check_store(store)
    for host in HOSTS.values():
        yield from doctor.check_host(host, connect(store).location)
    for each in filter(None, doctor.policies.values()):
        for warning in dict.fromkeys(spanning_rules.warnings(each, proxies, has_hooks=doctor.hook_count > 0)):
            yield Finding("warning", "policy", warning)
    yield from _check_daemon_folder()
    if not doctor.hook_count:
        yield Finding("warning", "hooks", "None is installed; run `sayso setup`, or `sayso install HOST`")
    if not doctor.policies:
        yield Finding("problem", "policy", "There is no sayso.toml here or above; run `sayso init`")


class _Doctor:
    """Runs the checks, and remembers what it has seen so that each policy and store is reported once."""

    def __init__(self, project: Path) -> None:
        self.project = project
        #: The policies seen so far. The value is None if the policy doesn't load.
        self.policies: dict[str | Found, Policy | None] = {}
        self.stores: set[str] = set()
        self.hook_count = 0

    def check_policy(self, source: str | Found) -> Iterator[Finding]:
        """Check a policy's file, or the layers of a folder."""
        if source in self.policies:
            return
        self.policies[source] = None
        try:
            policy = load_policy(source) if isinstance(source, str) else Policy(compile_layers(source))
        except InputError as error:
            yield Finding("problem", "policy", str(error))
            return
        self.policies[source] = policy
        path = source if isinstance(source, str) else f"The policy of {source.root}"
        for place in () if isinstance(source, str) else source.places:
            if place.in_force:
                copy = ", as accepted" if place.copy else ""
                yield Finding("ok", "policy", f"The {place.layer} layer is {place.path}{copy}")
        if policy.layers and policy.layers.errors:
            for fault in policy.layers.errors:
                yield Finding("problem", "policy", f"{fault}; until it is mended, calls here are blocked")
            return
        results = lint.run_tests(policy)
        failed = [result for result in results if not result.passed]
        for result in failed:
            wrong = f"the test expects {result.expected}, but gets {result.decision.effect}"
            wrong += f" from the {layer} layer" if (layer := policy.layer_of(result.decision)) else ""
            yield Finding("problem", "policy", f"{result.origin}: {wrong}: {result.decision.reason}")
        if not failed:
            yield Finding("ok", "policy", f"{path} loads; tests passed: {len(results)}")
        for warning in lint.warnings(policy):
            yield Finding("warning", "policy", warning)
        if policy.observe:
            yield Finding("warning", "policy", f'{path} has mode = "observe", so its rules stop nothing')
        for level, text in sandbox.examine(policy, self.project):
            yield Finding(level, "sandbox", text)

    def check_store(self, location: str | None) -> Iterator[Finding]:
        database = connect(location)
        if database.location in self.stores:
            return
        self.stores.add(database.location)
        faults = list(_file_faults(database.files))
        entries = 0
        if database.exists():
            try:
                with Store(location) as store:
                    verification = store.verify()
                entries = verification.entries
                if not verification.ok:
                    faults.append(f"The record in {database.location} is damaged: {verification.problem}")
                with closing(database):
                    try_write(database)
            except SaysoError as error:
                faults.append(str(error))
        for fault in faults:
            yield Finding("problem", "store", fault)
        for trouble in archive.troubles(database):
            yield Finding("warning", "store", trouble)
        if not faults:
            state = (
                f"is sound; entries verified: {entries:,}" if database.exists() else "is made on first use"
            )
            yield Finding("ok", "store", f"{database.location} {state}")

    def check_host(self, host: Host, own_store: str) -> Iterator[Finding]:
        installed = []
        for path in dict.fromkeys(host.settings_files(self.project)):
            try:
                settings = SettingsFile(host, path)
                if not (hooks := settings.hooks()):
                    continue
                self.hook_count += 1
                installed.append(str(path))
                if any(hook.over_http for hook in hooks):
                    yield from self._check_http_hook(host, settings)
                else:
                    yield from self._check_command_hook(host, settings, own_store)
                needs_words = any(
                    it.from_user for each in self.policies.values() if each for it in each.origins
                )
                if needs_words and all(hook.event != host.prompt_event for hook in hooks):
                    unheard = f"{path}: the hook doesn't hear your prompts, so values that you type will ask"
                    yield Finding("warning", host.name, f"{unheard}; {_reinstall(host, settings)}")
            except InputError as error:
                yield Finding("problem", host.name, str(error))
        if reads_layers(host):
            yield from self._check_project_hooks(host)
        elif len(installed) > 1:
            twice = f"The hook is in {' and '.join(installed)}, so a call may be judged and counted twice"
            yield Finding("warning", host.name, f"{twice}; uninstall one")

    def _check_project_hooks(self, host: Host) -> Iterator[Finding]:
        """Say what becomes of a project's own hook beside the one for all projects."""
        for settings in project_hooks.with_hook(host, Path.cwd()):
            if why := why_both_judge(host, settings, Path.cwd()):
                text = f"a call may be judged and counted twice, since {why}; take this hook out"
            else:
                text = "this hook is in charge here, so the layers don't apply; `sayso setup` can change that"
            yield Finding("warning", host.name, f"{settings.path}: {text}")

    def _check_http_hook(self, host: Host, settings: SettingsFile) -> Iterator[Finding]:
        faults = list(host.problems(settings.path, self.project))
        try:
            http_hook.check(host, settings, self.project)
        except InputError as error:
            faults.append(
                f"{settings.path}: {error}. To mend the hook, {_reinstall(host, settings)}, with --url"
            )
        for fault in faults:
            yield Finding("problem", host.name, fault)
        if not faults:
            yield Finding("ok", host.name, f"{settings.path}: the server answers, and denied a trial call")

    def _check_command_hook(self, host: Host, settings: SettingsFile, own_store: str) -> Iterator[Finding]:
        try:
            line = installed_line(host, settings)
        except InputError as error:
            yield Finding("problem", host.name, f"{settings.path}: {error}; {_reinstall(host, settings)}")
            return
        source = line.policy or find(os.getcwd())
        yield from self.check_policy(source)
        yield from self.check_store(line.store)
        if (store := connect(line.store).location) != own_store:
            apart = f"The hook has its own store; give `--store {store}` to `log`, `approve` and `halt`"
            yield Finding("warning", host.name, apart)
        policy = self.policies[source]
        if policy is None:
            yield Finding(
                "problem", host.name, f"{settings.path}: the hook blocks every call until its policy loads"
            )
            return
        for level, text in sandbox.examine_host(host, policy, self.project):
            yield Finding(level, host.name, text)
        unpriced, unchecked = model_prices.examine(host, policy, line.store, self.project)
        for warning in unchecked:
            yield Finding("warning", host.name, warning)
        faults = [*host.problems(settings.path, self.project), *unmeasurable(policy, host), *unpriced]
        for fault in faults:
            yield Finding("problem", host.name, fault)
        if line.python != sys.executable and _is_inside(line.python, self.project):
            # The settings may have come with a cloned repository, whose programs `doctor` must not run.
            untried = f"the hook was not tried, since it runs a program in the project: {line.python}"
            yield Finding("warning", host.name, f"{settings.path}: {untried}; run its own `sayso doctor`")
            return
        try:
            try_hook(host, line, self.project)
        except InputError as error:
            yield Finding("problem", host.name, f"{settings.path}: {error}; {_reinstall(host, settings)}")
        else:
            if not faults:
                yield Finding("ok", host.name, f"{settings.path}: the hook runs, and denied a trial call")


def _check_daemon_folder() -> Iterator[Finding]:
    """Hooks silently do without a daemon if its folder can't be trusted."""
    folder = daemon_folder()
    if not (client.daemon_wanted() and os.path.lexists(folder)):
        return
    try:
        os.close(client.open_folder(folder))
    except OSError:
        status = os.lstat(folder)
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
            fault = f"must have mode 700, and has {stat.S_IMODE(status.st_mode):o}; run `chmod 700 {folder}`"
        else:
            fault = "is not a folder of your own; remove it"
        yield Finding(
            "warning", "hooks", f"No daemon can run, which slows every call, since {folder} {fault}"
        )


def _reinstall(host: Host, settings: SettingsFile) -> str:
    """The advice for a hook that is broken."""
    if settings.path == host.user_file() and "--layers" in settings.text:
        return "run `sayso setup` again"
    flag = " --user" if settings.path == host.user_file() else ""
    return f"run `sayso install {host.name}{flag}` again"


def _is_inside(program: str, project: Path) -> bool:
    """Whether the program is in the project, or is a link that is, as in a virtual environment."""
    return any(Path(os.path.realpath(p)).is_relative_to(project) for p in (program, os.path.dirname(program)))


def _file_faults(files: tuple[str, ...]) -> Iterator[str]:
    """Check that a store's files are private and writable, or that the first one can be created."""
    for path in dict.fromkeys(map(os.path.realpath, files)):
        if not os.path.exists(path):
            continue
        if (mode := stat.S_IMODE(os.stat(path).st_mode)) & 0o077:
            yield f"{path} is open to other accounts (mode {mode:o}); run `chmod go= {path}`"
        if not os.access(path, os.R_OK | os.W_OK):
            yield f"{path} can't be written, so every call is blocked; check its owner and mode"
    if files and not os.path.exists(files[0]):
        folder = next(folder for folder in Path(files[0]).parents if os.path.exists(folder))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            yield f"{files[0]} can't be made, since {folder} is not a folder that this account can write"
        elif shutil.disk_usage(folder).free < _NEW_STORE_BYTES:
            yield f"{files[0]} can't be made, since the disk is full; free some space"
