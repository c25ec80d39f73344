"""What one `sayso mcp` process is set up with, and who calls it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sayso._call.io import IO
from sayso._call.settings import Run, Settings, Tool
from sayso._call.state import Flight
from sayso._mcp.server import Server
from sayso._mcp.wire import Deliver
from sayso._model.call import Call, Scope


@dataclass(frozen=True)
class Proxy:
    """`scope` is that of a client with no token. `dialogs` is whether clients may be asked to approve."""

    name: str
    settings: Settings
    io: IO
    connect: Callable[[Deliver, Callable[[], None]], Server]
    scope: Scope
    dialogs: bool

    def flight(self, call: Call, tool: Tool | None = None) -> Flight:
        return Flight(self.settings, tool or Tool("function", dict), call, Run(call.scope), self.io)


@dataclass(frozen=True)
class Caller:
    """`approves` is whether a yes in this client's own dialog counts as its user's."""

    scope: Scope
    approves: bool
