"""`exec`: deciding, confining, running and recording one command."""

from __future__ import annotations

import argparse
import sys

from sayso._api.fixed_guard import FixedGuard
from sayso._cli.check import workspace_here
from sayso._cli.main import Commands
from sayso._cli.terminal import chosen_policy
from sayso._model.errors import Refused
from sayso._model.text import visible

#: As in a shell, the status of a command that was found and not run.
REFUSED = 126


def add_commands(commands: Commands) -> None:
    about = "Decide, confine, run and record one command, and exit as it does. Exit 126 if it is refused."
    parser = commands.add("exec", execute, about)
    parser.add_argument("--shell", metavar="COMMAND", required=True, help="the command, as bash reads it")
    parser.add_argument(
        "--session", metavar="NAME", help="the session that it belongs to, whose commands share a network"
    )


def execute(args: argparse.Namespace) -> int:
    policy = chosen_policy(args)
    try:
        with FixedGuard(policy, args.store) as guard:
            done = guard.execute(args.shell, workspace_here(policy), args.session)
    except Refused as refusal:
        print(f"sayso: {visible(str(refusal), lines=True)}", file=sys.stderr)
        return REFUSED
    for stream, text in ((sys.stdout, done.stdout), (sys.stderr, done.stderr)):
        stream.buffer.write(text.encode("utf-8", "surrogateescape"))
    return done.returncode if done.returncode >= 0 else 128 - done.returncode
