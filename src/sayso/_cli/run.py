"""`run`: starting a coding agent."""

from __future__ import annotations

import argparse
import os
import signal
from pathlib import Path

from sayso._cli.main import Commands
from sayso._hosts import HOSTS
from sayso._model.errors import InputError
from sayso._model.text import warn
from sayso._model.unattended import VARIABLES
from sayso._setup import install as installing


def add_commands(commands: Commands) -> None:
    about = "Start a coding agent, and exit as it does."
    parser = commands.add("run", run, about, policy=False, store=False)
    parser.add_argument(
        "--unattended",
        action="store_true",
        help="for this run, refuse what would ask, and keep it for `pending` and `suggest`",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD", help="the agent's command")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command or not command[0]:
        raise InputError(
            "give the agent's command, as in: sayso run --unattended -- claude -p 'Fix the tests'"
        )
    _warn_if_ungoverned(os.path.basename(command[0]), installing.find_project())
    environment = {**os.environ, **(dict.fromkeys(VARIABLES, "1") if args.unattended else {})}
    # Python ignores this signal, and the agent's commands would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise InputError(f"{command[0]} can't be started: {error.strerror}") from None


def _warn_if_ungoverned(program: str, project: Path) -> None:
    for host in HOSTS.values():
        if host.program == program and not any(installing.files_with_hook(host, project)):
            warn(f"{host.title} has no hook of sayso's here, so nothing judges its calls; run `sayso setup`")
