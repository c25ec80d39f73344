"""Telling people that a request waits or has been decided, or that a limit is nearly used up.

A notice is sent from a thread, after the commit that it tells of, so it can neither change a decision
nor delay one.
"""

from __future__ import annotations

import threading
import time
from typing import Any

from sayso._call.state import CallState
from sayso._model.digest import short_id
from sayso._policy.policy import Policy
from sayso._policy.schema import listed
from sayso._policy.tables.notify import LimitWarning
from sayso._store.database import Database
from sayso._store.requests import Request

#: Seconds for each try of a webhook, and for a command.
TIMEOUT = 5
_THREAD = "sayso-notice"


def routes(state: CallState) -> list[str]:
    """The patterns of [[notify]] tables that the call matches.

    A request keeps them, because whoever answers it has only its masked arguments.
    """
    patterns = {it for target in state.policy.notice_targets for it in listed(target.table.match)}
    return sorted(it for it in patterns if state.policy.matches(it, state.call))


def send(database: Database, policy: Policy, event: str, request: Request) -> None:
    _send(database, policy, event, request, request._question.get("routes", []))


def send_warning(state: CallState, detail: dict[str, Any]) -> None:
    _send(state.database, state.policy, "warning", LimitWarning(short_id(), detail), routes(state))


def _send(
    database: Database, policy: Policy, event: str, about: Request | LimitWarning, matched: list[str]
) -> None:
    for target in policy.notice_targets:
        is_routed = target.table.match is None or any(it in matched for it in listed(target.table.match))
        if event in target.events and is_routed and not database.throwaway:
            # It imports urllib.request and subprocess, which most hooks never need.
            from sayso._controls.notice_delivery import deliver  # noqa: PLC0415

            arguments = (target, event, about, target.folder or policy.root, TIMEOUT)
            threading.Thread(target=deliver, args=arguments, name=_THREAD, daemon=False).start()


def finish() -> None:
    """Wait for the notices that are under way, in a process that is about to end abruptly."""
    deadline = time.monotonic() + TIMEOUT
    for thread in threading.enumerate():
        if thread.name == _THREAD:
            thread.join(max(deadline - time.monotonic(), 0))
