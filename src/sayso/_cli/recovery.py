"""`settle`, `verify` and `prune`."""

from __future__ import annotations

import argparse
import sys

from sayso._cli.main import Commands
from sayso._cli.terminal import gist, local_time, open_store, print_json, read_input, say
from sayso._model.errors import InputError
from sayso._model.text import counted, visible
from sayso._text.jsontext import parse

_LARGEST_CHECKPOINTS = 64 * 1024 * 1024


def add_commands(commands: Commands) -> None:
    about = "List the steps that are in doubt, or say how one ended."
    parser = commands.add("settle", settle, about, policy=False, json=True)
    parser.add_argument("id", nargs="?", metavar="ID", help="the step to settle; without it, they are listed")
    outcome = parser.add_mutually_exclusive_group()
    outcome.add_argument("--result", metavar="JSON", help="it took effect; the run gets this result")
    outcome.add_argument("--afresh", action="store_true", help="it had no effect; the run makes the call")
    outcome.add_argument("--failed", action="store_true", help="the run gets a refusal, and makes no call")
    parser.add_argument("--reason", default="", help="for the record; with --failed, for the agent too")

    about = "Check that the record is whole and unchanged; exit 1 if not."
    parser = commands.add("verify", verify, about, policy=False)
    parser.add_argument("--checkpoint", action="store_true", help="print a checkpoint, to keep elsewhere")
    parser.add_argument("--against", metavar="FILE", help="also check these checkpoints (- for stdin)")

    parser = commands.add("prune", prune, "Remove old entries from the record.", policy=False)
    about = "such as 2026-03-01, or 90d for 90 days ago"
    parser.add_argument("--before", metavar="TIME", required=True, help=about)


def settle(args: argparse.Namespace) -> int:
    store = open_store(args)
    outcome = (
        "afresh" if args.afresh else "failed" if args.failed else None if args.result is None else "done"
    )
    if (args.id is None) != (outcome is None):
        raise InputError("give a step's id with --result JSON, --afresh or --failed; or neither, for a list")
    if outcome is not None:
        try:
            result = parse(args.result) if outcome == "done" else None
        except InputError as error:
            raise InputError(f"""--result is {error}; quote text twice, as in '"sent"'""") from None
        step = store.settle(args.id, outcome, result, reason=args.reason)  # type: ignore[arg-type]
        if args.json:
            print_json([step])
        else:
            say(f"Settled {gist(step.tool, step.args)} as {outcome}. The run {step.run} can go on.")
        return 0
    steps = store.in_doubt()
    if args.json:
        print_json(steps)
        return 0
    for step in steps:
        say((step.id, "bold"), f"  {gist(step.tool, step.args)}")
        say((f"  run {step.run}, {local_time(step.time)}. {step.reason}", "dim"))
    say("Settle each with --result JSON, --afresh or --failed." if steps else "No step is in doubt.")
    return 0


def verify(args: argparse.Namespace) -> int:
    store = open_store(args)
    against = None if args.against is None else read_input(args.against, _LARGEST_CHECKPOINTS)
    # Make the checkpoint first, so that the verification covers every entry that it stands for.
    checkpoint = store.checkpoint() if args.checkpoint else None
    result = store.verify(against)
    if checkpoint is not None and result.ok:
        print(checkpoint)
    elif checkpoint is not None:
        print(f"sayso: the record is damaged: {visible(result.problem or '')}", file=sys.stderr)
    elif result.ok:
        say(("The record verifies", "green"), f": {result.entries:,} entries in {store.location}.")
    else:
        say(("The record is damaged", "red"), f": {visible(result.problem or '')}.")
    return 0 if result.ok else 1


def prune(args: argparse.Namespace) -> int:
    store = open_store(args)
    count = store.prune(args.before)
    say(f"Pruned {counted(count, 'entry', 'entries')} from {store.location}.")
    return 0
