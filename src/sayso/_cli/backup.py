"""`backup` and `restore`."""

from __future__ import annotations

import argparse
import shlex

from sayso._api import backup as copies
from sayso._cli.main import Commands
from sayso._cli.terminal import local_time, open_store, say
from sayso._model.text import counted

#: The kinds of entry whose loss a person must know of, in the singular and the plural.
_KINDS = {
    "call": ("call", "calls"),
    "approval": ("step of an approval", "steps of approvals"),
    "settlement": ("settled step", "settled steps"),
    "correction": ("correction", "corrections"),
    "token": ("change to a token", "changes to tokens"),
    "secret": ("change to the vault", "changes to the vault"),
    "erase": ("erasure of a result", "erasures of results"),
    "erasure": ("step of an erasure", "steps of erasures"),
    "limit": ("change to a limit", "changes to limits"),
}


def add_commands(commands: Commands) -> None:
    about = "Copy a SQLite store to one file, also while agents run."
    commands.add("backup", backup, about, policy=False).add_argument(
        "file", metavar="FILE", help="a new file"
    )
    about = "Put a backup in the store's place, keep the replaced store, and halt everything."
    parser = commands.add("restore", restore, about, policy=False)
    parser.add_argument("file", metavar="FILE", help="a file that `sayso backup` made")


def backup(args: argparse.Namespace) -> int:
    store = open_store(args, creates=True)
    result = copies.back_up(store, args.file)
    if not result.ok:
        say(f"Copied {store.location} to {args.file}, but it ", ("is damaged", "red"), f": {result.problem}.")
        return 1
    entries = counted(result.entries, "entry", "entries")
    say(f"Backed up {store.location} to {args.file}. Its record of {entries} verifies.")
    if key := copies.key_in_use():
        say(f"The key for its secrets is not in it. Keep a copy of {key} somewhere else.")
    return 0


def restore(args: argparse.Namespace) -> int:
    store = open_store(args, creates=True)
    done = copies.restore(store, args.file)
    until = f", up to {local_time(done.until)}" if done.until else ""
    say(f"Restored {store.location} from {args.file}: {counted(done.entries, 'entry', 'entries')}{until}.")
    if done.kept is not None:
        say(f"The replaced store is kept as {done.kept}")
    if done.kept is None or done.rolled_back is None:
        why = "There was no store to compare it with" if done.kept is None else "That can't be read"
        say(f"{why}. Whatever came after the backup is rolled back, halts and revoked tokens too.")
    elif lost := done.rolled_back:
        parts = [counted(lost[kind], *words) for kind, words in _KINDS.items() if kind in lost]
        among = f", with {', '.join(parts)}" if parts else ""
        say(("Rolled back", "yellow"), f": {counted(sum(lost.values()), 'entry', 'entries')}{among}.")
    else:
        say("Nothing is rolled back: it had recorded nothing since.")
    if done.kept is None or done.rolled_back != {}:
        say(
            "Limits have forgotten what was spent since. An approval may be used again, and a step run again."
        )
    if done.rolled_back and "erasure" in done.rolled_back:
        say(
            ("Erased content may be back", "yellow"),
            ". Run `sayso erase` again for whoever was erased since.",
        )
    if done.key_fault:
        say(("Its secrets can't be opened", "yellow"), f": {done.key_fault}.")
    flag = f" --store {shlex.quote(store.location)}" if args.store else ""
    say(("Everything is halted", "bold"), f" until `sayso resume{flag}`.")
    return 0
