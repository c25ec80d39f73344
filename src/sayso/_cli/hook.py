"""`hook`, for its help text. `__main__` runs it without this frame, which would triple its time."""

from __future__ import annotations

import argparse

from sayso._cli.frame import Commands
from sayso.integrations._hooks import HOSTS


def add_commands(commands: Commands) -> None:
    about = "Answer one event of a coding agent's, from stdin. `install` sets this up; --policy is required."
    parser = commands.add("hook", _unreachable, about)
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument(
        "--ask",
        choices=("host", "queue", "deny"),
        help="where `ask` goes: the host's own prompt (default), the queue, or nowhere, for unattended runs",
    )
    parser.add_argument("--wait", metavar="SECONDS", help="how long a queued call waits (default: 300)")
    parser.add_argument(
        "--silent-allow", action="store_true", help="leave allowed calls to the host's own rules"
    )


def _unreachable(args: argparse.Namespace) -> int:
    return 2
