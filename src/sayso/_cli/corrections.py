"""`correct` and `corrections`."""

from __future__ import annotations

import argparse
import shlex
from typing import Any

from sayso._api.records import Correction
from sayso._cli.flags import add_since
from sayso._cli.main import Commands
from sayso._cli.terminal import open_store, print_json, say, table
from sayso._model.errors import InputError
from sayso._model.text import counted, shorten, visible
from sayso._text.jsontext import parse

_SCOPES = "this_run, this_persona or all"
_TEXT = ("reason", "applied_by", "scope", "actor_id", "action", "trace_id", "step", "evidence_refs")
_JSON = ("from_decision", "to_decision", "metadata")


def add_commands(commands: Commands) -> None:
    about = "Record that a person overruled a decision, import such corrections, or lift one."
    add = commands.add("correct", correct, about, policy=False, json=True).add_argument
    add("call", nargs="?", metavar="CALL", help="the id of a recorded call that should have gone otherwise")
    add("--from", dest="from_decision", metavar="JSON", help="the decision that was made, or its effect")
    add("--to", dest="to_decision", metavar="JSON", help="the one that should have been")
    add("--reason", help="why it was overruled, or why it is lifted")
    add("--by", dest="applied_by", metavar="NAME", help="who overruled it (default: this account)")
    add("--scope", help=f"{_SCOPES}; the last two lower the ceiling to read_only (default: this_run)")
    add("--actor", dest="actor_id", metavar="AGENT", help="the agent that it is about")
    add("--action", help="what the agent did, such as a tool's name")
    add("--trace-id", metavar="ID", help="the run or trace in which it happened")
    add("--step", help="the step within that")
    add("--evidence", dest="evidence_refs", metavar="REF", action="append", help="a reference (repeatable)")
    add("--metadata", metavar="JSON", help="an object of your own, kept with it")
    add("--file", help="import a JSON or JSON Lines file: all of it, or nothing")
    add("--lift", metavar="ID", help="end a correction's hold on the ceiling")
    about = "List corrections, oldest first."
    parser = commands.add("corrections", corrections, about, policy=False, json=True)
    add = parser.add_argument
    add("--actor", metavar="AGENT", help="only those of this agent, and those of scope all")
    add("--action", help="only those of this action")
    add("--scope", help=_SCOPES)
    add_since(parser, until=True)
    add("--limit", type=int, metavar="N", help="the last N")


def _json(name: str, text: str) -> Any:
    if name != "metadata" and text.isalpha() and text not in ("null", "true", "false"):
        return {"effect": text.lower()}
    try:
        return parse(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def correct(args: argparse.Namespace) -> int:
    given = {name: getattr(args, name) for name in _TEXT if getattr(args, name) is not None}
    given |= {name: _json(name, getattr(args, name)) for name in _JSON if getattr(args, name) is not None}
    store = open_store(args)
    if args.file is not None:
        if given or args.call is not None or args.lift is not None:
            raise InputError("--file takes every field from the file; give it alone")
        made = store.import_corrections(args.file)
        lines = [f"Imported {counted(len(made), 'new correction')}."]
        if tightening := sum(one.tightens for one in made):
            lines.append(f"Lowering a ceiling to read_only: {tightening:,}. `sayso corrections` shows which.")
    elif args.lift is not None:
        if given.keys() - {"reason", "applied_by"} or args.call is not None:
            raise InputError("--lift takes only --reason and --by")
        made = [store.lift(args.lift, args.reason or "", by=args.applied_by)]
        lines = [f"Lifted correction {args.lift}."]
        others = store.corrections(actor=made[0].actor_id if made[0].scope != "all" else None)
        lines += [f"Still in force: {one.correction_id}. {_effect(one)}" for one in others if one.tightens]
    else:
        made = [store.correct(args.call, **given)]
        lines = [f"Recorded correction {made[0].correction_id}. {_effect(made[0])}"]
        if made[0].tightens:
            lines.append(f"To undo that, run `sayso correct --lift {shlex.quote(made[0].correction_id)}`.")
    if args.json:
        print_json(made)
    else:
        say("\n".join(map(visible, lines)))
    return 0


def _effect(correction: Correction) -> str:
    if correction.tightens:
        who = "Every agent" if correction.scope == "all" else f"The agent {correction.actor_id}"
        return f"{who} is held to read_only."
    if correction.scope == "this_run":
        return "Its scope is this_run, so it lowers no ceiling."
    nobody = correction.scope == "this_persona" and correction.actor_id is None
    return "It names no actor, so it lowers no ceiling." if nobody else "It lowers no ceiling."


def corrections(args: argparse.Namespace) -> int:
    filters = {name: getattr(args, name) for name in ("actor", "action", "scope", "since", "until", "limit")}
    found = open_store(args).corrections(**filters)
    if args.json:
        print_json(found)
    elif found:
        table(("id", "time", "scope", "actor", "action", "ceiling", "by", "reason"), map(_row, found))
    else:
        filtered = any(value is not None for value in filters.values())
        say("No correction matches." if filtered else "No corrections are recorded.")
    return 0


def _row(one: Correction) -> tuple[str, ...]:
    ceiling = f"lifted by {one.lifted['by']}" if one.lifted else "read_only" * one.tightens
    about = (one.scope, one.actor_id or "", one.action or "", ceiling, one.applied_by)
    return one.correction_id, one.timestamp, *about, shorten(one.reason, 200)
