"""`schema` and `completion`: what editors and shells need to know of sayso."""

from __future__ import annotations

import argparse
import json

import shtab

from sayso._cli.main import Commands, build_parser
from sayso._policy.json_schema import json_schema


def add_commands(commands: Commands) -> None:
    commands.add(
        "schema", schema, "Print the JSON Schema of sayso.toml, for editors.", policy=False, store=False
    )
    parser = commands.add(
        "completion", completion, "Print a shell's completion script.", policy=False, store=False
    )
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that will read it")


def schema(args: argparse.Namespace) -> int:
    print(json.dumps(json_schema(), indent=2))
    return 0


def completion(args: argparse.Namespace) -> int:
    parser = build_parser()
    _offer_files(parser, shtab.FILE)
    print(shtab.complete(parser, args.shell))
    return 0


def _offer_files(parser: argparse.ArgumentParser, files: object) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _offer_files(command, files)
        elif action.metavar in ("FILE", "PATH", "NEW.toml") or action.dest in ("file", "store"):
            action.complete = files  # type: ignore[attr-defined]
