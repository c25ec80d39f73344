"""The sandbox's part in a shell call that a host runs."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sayso._model.call import Call
from sayso._policy.policy import Policy
from sayso._run.sandbox.advice import explain
from sayso._run.sandbox.tickets import LAUNCH, Tickets
from sayso._scan.record import mask_text

#: Ends the launcher's line. The command follows and never runs there, but the host's own rules still see it.
_THEN = "; exit\n"
ESCAPED = (
    "a command that was to be confined has run outside the sandbox in this session, as it does if another "
    "hook rewrites it; run `sayso doctor`"
)


class HostedSandbox(Tickets):
    """One session of a host's."""

    def wrap(self, launch: list[str], command: str) -> str:
        return shlex.join(launch) + _THEN + command

    def unwrap(self, command: str) -> str | None:
        """The command that `wrap` was given, or None if this is no wrapped command."""
        line, found, rest = command.partition(_THEN)
        with suppress(ValueError):
            *launch, ticket = shlex.split(line) if found else [""]
            if tuple(launch) == LAUNCH and ticket.startswith(self.folder):
                return rest
        return None

    def note_approved_writes(self, policy: Policy, call: Call) -> None:
        """Keep a sweep from taking what an approved call has written for the work of confined code."""
        if self.is_in_use() and policy.decide(call).effect == "ask":
            self.note_written(
                [
                    it.resolved.path
                    for it in policy.subjects(call)
                    if it.kind == "write" and it.resolved and it.resolved.status
                ]
            )

    def explain(self, output: Any) -> str | None:
        """What to tell the model about a confined command's output, which is in the host's own shape."""
        advice = explain("\n".join(_texts(output)))
        return advice and mask_text(advice)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | Exception):
        yield str(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
