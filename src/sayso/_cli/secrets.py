"""`secret set`, `secret list` and `secret remove`."""

from __future__ import annotations

import argparse
import getpass
import sys

from sayso._cli.main import Commands
from sayso._cli.terminal import local_time, open_store, print_json, read_input, say, table
from sayso._model.errors import InputError
from sayso._model.references import checked_name
from sayso._policy.tables.secret_values import LARGEST, without_margins


def add_commands(commands: Commands) -> None:
    actions = commands.group("secret", "Keep secrets in the store's encrypted vault.")
    parser = actions.add("set", put, "Set a secret, from a prompt or from standard input.", policy=False)
    parser.add_argument("name", help="as in the policy's [secret.NAME]")
    # Collect any further words, or argparse's error would print a secret that was given here.
    parser.add_argument("more", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    actions.add("list", show, "List the names in the vault.", policy=False, json=True)
    parser = actions.add("remove", remove, "Remove a secret from the vault.", policy=False)
    parser.add_argument("name", help="as `sayso secret list` shows it")


def put(args: argparse.Namespace) -> int:
    flags = argparse.ArgumentParser("sayso secret set", add_help=False, allow_abbrev=False)
    for flag in ("--store", "--policy"):
        flags.add_argument(flag)
    if flags.parse_known_args(args.more, args)[1] or "=" in args.name:
        raise InputError("a value on the command line shows in `ps` and the shell's history; pipe it in")
    name = checked_name(args.name)
    if sys.stdin.isatty():
        try:
            value = getpass.getpass(f"Value of {name}: ")
        except EOFError:
            value = ""
    else:
        value = read_input("-", LARGEST)
    open_store(args, creates=True).set_secret(name, without_margins(value))
    say(f"Set {name}. A policy uses it with `vault = true` under [secret.{name}].")
    return 0


def show(args: argparse.Namespace) -> int:
    found = open_store(args).secrets()
    if args.json:
        print_json(found)
    elif not found:
        say("The vault has no secrets.")
    else:
        table(("name", "set"), [(secret.name, local_time(secret.time)) for secret in found])
    return 0


def remove(args: argparse.Namespace) -> int:
    open_store(args).remove_secret(args.name)
    say(f"Removed {args.name}.")
    return 0
