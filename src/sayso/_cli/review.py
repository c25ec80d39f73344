"""`review` and `undo`."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from decimal import Decimal

from sayso._api.records import short_id
from sayso._api.store import Store
from sayso._cli.main import Commands
from sayso._cli.terminal import Cell, chosen_policy, confirm, hanging, local_time, open_store, print_json, say
from sayso._history.review import CallNote, HostContact, Review, review
from sayso._history.session_changes import FileChange
from sayso._history.session_usage import SessionUsage
from sayso._history.shown_diffs import diffs
from sayso._history.undo import Undo, Undoing
from sayso._model.errors import InputError
from sayso._model.text import counted, shorten, visible
from sayso._policy.policy import Policy
from sayso._setup.install import find_project

#: A row of a list: its label, and its text.
Row = tuple[Cell, str]

#: How many rows of a list fit one screen: of the changed files, and of any other.
_MOST_FILES, _MOST_ROWS = 12, 4
_STYLES = {
    "added": "green",
    "modified": "yellow",
    "deleted": "red",
    "restore": "green",
    "revert": "yellow",
    "remove": "red",
    "+": "green",
    "-": "red",
    "@": "cyan",
}


def add_commands(commands: Commands) -> None:
    parser = commands.add("review", show_review, "Show what a session did, on one screen.", json=True)
    add = parser.add_argument
    add(
        "session",
        nargs="?",
        metavar="SESSION",
        help="its id, or the start of it (default: this project's latest)",
    )
    add("--diff", action="store_true", help="also show how each file changed")
    add("--path", action="append", help="show the diff of only this file or folder (repeatable)")
    add("--all", action="store_true", help="shorten no list")

    about = "Revert the changes that a session made to files."
    add = commands.add("undo", undo, about, policy=False, json=True).add_argument
    add("session", metavar="SESSION", help="its id, or the start of it; or the id of an undo")
    add("--to", metavar="CALL", help="go back only to just before this call")
    add("--path", action="append", help="only this file or folder (repeatable)")
    add("--force", action="store_true", help="also revert the files that someone else changed too")
    add("--yes", action="store_true", help="don't ask first")


def _paths(args: argparse.Namespace) -> list[str] | None:
    return [os.path.abspath(os.path.expanduser(path)) for path in args.path] if args.path else None


def _latest(store: Store) -> str:
    found = store.sessions(project=find_project(), limit=1) or store.sessions(limit=1)
    if not found:
        raise InputError("no sessions are recorded yet, so there is nothing to review")
    return found[0].id


def _policy(args: argparse.Namespace) -> Policy | None:
    """The policy is needed only for its prices and tools, so a session that broke it is still reviewed."""
    try:
        return chosen_policy(args)
    except InputError:
        if args.policy:
            raise
        return None


def show_review(args: argparse.Namespace) -> int:
    store = open_store(args)
    session = _latest(store) if args.session is None else store.session(args.session).id
    found = review(store._database, session, _policy(args))
    texts = diffs(store._database, session, found.project, _paths(args)) if args.diff or args.path else None
    if args.json:
        print_json([{**asdict(found), **({} if texts is None else {"diffs": texts})}])
        return 0
    _print_review(found, args.all, with_diffs=texts is not None)
    for path, text in (texts or {}).items():
        say()
        # The first two lines name the file, and a name may hold a line break.
        for line in text.replace(path, visible(path), 2).removesuffix("\n").split("\n"):
            say(
                (
                    line.expandtabs(4),
                    "bold" if line.startswith(("--- ", "+++ ")) else _STYLES.get(line[:1], ""),
                )
            )
    if texts == {}:
        say("\nThe session changed no such file.")
    return 0


def _section(title: str, rows: Sequence[Row], most: int | None, count: int | None = None) -> None:
    if not rows:
        return
    say()
    say((title, "bold"), (f" ({count or len(rows):,})", "dim"))
    shown = rows if most is None or len(rows) <= most + 1 else rows[:most]
    labels = [(label, "") if isinstance(label, str) else label for label, _ in shown]
    width = max(len(text) for text, _ in labels)
    for (label, style), (_, text) in zip(labels, shown, strict=True):
        hanging(["  ", (visible(label).ljust(width + 2 * bool(width)), style)], text)
    if len(shown) < len(rows):
        say((f"  and {len(rows) - len(shown):,} more; --all shows them", "dim"))


def _print_review(found: Review, whole: bool, *, with_diffs: bool) -> None:
    most = None if whole else _MOST_ROWS
    say((found.session, "bold"), f"  {found.agent or ''}".rstrip())
    state = {"open": "open, last active", "complete": "ended"}.get(found.status, found.status)
    until = local_time(found.updated).removeprefix(local_time(found.began)[:11])
    facts = {
        "Project": found.project,
        "Task": found.task and (found.task if whole else shorten(" ".join(found.task.split()), 140)),
        "Time": f"{local_time(found.began)}, {state} {until} ({_duration(found.updated - found.began)})",
        "Used": f"{counted(found.calls, 'call')}; {_usage(found.usage)}",
    }
    for name, text in facts.items():
        if text:
            hanging([(f"{name:<9}", "dim")], text)
    _section("Files changed", _files(found.changed, found.remarks), None if whole else _MOST_FILES)
    if not found.changed:
        unknown = "It has no snapshots: either no call could change a file, or [undo] is not enabled."
        say("\nNo file changed." if found.has_snapshots else f"\n{unknown}")
    _section("Changed meanwhile, outside its calls", _files(found.meanwhile, {}), most)
    _section("Commits", [((it.id[:8], "dim"), it.subject) for it in found.commits], most)
    pushes: list[Row] = [(it.why, it.gist) for it in found.pushes]
    _section("Pushes", pushes + [("moved", name) for name in found.pushed], most, len(pushes))
    if found.hosts:
        hosts = list(map(_host, found.hosts))
        rest = [] if whole else hosts[12:]
        text = ", ".join(hosts[: len(hosts) - len(rest)]) + f", and {len(rest):,} more" * bool(rest)
        _section("Hosts contacted", [("", text)], None, len(hosts))
    _section("Waiting for `sayso approve`", [(it.id, _call(it, whole)) for it in found.waiting], most)
    for title, notes in (
        ("Refused", found.refused),
        ("Asked, and never run", found.unanswered),
        ("Failed", found.failed),
    ):
        _section(title, [((short_id(it.id), "dim"), _call(it, whole)) for it in notes], most)
    _section("Not covered by undo", [("", note) for note in found.not_covered], most)
    _section("Not in the cost", [("", why) for why in found.usage.unpriced] if found.usage else [], most)
    if found.undos:
        say((f"\nIt was undone by {', '.join(found.undos)}.", "dim"))
    elif found.changed:
        name = shlex.quote(found.session)
        lead = "To revert the changes" if with_diffs else "Add --diff to see the changes. To revert them"
        say((f"\n{lead}: sayso undo {name}", "dim"))


def _files(changes: list[FileChange], remarks: dict[str, str]) -> list[Row]:
    # What was lost matters most, so it comes first on a screen that can't show all.
    ordered = sorted(changes, key=lambda it: ("deleted", "modified", "added").index(it.change))
    return [
        (
            (it.change, _STYLES[it.change]),
            f"{it.path}  [{remarks[it.path]}]" if it.path in remarks else it.path,
        )
        for it in ordered
    ]


def _host(contact: HostContact) -> str:
    counts = [f"{contact.calls:,}"] * bool(contact.calls) + [f"{contact.refused:,} refused"] * bool(
        contact.refused
    )
    return f"{contact.host} ({', '.join(counts)})"


def _call(note: CallNote, whole: bool) -> str:
    gist, why = note.gist, " ".join(note.why.split())
    if not whole:
        gist, why = shorten(gist, 50), shorten(why, 80)
    return f"{note.tool}({gist})" + f": {why}" * bool(why)


def _duration(time: timedelta) -> str:
    minutes, seconds = divmod(int(time.total_seconds()), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{seconds} s"


def _usage(usage: SessionUsage | None) -> str:
    if usage is None:
        return "no tokens are known"
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    cost = "cost unknown"
    if usage.usd is not None:
        dollars = Decimal(usage.usd)
        cost = "at least " * bool(usage.unpriced) + (
            f"${dollars:,.2f}" if dollars >= 1 else f"${dollars:.4f}"
        )
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out; {cost}"


def undo(args: argparse.Namespace) -> int:
    database = open_store(args)._database
    undoing = Undoing(database, args.session, to_call=args.to, only=_paths(args), force=args.force)
    found = undoing.plan()
    if args.path and not (found.actions or found.left or args.json):
        say("The session has no change to undo at that path; `sayso review` lists what it changed.")
        return 0
    if not args.json:
        _print_plan(found)
    if found.actions and (args.yes or (not args.json and confirm("Go ahead?"))):
        undoing.carry_out(found)
    if args.json:
        print_json([asdict(found)])
    else:
        _print_outcome(found)
    return 1 if found.failed else 0


def _print_plan(plan: Undo) -> None:
    say(("Undo ", "bold"), (plan.session, "bold"), f" in {plan.project}")
    _section("Changes", [((it.action, _STYLES[it.action]), it.path) for it in plan.actions], None)
    _section("Left as they are", [("", f"{path}: {why}") for path, why in plan.left.items()], None)
    _section("Not covered", [("", note) for note in plan.not_covered], None)
    _section("Git is left as it is. To move back, run", [("", it.move_back) for it in plan.branches], None)
    _section("Pushed, which can't be taken back here", [("", name) for name in plan.pushed], None)
    say()


def _print_outcome(done: Undo) -> None:
    for path, why in done.failed.items():
        say(("Failed", "red"), f" {visible(path)}: {why}")
    if done.id:
        say(f"Undid {counted(len(done.actions), 'change')}. To take that back: sayso undo {done.id}")
    else:
        say("Nothing was changed. To go ahead, add --yes." if done.actions else "There is nothing to undo.")
