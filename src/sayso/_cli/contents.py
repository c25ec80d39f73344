"""`content show` and `content erase`."""

from __future__ import annotations

import argparse
import sys

from sayso._api.records import content_bytes, content_text
from sayso._cli.main import Commands
from sayso._cli.terminal import open_store, print_json, say
from sayso._model.text import counted


def add_commands(commands: Commands) -> None:
    actions = commands.group("content", "Read or erase a large result.")
    about = "as `sayso log` shows it"
    parser = actions.add("show", show, "Print a large result.", policy=False, json=True)
    parser.add_argument("digest", help=about)
    parser = actions.add("erase", erase, "Erase a large result and its replay copies.", policy=False)
    parser.add_argument("digest", help=about)
    parser.add_argument("--reason", default="", help="why, for the record")


def show(args: argparse.Namespace) -> int:
    content = open_store(args).content(args.digest)
    if args.json:
        print_json([content])
    elif content.erased:
        print(f"sayso: the content {content.digest} was erased", file=sys.stderr)
        return 1
    elif sys.stdout.isatty():
        say(content_text(content))
    else:
        sys.stdout.buffer.write(content_bytes(content))
    return 0


def erase(args: argparse.Namespace) -> int:
    calls = open_store(args).erase(args.digest, args.reason)
    say(f"Erased the content of {counted(calls, 'call')}." if calls else "It was erased already.")
    return 0
