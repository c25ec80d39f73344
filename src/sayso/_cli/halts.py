"""`halt` and `resume`."""

from __future__ import annotations

import argparse
import shlex

from sayso._api.records import with_whole_ids
from sayso._api.store import Store
from sayso._cli.flags import add_scope_flags
from sayso._cli.main import Commands
from sayso._cli.terminal import local_time, open_store, print_json, say, table

_SCOPES = ("tenant", "agent", "session", "tool")


def add_commands(commands: Commands) -> None:
    about = "Stop every call on the store, or those of one tenant, agent, session or tool."
    parser = commands.add("halt", halt, about, policy=False, json=True)
    add_scope_flags(parser, _SCOPES, "only this {}")
    parser.add_argument("--reason", default="", help="what agents are told")
    parser.add_argument("--list", action="store_true", help="show the halts in force, and add none")
    parser = commands.add("resume", resume, "Lift a halt.", policy=False)
    add_scope_flags(parser, _SCOPES, "the halt of this {}")


def _chosen_scope(store: Store, args: argparse.Namespace) -> tuple[dict[str, str], str, str]:
    """What the flags select, in three forms: the Store's arguments, words, and flags for `resume`."""
    given = {name: getattr(args, name) for name in _SCOPES if getattr(args, name) is not None}
    given = with_whole_ids(store, given)
    words = " ".join(f"the {scope} {name}" for scope, name in given.items()) or "everything"
    return given, words, "".join(f" --{scope} {shlex.quote(name)}" for scope, name in given.items())


def _show(store: Store) -> None:
    rows = [(one.scope, one.name or "", one.by, local_time(one.time), one.reason) for one in store.halts()]
    if rows:
        table(("halted", "name", "by", "since", "reason"), rows)
    else:
        say("Nothing is halted.")


def halt(args: argparse.Namespace) -> int:
    store = open_store(args)
    given, words, flags = _chosen_scope(store, args)
    if not args.list:
        store.halt(args.reason, **given)
    if args.json:
        print_json(store.halts())
    elif args.list:
        _show(store)
    else:
        say(f"Halted {words} on {store.location}. To go on, run `sayso resume{flags}`.")
    return 0


def resume(args: argparse.Namespace) -> int:
    store = open_store(args)
    given, words, _ = _chosen_scope(store, args)
    say(f"Lifted the halt of {words}." if store.resume(**given) else f"There was no halt of {words}.")
    _show(store)
    return 0
