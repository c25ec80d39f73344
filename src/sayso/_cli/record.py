"""`log` and `events`: listing the recorded calls, and every entry."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sayso._api.records import Story, every_entry, short_id, story_data, with_stories, with_whole_ids
from sayso._api.store import Store
from sayso._cli.flags import add_project, add_scope_flags, add_since
from sayso._cli.main import Commands
from sayso._cli.terminal import (
    STYLES,
    gist,
    hanging,
    local_time,
    open_store,
    print_json,
    say,
)
from sayso._model.call import SCOPE_NAMES
from sayso._model.text import shorten, visible

_SHOWN = 50


def add_commands(commands: Commands) -> None:
    parser = commands.add("log", log, "List recorded calls, oldest first.", policy=False, json=True)
    add_scope_flags(parser, (*SCOPE_NAMES, "tool"), "only calls of this {}")
    parser.add_argument("--effect", choices=STYLES, type=str.lower, help="only calls that were decided so")
    add_project(parser, "the calls")
    add_since(parser, until=True)
    parser.add_argument("--open", action="store_true", help="only calls that have started and not ended")
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"the last N (default: {_SHOWN}, or all with --json)"
    )
    parser = commands.add("events", events, "Print every entry of the record, as JSON Lines.", policy=False)
    parser.add_argument("--after", metavar="CURSOR", help="go on after the event that has this cursor")
    parser.add_argument("--follow", action="store_true", help="wait for new entries")


def events(args: argparse.Namespace) -> int:
    for entry in every_entry(open_store(args), args.after, args.follow):
        print_json([entry])
        if args.follow:
            sys.stdout.flush()
    return 0


class _Line(NamedTuple):
    """What `log` prints of a story."""

    time: datetime
    id: str
    decision: str
    outcome: str
    gist: str
    notes: list[str]


def _line(story: Story) -> _Line:
    call = story.call
    notes = [f"approved by {story.approver}"] if story.approver else []
    if call.details.get("left_to_host"):
        notes.append("left to the coding agent's own rules")
    if story.cause:
        notes.append(story.cause.partition("\n")[0])
    if call.content:
        notes.append(f"{call.content['size']:,} bytes: sayso content show {call.content['digest'][:12]}")
    if observed := call.details.get("observed"):
        notes.append(f"observed {observed['effect']}: {observed['reason']}")
    what = f"{call.tool} ({call._withheld})" if call._withheld else gist(call.tool, call.args, 60)
    shown = [shorten(visible(note), 240) for note in notes]
    return _Line(call.time, call.id, story.decision, story.outcome, what, shown)


def _last_lines(store: Store, filters: Mapping[str, Any], limit: int) -> list[_Line]:
    """A line for each of the last stories. One may have many tries, so this reads back as far as needed."""
    wanted = limit
    while True:
        lines, read = {}, 0
        for _, story in with_stories(store, filters, wanted):
            lines[story.call.seq], read = _line(story), read + 1
        if len(lines) >= limit or read < wanted:
            return [lines[seq] for seq in sorted(lines)[-limit:]]
        wanted *= 2


def log(args: argparse.Namespace) -> int:
    store, names = open_store(args), (*SCOPE_NAMES, "tool", "effect", "since", "until", "open", "project")
    filters = with_whole_ids(store, {name: getattr(args, name) for name in names})
    if args.json:
        print_json(story_data(*it) for it in with_stories(store, filters, args.limit))
        return 0
    lines, last_date = _last_lines(store, filters, _SHOWN if args.limit is None else args.limit), ""
    for line in lines:
        when = local_time(line.time)
        # On a terminal, print each date once to save room. In a pipe, each line must stand alone.
        if sys.stdout.isatty():
            date, when = when.split()
            if date != last_date:
                say((last_date := date, "bold"))
        lead = (
            (f"{when}  {short_id(line.id)}  ", "dim"),
            (f"{line.decision:<5}  ", STYLES.get(line.decision, "")),
            f"{line.outcome:<9}  ",
        )
        hanging(lead, line.gist)
        for note in line.notes:
            hanging([" " * (len(when) + 2)], note, "dim")
    if not lines:
        narrowed = any(filters.values()) or args.limit == 0
        say("No recorded call matches." if narrowed else "No calls are recorded yet.")
    elif len(lines) == _SHOWN and args.limit is None:
        say((f"These are the last {_SHOWN}; --limit shows more.", "dim"))
    return 0
