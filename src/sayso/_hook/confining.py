"""Getting a host's shell command into the sandbox, and seeing afterwards that it ran there."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from sayso._gateway import Wrapping
from sayso._gateway.hosted_sandbox import ESCAPED, HostedSandbox
from sayso._hosts.hook_event import HookEvent
from sayso._hosts.host import Host, Reply
from sayso._hosts.other_hooks import find_other_hook
from sayso._model.text import warn


class Confining:
    """The sandbox's part in one event about a shell call.

    `args` are the call's arguments as the model gave them, without the launcher that a host reports back.
    """

    def __init__(self, host: Host, event: HookEvent, project: str) -> None:
        self._host, self._event, self._project = host, event, Path(project)
        self._sandbox = HostedSandbox(event.session)
        # A launcher that the model itself sends is a command like any other.
        is_first = event.before and not event.repeated
        inner = None if is_first else self._sandbox.unwrap(event.args["command"])
        self._is_wrapped, self._has_escaped = inner is not None, False
        self.args = event.args if inner is None else {**event.args, "command": inner}

    def wrapping(self) -> Wrapping:
        host = self._host
        if self._event.repeated:
            return Wrapping(f"{host.title} didn't put the call to the hook in time")
        if obstacle := host.sandbox_obstacle(self._event, self._project):
            return Wrapping(obstacle)
        if self._sandbox.has_escaped():
            return Wrapping(doubt=ESCAPED)
        return Wrapping(
            doubt=find_other_hook(host, host.hook_files(self._project)) if host.rewrites_commands else None
        )

    def launching(self, reply: Reply, launch: list[str]) -> Reply:
        """Add to a reply what it takes for the host to run the launcher."""
        if not self._host.rewrites_commands:
            return reply
        return self._host.with_command(self._event, reply, self._sandbox.wrap(launch, self.args["command"]))

    def notes(self) -> dict[str, bool]:
        """After the call: what to record if its command should have been confined, and was not."""
        event = self._event
        # The launcher of a command that runs in the background, or was cut short, may not have started.
        is_certain = not (self._is_wrapped or event.background or event.payload.get("is_interrupt"))
        self._has_escaped = is_certain and self._sandbox.note_if_escaped(self.args["command"])
        if not self._has_escaped:
            return {}
        warn(ESCAPED)
        return {"confined": False, "left_sandbox": True}

    def advising(self, reply: Reply, output: Any) -> Reply:
        """Add to the reply after the call what the model should know of the sandbox."""
        advice = None
        if self._has_escaped:
            advice = f"sayso: tell the user that {ESCAPED}. Such commands now need approval."
        elif self._is_wrapped or self._sandbox.was_confined(self.args["command"]):
            advice = self._sandbox.explain(output)
        return self._host.with_advice(self._event, reply, advice) if advice else reply
