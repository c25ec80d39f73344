"""The parser that every group of commands adds to, and the exit codes."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable

from sayso import __version__
from sayso._model.errors import InputError, SaysoError
from sayso._model.text import visible

#: The headings of the help text. Under each are its modules, with the commands that their `add_commands` add.
GROUPS = {
    "put agents under a policy": {
        "all_projects": "setup",
        "setup": "init import install uninstall doctor",
        "run": "run",
        "exec": "exec",
        "mcp": "mcp",
    },
    "try and improve the policy": {
        "check": "check test",
        "trust": "trust allow",
        "history": "backtest suggest",
    },
    "answer and stop agents": {
        "approvals": "pending approve reject standing revoke",
        "serve": "serve",
        "halts": "halt resume",
        "limits": "limit",
        "corrections": "correct corrections",
    },
    "see what agents did": {
        "review": "review undo",
        "record": "log events",
        "sessions": "sessions",
        "usage": "usage",
        "contents": "content",
    },
    "manage tokens and secrets": {"tokens": "token", "secrets": "secret"},
    "look after the store": {
        "recovery": "settle verify prune",
        "erase": "erase",
        "backup": "backup restore",
        "move": "move",
    },
    "for editors, shells and hooks": {"editors": "schema completion", "hook": "hook", "daemon": "daemon"},
}
_MODULE_OF = {
    name: module for modules in GROUPS.values() for module, names in modules.items() for name in names.split()
}

Run = Callable[[argparse.Namespace], int]


class Commands:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._commands = parser.add_subparsers(
            title="commands", metavar="COMMAND", parser_class=argparse.ArgumentParser
        )

    def descriptions(self) -> dict[str, str | None]:
        """Return what each command so far does, by its name."""
        return {name: parser.description for name, parser in self._commands.choices.items()}

    def add(
        self, name: str, run: Run, help: str, *, policy: bool = True, store: bool = True, json: bool = False
    ) -> argparse.ArgumentParser:
        """Add a command. `policy` and `store` say whether it uses them."""
        parser = self._commands.add_parser(name, help=help, description=help, allow_abbrev=False)
        parser.set_defaults(_run=run)
        # Every command takes both, so that one alias or wrapper can always give them.
        about_policy = "the policy (default: the nearest sayso.toml)"
        about_store = "the store's path or URL (default: $SAYSO_STORE, else the user's state folder)"
        parser.add_argument("--policy", metavar="FILE", help=about_policy if policy else argparse.SUPPRESS)
        parser.add_argument("--store", help=about_store if store else argparse.SUPPRESS)
        if json:
            parser.add_argument("--json", action="store_true", help="print JSON Lines")
        return parser

    def group(self, name: str, help: str) -> Commands:
        """Add a command that has commands of its own."""
        commands = Commands(self._commands.add_parser(name, help=help, description=help, allow_abbrev=False))
        commands._commands.required = True
        return commands


class _MainParser(argparse.ArgumentParser):
    """argparse lists all commands under one heading, so the help comes from a parser that parses nothing."""

    def __init__(self) -> None:
        super().__init__("sayso", allow_abbrev=False)
        self.overview = argparse.ArgumentParser(
            usage="sayso [-h] [--version] COMMAND ...",
            description="Decide, limit and record an AI agent's tool calls. To begin, run `sayso setup`.",
            epilog="`sayso COMMAND --help` shows a command's options.",
            add_help=False,
        )

    def format_help(self) -> str:
        return self.overview.format_help()


def build_parser(command: str | None = None) -> argparse.ArgumentParser:
    """The parser of all commands. Given one's name, it imports only that one's module, which is quicker."""
    parser, only = _MainParser(), _MODULE_OF.get(command or "")
    parser.add_argument("--version", action="version", version=f"sayso {__version__}")
    commands = Commands(parser)
    for heading, modules in GROUPS.items():
        earlier = commands.descriptions()
        for module in modules:
            if only in (None, module):
                importlib.import_module(f"sayso._cli.{module}").add_commands(commands)
        section = parser.overview.add_argument_group(heading)
        for name, description in commands.descriptions().items():
            if name not in earlier:
                section.add_argument(name, help=description)
    return parser


def run(arguments: list[str], parser: argparse.ArgumentParser | None = None) -> int:
    """0 for success, 1 for a failure or a refusal, 2 for a usage or input error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = parser or build_parser(*arguments[:1])
    args = parser.parse_args(arguments)
    if "_run" not in args:
        parser.print_help(sys.stderr)
        return 2
    try:
        code: int = args._run(args)
        sys.stdout.flush()
    except SaysoError as error:
        print(f"sayso: {visible(str(error), lines=True)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return code
