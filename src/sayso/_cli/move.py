"""`move`: moving a store from SQLite to PostgreSQL."""

from __future__ import annotations

import argparse

from sayso._api.store import Store
from sayso._cli.main import Commands
from sayso._cli.terminal import open_store, say


def add_commands(commands: Commands) -> None:
    about = "Move a SQLite store to PostgreSQL, whole, and halt the old one."
    commands.add("move", move, about, policy=False).add_argument("url", help="postgresql://…, not yet in use")


def move(args: argparse.Namespace) -> int:
    entries = open_store(args).move(args.url)
    say(f"Moved to {Store(args.url).location}. Its record of {entries:,} entries verifies.")
    say("The old store is halted. Set SAYSO_STORE to the new one, and install each hook again.")
    return 0
