"""`sessions`: listing sessions, showing one, and exporting its events."""

from __future__ import annotations

import argparse
import os
from datetime import datetime
from typing import Any

from sayso._api.records import STATUSES, TERMS, RecordedSession, last, short_id
from sayso._api.store import Store
from sayso._cli.flags import add_project
from sayso._cli.main import Commands
from sayso._cli.terminal import gist, hanging, local_time, open_store, print_json, say, table
from sayso._model.errors import InputError
from sayso._model.text import shorten

_SHOWN = 50
_STYLES = {"complete": "green", "verify_failed": "red", "max_steps": "yellow", "aborted": "yellow"}
#: The fields that an event's line shows, besides its name and its call.
_EVENT_FIELDS = (
    "step",
    "number",
    "role",
    "content",
    "command",
    "effect",
    "status",
    "kind",
    "exit_code",
    "error",
)


def add_commands(commands: Commands) -> None:
    about = "List sessions, the latest last; or show one; or export its events."
    parser = commands.add("sessions", sessions, about, policy=False, json=True)
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help="the session to show")
    add("--status", choices=STATUSES, type=str.lower, help="list only these")
    add_project(parser, "the sessions")
    add(
        "--limit",
        type=int,
        metavar="N",
        help=f"the last N sessions or events (default: {_SHOWN}; all as JSON)",
    )
    add("--export", action="store_true", help="print the session's events as JSON Lines")


def sessions(args: argparse.Namespace) -> int:
    store = open_store(args)
    limit = _SHOWN if args.limit is None and not (args.json or args.export) else args.limit
    if args.id is None:
        if args.export:
            raise InputError("--export needs a session's id; `sayso sessions` lists them")
        _list(store.sessions(status=args.status, limit=limit, project=args.project), args)
    elif args.status or args.project:
        flag = "--status" if args.status else "--project"
        raise InputError(f"{flag} narrows the list; leave out the session's id")
    elif args.export:
        events = store.events(args.id)
        print_json(events if limit is None else last(events, limit))
    elif args.json:
        said = {"messages": store.messages(args.id), "observations": store.observations(args.id)}
        print_json([{**store.session(args.id)._fields(), **said}])
    else:
        _show(store, store.session(args.id), limit)
    return 0


def _list(found: list[RecordedSession], args: argparse.Namespace) -> None:
    if args.json:
        print_json(found)
    elif not found and args.project:
        say(f"No {args.status + ' ' if args.status else ''}session is recorded for {args.project}.")
    elif not found:
        say(f"No session is {args.status}." if args.status else "No sessions are recorded yet.")
    else:
        rows = (
            (
                one.id,
                (one.status, _STYLES.get(one.status, "")),
                local_time(one.updated),
                one.agent or "",
                os.path.basename(one.project or ""),
                str(one.steps or ""),
                shorten(one.task or "", 60),
            )
            for one in found
        )
        table(("id", "status", "last active", "agent", "project", "steps", "task"), rows)
        if len(found) == _SHOWN and args.limit is None:
            say((f"These are the last {_SHOWN}; --limit shows more.", "dim"))


def _show(store: Store, session: RecordedSession, limit: int | None) -> None:
    say((session.id, "bold"), ": ", (session.status, _STYLES.get(session.status, "")))
    for name in ("agent", "user", "tenant", "project", *TERMS, "steps", "repairs"):
        if value := getattr(session, name):
            hanging([f"  {name.replace('_', ' '):<12} "], shorten(str(value), 400))
    say()
    # Keep only each event's line, since its arguments and result can be large.
    lines = ((event["time"], event["event"], _event_line(event)) for event in store.events(session.id))
    shown = last(enumerate(lines), limit)
    for _, (time, kind, line) in shown:
        when, name = local_time(datetime.fromisoformat(time)), kind.replace("_", " ")
        hanging([(f"{when}  ", "dim"), f"{name:<22}  "], line)
    if shown and shown[0][0]:
        say((f"These are the last {len(shown):,} of {shown[-1][0] + 1:,} events; --limit shows more.", "dim"))


def _event_line(event: dict[str, Any]) -> str:
    words = [str(event[name]) for name in _EVENT_FIELDS if event.get(name) is not None]
    if "args" in event:
        words = [short_id(event["call"]), gist(event["tool"], event["args"], 60), *words]
    elif "tool" in event:
        words.insert(0, event["tool"])
    return shorten("  ".join(words), 160)
