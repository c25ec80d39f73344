"""`setup`: one hook for all of a person's projects, and listing or removing all that sayso installed."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from sayso._cli.flags import add_hook_flags
from sayso._cli.main import Commands
from sayso._cli.terminal import confirm, say
from sayso._hook import running
from sayso._hosts import HOSTS, project_hooks
from sayso._hosts.host import Host
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SettingsFile
from sayso._model.errors import InputError
from sayso._model.folders import daemon_folder, state_folder
from sayso._model.text import counted, visible
from sayso._policy import layers
from sayso._policy.load import load_policy
from sayso._setup import all_projects, starter, takeover, user_policy
from sayso._setup import install as installing
from sayso._setup.saved_rules import saved_rules
from sayso._setup.takeover import OldHook, Plan
from sayso._text.files import from_config


def add_commands(commands: Commands) -> None:
    about = "Put your coding agents under one policy, in all your projects. It is safe to run again."
    parser = commands.add("setup", setup, about, policy=False)
    parser.add_argument(
        "--host",
        action="append",
        choices=HOSTS,
        help="only this coding agent (repeatable; default: all found)",
    )
    parser.add_argument(
        "--yes",
        action="store_true",
        help="accept each offer: to import saved rules, and to have Codex trust the hook",
    )
    parser.add_argument("--no-import", action="store_true", help="import no saved rules")
    add_hook_flags(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="list all that sayso has installed")
    instead.add_argument(
        "--remove", action="store_true", help="remove it, except the record and edited policies"
    )


def setup(args: argparse.Namespace) -> int:
    if args.policy:
        raise InputError(f"setup takes no --policy; add that file to `extends` in {user_policy.path()}")
    named = [HOSTS[name] for name in dict.fromkeys(args.host or ())]
    if args.list or args.remove:
        return (_list if args.list else _remove)(named or list(HOSTS.values()))
    hosts = named or all_projects.hosts_on_this_machine()
    if not hosts:
        raise InputError(f"no coding agent was found; name yours with --host, as one of: {', '.join(HOSTS)}")
    store = installing.store_for_line(args.store)
    given = {
        "store": args.store and store,
        "ask": args.ask,
        "wait": args.wait,
        "silent_allow": args.silent_allow or None,
    }
    given = {name: value for name, value in given.items() if value is not None}

    _write_policy(hosts)
    found = layers.find(os.getcwd())
    plans, failed = [], False
    # Hosts that have a hook come first, so that the others can share its store.
    for host in sorted(hosts, key=lambda it: not any(installing.files_with_hook(it, Path(found.root)))):
        say()
        say((host.title, "bold"))
        try:
            plans.append(plan := takeover.plan(host, found, given, store))
            store = store or plan.line.store
            _offer_import(args, host)
            _install(args, plan)
        except InputError as error:
            _item(f"Not set up: {error}", "red")
            failed = True
    say()
    _finish(plans)
    return 1 if failed else 0


def _item(text: str, style: str = "") -> None:
    say("  ", (visible(text), style))


def _agrees(args: argparse.Namespace, question: str) -> bool:
    return args.yes or confirm(f"  {question}")


def _write_policy(hosts: list[Host]) -> None:
    path = user_policy.path()
    if os.path.lexists(path):
        has_undo = load_policy(str(path)).undo.enabled
        say(f"Your policy for all projects is {path}.")
        if not has_undo:
            say("It takes no snapshots for `sayso undo`. To take them, add [undo] with `enabled = true`.")
    elif old := takeover.policy_for_all_projects(hosts):
        user_policy.create(user_policy.standing_in_for(old))
        say(f"Wrote {path}, your policy for all projects. It extends {old.path}, and keeps its default.")
        say('To leave what no rule matches to the coding agent, set `default = "host"` there.')
    else:
        text, about_sandbox = starter.for_this_machine()
        user_policy.create(text)
        say(f"Wrote {path}, your policy for all projects.")
        say(visible(about_sandbox))


def _offer_import(args: argparse.Namespace, host: Host) -> None:
    file = user_policy.imported_file(host)
    if args.no_import or os.path.lexists(file):
        return
    try:
        rules = saved_rules(host)
        saved = counted(len(rules), "saved rule")
        if rules and _agrees(args, f"Import its {saved}, for every agent?"):
            user_policy.add_imported(host, rules)
            _item(f"Imported {saved} into {file}.")
        elif rules:
            _item(f"Its {saved} {'was' if len(rules) == 1 else 'were'} not imported; --yes does that.")
            return
    except InputError as error:
        _item(f"Its saved rules were not imported: {error}", "yellow")
        return
    for note in rules.left_out:
        _item(f"Left out {note}", "yellow")


def _install(args: argparse.Namespace, plan: Plan) -> None:
    host, path, found = plan.host, plan.host.user_file(), layers.find(os.getcwd())
    replaceable = not (plan.users and plan.users.why_kept)
    question = f"{host.title} skips a hook until you trust it. Trust sayso's?"
    trust = replaceable and all_projects.needs_trust(plan) and _agrees(args, question)
    changed = all_projects.carry_out(plan, found, trust)
    if plan.users and plan.users.why_kept:
        _item(f"The hook in {path} stays in charge, since {plan.users.why_kept}.", "yellow")
        return
    options = f", with {' '.join(plan.line.options)}" if plan.line.options else ""
    if plan.users and plan.users.policy:
        _item(f"Took over the hook in {path}{options}.")
    else:
        _item(f"Added the hook to {path}{options}." if changed else f"{path} has the hook already{options}.")
    if trust:
        _item(f"Marked it as trusted in {host.title}'s settings.")
    for old in plan.projects:
        _report(host, old, Path(found.start))
    leaves_to_host = load_policy(str(user_policy.path())).default == "host"
    if leaves_to_host and host.bypass_switch and not host.forbids_bypass(Path(found.start)):
        _item(f"What no rule matches asks. To leave it to {host.title}, set {host.bypass_switch}.")
    for gap in installing.gaps(host, plan.line, path, Path(found.start)):
        _item(f"Not in force yet: {gap}.", "yellow")


def _report(host: Host, old: OldHook, start: Path) -> None:
    path = old.settings.path
    if not old.why_kept:
        _item(f"Took over the hook in {path}" + (f", and accepted {old.policy.path}." if old.policy else "."))
    elif why := installing.why_both_judge(host, old.settings, start):
        _item(f"The hook in {path} may judge calls a second time, since {why}; take it out.", "yellow")
    else:
        _item(f"The hook in {path} stays in charge of this project, since {old.why_kept}.", "yellow")
        _item(f"To use the layers here instead, run `sayso uninstall {host.name}` and `sayso trust`.")


def _finish(plans: list[Plan]) -> None:
    here = {old.settings.path for plan in plans for old in plan.projects}
    for host, settings in _hooks([plan.host for plan in plans]):
        if settings.path not in (host.user_file(), *here):
            say(f"{settings.path} has its own hook. To take that over, run `sayso setup` in its project.")
    for store in dict.fromkeys(plan.line.store for plan in plans):
        if store and store != os.environ.get("SAYSO_STORE"):
            say(f"For `log`, `pending` and `halt` to use the hook's store, set SAYSO_STORE={store}.")
    policy = layers.load_layers(os.getcwd())
    if policy.layers and policy.layers.waiting:
        say("This project's policy can only tighten yours until you run `sayso trust`.")
    if plans:
        say("Start your agent anew. `sayso log` shows what it did, and `sayso doctor` checks all this.")


def _hooks(hosts: list[Host], errors: list[InputError] | None = None) -> Iterator[tuple[Host, SettingsFile]]:
    for host in hosts:
        for found in all_projects.every_hook(host, Path.cwd()):
            if isinstance(found, SettingsFile):
                yield host, found
            elif errors is not None:
                errors.append(found)


def _list(hosts: list[Host]) -> int:
    errors: list[InputError] = []
    rows = [
        (host.name, f"{settings.path}: {_describe(host, settings)}")
        for host, settings in _hooks(hosts, errors)
    ]
    rows += [("policy", str(file)) for file in user_policy.files()]
    if os.path.isdir(state_folder()):
        rows.append(("state", f"{state_folder()}: the default store, and the policies that you accepted"))
    for name, text in rows:
        say((f"{name:12}", "bold"), visible(text))
    if not rows:
        say("sayso has installed nothing.")
    return _status(errors)


def _describe(host: Host, settings: SettingsFile) -> str:
    hook = settings.hooks()[0]
    if hook.over_http:
        return "a hook that asks a server"
    try:
        line = HookLine.parse(from_config(hook.handler[host.command_key]))
    except InputError as error:
        return f"a hook that {error}"
    options = f", with {' '.join(line.options)}" if line.options else ""
    return f"a hook that reads {line.policy or 'the layers'}{options}"


def _remove(hosts: list[Host]) -> int:
    errors: list[InputError] = []
    removed = 0
    for host, settings in list(_hooks(hosts, errors)):
        try:
            all_projects.remove(host, settings.path)
        except InputError as error:
            errors.append(error)
        else:
            removed += 1
            say(f"Took the hook out of {settings.path}.")
    if not removed and not errors:
        say("No hook of sayso's is installed.")
    if not errors and not any(_hooks(list(HOSTS.values()))):
        running.stop(daemon_folder())
        project_hooks.forget_all()
        if user_policy.remove_if_unedited():
            say(f"Removed {user_policy.path()}, which you had not edited.")
        for file in user_policy.files():
            say(f"Kept {file}, which has your own rules.")
        if os.path.isdir(state_folder()):
            say(f"Kept {state_folder()}, which has the record and the policies that you accepted.")
    return _status(errors)


def _status(errors: list[InputError]) -> int:
    for error in errors:
        print(f"sayso: {visible(str(error))}", file=sys.stderr)
    return 1 if errors else 0
