"""Setting up: `init`, `import`, `install`, `uninstall` and `doctor`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from sayso._cli.flags import add_hook_flags, add_host
from sayso._cli.main import Commands
from sayso._cli.terminal import chosen_layers, open_store, policy_path, policy_path_if_any, say
from sayso._hosts import HOSTS, claude_code, project_hooks
from sayso._hosts.host import Host
from sayso._hosts.line import HookLine
from sayso._mcp.installed import proxies
from sayso._model.errors import InputError
from sayso._model.text import visible
from sayso._policy import layers
from sayso._policy.claude_code import import_settings
from sayso._setup import http_hook, starter
from sayso._setup import install as installing
from sayso._setup.doctor import examine
from sayso._text.saving import unwritable

#: The hosts whose own permission rules can be turned into a policy.
_IMPORTERS = {claude_code.HOST.name: import_settings}
_HTTP_HOSTS = " or ".join(host.name for host in HOSTS.values() if host.http_path)
_LEVEL_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


def add_commands(commands: Commands) -> None:
    commands.add("init", init, "Write a sayso.toml to start from, here or at --policy.", store=False)

    about = "Print a policy made from a coding agent's own permission rules."
    parser = commands.add("import", import_rules, about, policy=False, store=False)
    parser.add_argument("host", choices=_IMPORTERS, help="the coding agent")
    parser.add_argument("file", help="its settings, such as .claude/settings.json")

    parser = commands.add("install", install, "Put a coding agent under the policy, by adding sayso's hook.")
    _add_target(parser)
    add_hook_flags(parser)
    parser.add_argument(
        "--url", help=f"for {_HTTP_HOSTS}: ask the `sayso serve` at this address, in place of a process"
    )

    about = "Take sayso's hook out of a coding agent's settings."
    _add_target(commands.add("uninstall", uninstall, about, policy=False, store=False))

    commands.add(
        "doctor", doctor, "Check the policy, the store and each installed hook. Exit 1 on a problem."
    )


def _add_target(parser: argparse.ArgumentParser) -> None:
    add_host(parser)
    parser.add_argument("--user", action="store_true", help="for all your projects, not only this one")


def init(args: argparse.Namespace) -> int:
    path = os.path.expanduser(args.policy or "sayso.toml")
    text, about_sandbox = starter.for_this_machine()
    try:
        with open(path, "xb") as file:
            file.write(text.encode())
    except FileExistsError:
        raise InputError(f"{path} exists already, and was left as it is") from None
    except OSError as error:
        raise unwritable(path, error) from error
    if os.path.lexists(layers.user_policy()):
        say(f"Wrote {path}. Read it, and put it in force with `sayso trust`.")
    else:
        say(f"Wrote {path}. For a coding agent, run `sayso setup` and then `sayso trust`.")
        say(f"Or for this project alone, run `sayso install HOST`, where HOST is one of: {', '.join(HOSTS)}.")
    say(visible(about_sandbox))
    return 0


def import_rules(args: argparse.Namespace) -> int:
    imported = _IMPORTERS[args.host](args.file)
    # A policy file is UTF-8, whatever the terminal's encoding is.
    sys.stdout.buffer.write(imported.text.encode())
    for note in imported.left_out:
        print(f"sayso: left out {note}", file=sys.stderr)
    return 0


def _target(args: argparse.Namespace) -> tuple[Host, Path, Path]:
    """Return the host, the project and the settings file that the arguments choose."""
    host, project = HOSTS[args.host], installing.find_project()
    return host, project, host.user_file() if args.user else host.project_file(project)


def install(args: argparse.Namespace) -> int:
    host, project, path = _target(args)
    if not args.user:
        project_hooks.note(host, path)
    if args.url is not None:
        return _install_http_hook(args, host, project, path)
    store = installing.store_for_line(args.store)
    line = HookLine(
        sys.executable, host.name, policy_path(args), store, args.ask, args.wait, args.silent_allow
    )
    had_layers = installing.reads_layers(host)
    if installing.install(host, line, path, project):
        say(f"Added the hook to {path}. New {host.title} sessions follow {line.policy}.")
    else:
        say(f"{path} has the hook already.")
    if had_layers:
        where = "in any project" if args.user else "in this project"
        say(f"It takes the place of the hook from `sayso setup`, so your layers no longer apply {where}.")
    if host.prompt_advice and line.ask in (None, "host"):
        say(host.prompt_advice)
    for gap in installing.gaps(host, line, path, project):
        say(("Not in force yet: ", "yellow"), f"{gap}.")
    return 0


def _install_http_hook(args: argparse.Namespace, host: Host, project: Path, path: Path) -> int:
    if host.http_path is None or args.user:
        raise InputError(f"--url is for {_HTTP_HOSTS}, and for one project at a time")
    if http_hook.install(
        host, args.url, project, open_store(args, creates=True), args.ask, args.wait, args.silent_allow
    ):
        say(f"Added the hook to {path}. It holds a token, so keep that file out of version control.")
    else:
        say(f"{path} has the hook already.")
    say(f"New {host.title} sessions follow the server's policy. While the server is down, calls are blocked.")
    for obstacle in host.problems(path, project):
        say(("Not in force yet: ", "yellow"), f"{obstacle}.")
    return 0


def uninstall(args: argparse.Namespace) -> int:
    host, project, path = _target(args)
    say(
        f"Took the hook out of {path}."
        if installing.uninstall(host, path)
        else f"{path} has no hook of sayso's."
    )
    for other in installing.files_with_hook(host, project):
        hint = " Use --user for that one." if other == host.user_file() else ""
        say(f"It is still in {other}.{hint}")
    return 0


def doctor(args: argparse.Namespace) -> int:
    policy = chosen_layers(args) or policy_path_if_any(args)  # Without one, a hook may still name its own.
    project, sound = installing.find_project(), True
    for level, topic, text in examine(project, policy, args.store, proxies(project)):
        say((f"{level:8}", _LEVEL_STYLES[level]), f"{topic}: {visible(text)}")
        sound = sound and level != "problem"
    return 0 if sound else 1
