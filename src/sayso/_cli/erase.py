"""`erase`."""

from __future__ import annotations

import argparse

from sayso._api.erasure import count_pending, subject_of
from sayso._cli.main import Commands
from sayso._cli.terminal import open_store, say
from sayso._model.errors import SaysoError
from sayso._model.text import counted

_WHOSE = ("user", "tenant", "session")


def add_commands(commands: Commands) -> None:
    about = "Erase the content of a user, a tenant or a session, for good."
    parser = commands.add("erase", erase, about, policy=False)
    parser.add_argument("--user", metavar="NAME", help="in every tenant, unless --tenant is given too")
    parser.add_argument("--tenant", metavar="NAME", help="with all its users")
    parser.add_argument("--session", metavar="ID", help="by its whole id")
    parser.add_argument("--reason", default="", help="why, for the record")
    parser.add_argument("--yes", action="store_true", help="erase; without this, only count")


def erase(args: argparse.Namespace) -> int:
    names = {what: getattr(args, what) for what in _WHOSE}
    subject, store = subject_of(**names), open_store(args)
    if not args.yes:
        entries = counted(count_pending(store._database, subject), "entry", "entries")
        raise SaysoError(f"nothing was erased; to erase {entries} of {subject} for good, give --yes")
    count = store.erase_subject(**names, reason=args.reason)
    if count:
        say(f"Erased the content of {counted(count, 'entry', 'entries')} of {subject}.")
    else:
        say(f"No content of {subject} is left.")
    say(("Ids, names, times, decisions and spend remain. Backups are not touched.", "dim"))
    if running := sum(1 for _ in store.calls(**names, open=True)):
        say(f"Open calls: {running:,}. If one of them still reports a result, run this again.")
    return 0
