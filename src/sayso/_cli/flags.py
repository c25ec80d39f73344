"""Arguments that several commands take, so that each is spelt and explained once."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable

from sayso._hosts import HOSTS
from sayso._hosts.line import DEFAULT_WAIT, LONGEST_WAIT
from sayso._model.text import visible
from sayso._setup.install import find_project


def add_scope_flags(parser: argparse.ArgumentParser, names: Iterable[str], help: str) -> None:
    """Add a flag for each name. `{}` in `help` is replaced by the name."""
    for name in names:
        parser.add_argument(f"--{name}", metavar="NAME", help=help.format(name))


def add_project(parser: argparse.ArgumentParser, what: str) -> None:
    about = f"only {what} of the project in this folder (with no folder: the project that you are in)"
    parser.add_argument("--project", metavar="FOLDER", nargs="?", const="", type=_project, help=about)


def _project(folder: str) -> str:
    # A project that has since been deleted can still be given by its path.
    if folder and os.sep not in folder and not os.path.isdir(folder):
        raise argparse.ArgumentTypeError(
            f"there is no folder {visible(folder)} here; give the project's path"
        )
    return folder or str(find_project())


def add_role(parser: argparse.ArgumentParser, whose: str = "theirs") -> None:
    parser.add_argument("--role", action="append", default=[], help=f"a role of {whose} (repeatable)")


def add_since(parser: argparse.ArgumentParser, *, until: bool = False) -> None:
    about = "only from then on, such as 2026-03-01, 2026-03-01T09:00Z, or 2h for 2 hours ago"
    parser.add_argument("--since", metavar="TIME", help=about)
    if until:
        parser.add_argument("--until", metavar="TIME", help="only up to then")


def add_host(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS, help="the coding agent")


def add_hook_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ask",
        choices=("host", "queue", "deny"),
        help="where `ask` goes: the host's own prompt (default), the queue, or nowhere, for unattended runs",
    )
    parser.add_argument(
        "--wait",
        metavar="SECONDS",
        type=_seconds,
        help=f"how long a queued call waits (default: {DEFAULT_WAIT})",
    )
    parser.add_argument(
        "--silent-allow", action="store_true", help="leave allowed calls to the host's own rules"
    )


def _seconds(text: str) -> int:
    if not text.isdecimal() or int(text) > LONGEST_WAIT:
        raise argparse.ArgumentTypeError(f"give a whole number of seconds, up to {LONGEST_WAIT}")
    return int(text)
