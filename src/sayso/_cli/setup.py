"""Setting up: `init`, `import`, `install`, `uninstall` and `doctor`."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from sayso._cli.flags import add_hook_flags, add_host
from sayso._cli.main import Commands
from sayso._cli.terminal import open_store, policy_path, policy_path_if_any, say
from sayso._hosts import HOSTS
from sayso._model.errors import InputError
from sayso._model.text import visible
from sayso._text.saving import unwritable

if TYPE_CHECKING:
    from sayso._hosts.host import Host

_LEVEL_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


def add_commands(commands: Commands) -> None:
    commands.add("init", init, "Write a sayso.toml to start from, here or at --policy.", store=False)

    about = "Print a policy made from a coding agent's own permission rules."
    parser = commands.add("import", import_rules, about, policy=False, store=False)
    parser.add_argument("host", choices=["claude-code"], help="the coding agent")
    parser.add_argument("file", help="its settings, such as .claude/settings.json")

    parser = commands.add("install", install, "Put a coding agent under the policy, by adding sayso's hook.")
    _add_place(parser)
    add_hook_flags(parser)
    parser.add_argument(
        "--url", help="for claude-code: ask the `sayso serve` at this address, in place of a process"
    )

    about = "Take sayso's hook out of a coding agent's settings."
    _add_place(commands.add("uninstall", uninstall, about, policy=False, store=False))

    commands.add(
        "doctor", doctor, "Check the policy, the store and each installed hook. Exit 1 on a problem."
    )


def _add_place(parser: argparse.ArgumentParser) -> None:
    add_host(parser)
    parser.add_argument("--user", action="store_true", help="for all your projects, not only this one")


def init(args: argparse.Namespace) -> int:
    path = os.path.expanduser(args.policy or "sayso.toml")
    text = resources.files("sayso._setup").joinpath("starter.toml").read_bytes()
    try:
        with open(path, "xb") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists already, and was left as it is") from None
    except OSError as error:
        raise unwritable(path, error) from error
    say(f"Wrote {path}. Next, run `sayso install HOST`, where HOST is one of: {', '.join(HOSTS)}.")
    return 0


def import_rules(args: argparse.Namespace) -> int:
    from sayso._policy.claude_code import import_settings

    imported = import_settings(args.file)
    # A policy is UTF-8, whatever the terminal is.
    sys.stdout.buffer.write(imported.text.encode())
    for note in imported.left_out:
        print(f"sayso: left out {note}", file=sys.stderr)
    return 0


def _place(args: argparse.Namespace) -> tuple[Host, Path, Path]:
    """The host, the project, and the settings file that is meant."""
    from sayso._setup.install import find_project

    host, project = HOSTS[args.host], find_project()
    return host, project, host.user_file() if args.user else host.project_file(project)


def install(args: argparse.Namespace) -> int:
    from sayso._hosts.line import HookLine
    from sayso._setup import install as installing

    host, project, path = _place(args)
    if args.url is not None:
        return _install_served(args, host, project, path)
    store = installing.pinned_store(args.store)
    line = HookLine(
        sys.executable, host.name, policy_path(args), store, args.ask, args.wait, args.silent_allow
    )
    if installing.install(host, line, path, project):
        say(f"Added the hook to {path}. New {host.title} sessions follow {line.policy}.")
    else:
        say(f"{path} has the hook already.")
    if host.prompt_advice and line.ask in (None, "host"):
        say(host.prompt_advice)
    for gap in installing.gaps(host, line, path, project):
        say(("Not in force yet: ", "yellow"), f"{gap}.")
    return 0


def _install_served(args: argparse.Namespace, host: Host, project: Path, path: Path) -> int:
    from sayso._setup import served

    if host.name != "claude-code" or args.user:
        raise InputError("--url is for claude-code, and for one project at a time")
    if served.install(
        host, args.url, project, open_store(args, creates=True), args.ask, args.wait, args.silent_allow
    ):
        say(f"Added the hook to {path}. It holds a token, so keep that file out of version control.")
    else:
        say(f"{path} has the hook already.")
    say(f"New {host.title} sessions follow the server's policy. While the server is down, calls are blocked.")
    for obstacle in host.obstacles(path, project):
        say(("Not in force yet: ", "yellow"), f"{obstacle}.")
    return 0


def uninstall(args: argparse.Namespace) -> int:
    from sayso._setup import install as installing

    host, project, path = _place(args)
    say(
        f"Took the hook out of {path}."
        if installing.uninstall(host, path)
        else f"{path} has no hook of sayso's."
    )
    for other in installing.installed(host, project):
        say(f"It is still in {other}." + " Use --user for that one." * (other == host.user_file()))
    return 0


def doctor(args: argparse.Namespace) -> int:
    from sayso._setup.doctor import examine
    from sayso._setup.install import find_project

    policy = policy_path_if_any(args)  # Without one, a hook may still name its own.
    sound = True
    for level, subject, text in examine(find_project(), policy, args.store):
        say((f"{level:8}", _LEVEL_STYLES[level]), f"{subject}: {visible(text)}")
        sound = sound and level != "problem"
    return 0 if sound else 1
