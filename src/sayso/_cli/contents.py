"""`content show` and `content erase`."""

from __future__ import annotations

import argparse
import sys

from sayso._cli.main import Commands
from sayso._cli.terminal import open_store, print_json, say
from sayso._controls.offload import text_of
from sayso._model.text import counted
from sayso._scan.detector import utf8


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
        say(text_of(content.value))
    else:
        sys.stdout.buffer.write(
            content.value if type(content.value) is bytes else utf8(text_of(content.value))
        )
    return 0


def erase(args: argparse.Namespace) -> int:
    calls = open_store(args).erase(args.digest, args.reason)
    say(f"Erased the content of {counted(calls, 'call')}." if calls else "It was erased already.")
    return 0
