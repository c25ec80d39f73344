"""`log`."""

from __future__ import annotations

import argparse
import sys

from sayso._cli.frame import Commands
from sayso._cli.terminal import (
    STYLES,
    add_scope_flags,
    gist,
    hanging,
    local_time,
    open_store,
    print_json,
    say,
)
from sayso._model.text import shorten, visible
from sayso._store.calls import SHORT_ID

_SCOPES = ("run", "session", "agent", "user", "tenant")
_SHOWN = 50


def add_commands(commands: Commands) -> None:
    parser = commands.add("log", log, "List recorded calls, oldest first.", policy=False, json=True)
    add_scope_flags(parser, (*_SCOPES, "tool"), "only calls of this {}")
    parser.add_argument("--effect", choices=STYLES, type=str.lower)
    parser.add_argument(
        "--since", metavar="TIME", help="such as 2026-03-01, 2026-03-01T09:00Z, or 2h for 2 hours ago"
    )
    parser.add_argument("--until", metavar="TIME")
    parser.add_argument("--open", action="store_true", help="only calls that have started and not ended")
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"the last N (default: {_SHOWN}, or all with --json)"
    )


def log(args: argparse.Namespace) -> int:
    filters = {name: getattr(args, name) for name in (*_SCOPES, "tool", "effect", "since", "until", "open")}
    limit = _SHOWN if args.limit is None and not args.json else args.limit
    calls = open_store(args).calls(**filters, limit=limit)
    if args.json:
        print_json(calls)
        return 0
    shown, last_date = 0, ""
    for call in calls:
        shown += 1
        when = local_time(call.time)
        # A terminal is short of room, and a pipe wants whole lines.
        if sys.stdout.isatty():
            date, when = when.split()
            if date != last_date:
                say((last_date := date, "bold"))
        lead = (
            (f"{when}  {call.id[-SHORT_ID:]}  ", "dim"),
            (f"{call.effect:<5}  ", STYLES.get(call.effect, "")),
            f"{call.status:<9}  ",
        )
        hanging(lead, gist(call.tool, call.args, 60))
        notes = [f"approved by {call.approver}"] if call.approver else []
        if call.error:
            notes.append(call.error.partition("\n")[0])
        if call.content:
            notes.append(f"{call.content['size']:,} bytes: sayso content show {call.content['digest'][:12]}")
        if observed := call.details.get("observed"):
            notes.append(f"observed {observed['effect']}: {observed['reason']}")
        for note in notes:
            hanging([" " * (len(when) + 2)], shorten(visible(note), 240), "dim")
    if not shown:
        narrowed = any(filters.values()) or limit == 0
        say("No recorded call matches." if narrowed else "No calls are recorded yet.")
    elif shown == _SHOWN and args.limit is None:
        say((f"These are the last {_SHOWN}; --limit shows more.", "dim"))
    return 0
