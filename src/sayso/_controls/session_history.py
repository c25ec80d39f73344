"""What the session has done, for the routines that depend on it, such as an install from a manifest."""

from __future__ import annotations

import math
from functools import partial

from sayso._analysis.shell.routines.session import EarlierCommand, Session
from sayso._call.state import CallState
from sayso._controls.after import owners
from sayso._model.call import Call
from sayso._store import session_commands
from sayso._store.database import Transaction


def read(tx: Transaction, state: CallState) -> Session:
    """Describe the session or run that the call belongs to. Outside any, the guard's life is the session."""
    began, commands = math.inf, []
    for kind, name in owners(state):
        if kind == "guard":
            began = min(began, state.settings.began)
            continue
        began = min(began, session_commands.began(tx, kind, name))
        for past in session_commands.latest(tx, kind, name):
            call = Call("shell", {"command": past.command}, cwd=past.cwd, workspace=past.workspace)
            commands.append(
                EarlierCommand(past.command, past.at, past.seconds, partial(state.policy.parts, call))
            )
    return Session(began, commands)
