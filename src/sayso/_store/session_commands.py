"""When a session or run began, and the shell commands that it has dispatched. `scope` says which it is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from sayso._store import calls
from sayso._store.database import Transaction

#: How many of a session's commands are read, counting back from the latest.
MAX_COMMANDS = 1000
_COLUMNS = {"session": "session", "run": "run"}


class Command(NamedTuple):
    """`command` is empty if the record doesn't have it."""

    command: str
    at: float
    seconds: float | None
    cwd: str | None
    workspace: str | None


def began(tx: Transaction, scope: str, name: str) -> float:
    """Return the time of the first entry, or infinity if there is none yet."""
    row = tx.row(f"SELECT at FROM entries WHERE {_COLUMNS[scope]} = ? ORDER BY seq LIMIT 1", name)
    return float(row[0]) if row else math.inf


def latest(tx: Transaction, scope: str, name: str) -> Iterator[Command]:
    # The test of the tool is written so that the database can't prefer its index to the session's.
    sql = f"SELECT seq FROM entries WHERE {_COLUMNS[scope]} = ? AND kind = 'call' AND tool || '' = 'shell'"
    seqs = [row[0] for row in tx.rows(f"{sql} ORDER BY seq DESC LIMIT ?", name, MAX_COMMANDS)]
    for start in range(0, len(seqs), 100):
        for call, _ in calls.among(tx, seqs[start : start + 100], {}, 100):
            command = "" if call._withheld else call.args.get("command")
            if isinstance(command, str) and call.status not in ("refused", "held"):
                yield Command(command, call.time.timestamp(), call.seconds, call.cwd, call.workspace)
