"""`exec`: deciding, confining, running and recording one command."""

from __future__ import annotations

import argparse
import sys

from sayso._api.fixed_guard import FixedGuard
from sayso._cli.check import workspace_here
from sayso._cli.main import Commands
from sayso._cli.terminal import chosen_policy, open_store, say
from sayso._gateway.hosted_sandbox import HostedSandbox
from sayso._model.call import Scope
from sayso._model.errors import InputError, Refused
from sayso._model.system import user_name
from sayso._model.text import visible

#: As in a shell, the status of a command that was found and not run.
REFUSED = 126


def add_commands(commands: Commands) -> None:
    about = "Decide, confine, run and record one command, and exit as it does. Exit 126 if it is refused."
    parser = commands.add("exec", execute, about)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--shell", metavar="COMMAND", help="the command, as bash reads it")
    what.add_argument("--end", action="store_true", help="end the session, and all that runs in its sandbox")
    parser.add_argument(
        "--session", metavar="NAME", help="the session that it belongs to, whose commands share a network"
    )


def execute(args: argparse.Namespace) -> int:
    if args.end:
        return _end_session(args)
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


def _end_session(args: argparse.Namespace) -> int:
    if not args.session:
        raise InputError("--end needs --session NAME; without one, each command ends by itself")
    with open_store(args) as store:
        session = store.session(args.session)
    # This comes first, so that a broken policy can't keep anything running.
    HostedSandbox(session.id).end()
    policy = chosen_policy(args)
    with FixedGuard(policy, args.store) as guard:
        guard._gateway.end_session(Scope(session=session.id, user=user_name()), None)
        guard._gateway.take_last_snapshot(session.id, session.project or workspace_here(policy))
    say(f"Ended the session {session.id}.")
    return 0
