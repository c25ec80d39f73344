"""Telling people that a request waits, or has been decided.

A notice is sent from a thread, after the commit that it tells of, so it can neither change a decision
nor delay one.
"""

from __future__ import annotations

import threading
import time

from sayso._policy.policy import Policy
from sayso._store.database import Database
from sayso._store.requests import Request

#: Seconds for each try of a webhook, and for a command.
TIMEOUT = 5
_THREAD = "sayso-notice"


def send(database: Database, policy: Policy, event: str, request: Request) -> None:
    for target in policy.notice_targets:
        if event in target.events and not database.throwaway:
            # It imports urllib.request and subprocess, which most hooks never need.
            from sayso._controls.approval.notice_delivery import deliver  # noqa: PLC0415

            arguments = (target, event, request, target.folder or policy.root, TIMEOUT)
            threading.Thread(target=deliver, args=arguments, name=_THREAD, daemon=False).start()


def finish() -> None:
    """Wait for the notices that are under way, in a process that is about to end abruptly."""
    deadline = time.monotonic() + TIMEOUT
    for thread in threading.enumerate():
        if thread.name == _THREAD:
            thread.join(max(deadline - time.monotonic(), 0))
