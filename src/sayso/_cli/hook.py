"""`hook`, for its help text only. `__main__` runs the hook itself, without importing the other commands."""

from __future__ import annotations

import argparse

from sayso._cli.flags import add_hook_flags, add_host
from sayso._cli.main import Commands


def add_commands(commands: Commands) -> None:
    about = "Answer one event of a coding agent's, from stdin. It needs --policy or --layers."
    parser = commands.add("hook", _unreachable, about)
    add_host(parser)
    parser.add_argument(
        "--layers", action="store_true", help="use the managed, user, project and local policies"
    )
    add_hook_flags(parser)


def _unreachable(args: argparse.Namespace) -> int:
    return 2
