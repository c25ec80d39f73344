"""What one `sayso mcp` process is set up with, and who calls it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sayso._gateway import IO, Gateway, GuardedCall, Invoke, Options, Tool
from sayso._mcp.server import Server
from sayso._mcp.wire import Deliver
from sayso._model.call import Call, Scope

#: The key under which a result has its data, as opposed to its text for the model.
DATA = "structuredContent"
_TOOL = Tool("coroutine", payload=DATA)

#: Makes the connection to the server for one caller. The other arguments are those of `Server`.
Connect = Callable[[Scope, Deliver, Callable[[], None]], Server]


@dataclass(frozen=True)
class Proxy:
    """`scope` is that of a client with no token. `dialogs` is whether clients may be asked to approve."""

    name: str
    gateway: Gateway
    io: IO
    connect: Connect
    scope: Scope
    dialogs: bool

    def submit(self, call: Call, invoke: Invoke = dict, options: Options | None = None) -> GuardedCall:
        """Hand the gateway a call. `invoke` is a coroutine function, which returns a `ServerResult.view`."""
        return self.gateway.submit(call, _TOOL, invoke, io=self.io, options=options or Options())


@dataclass(frozen=True)
class Caller:
    """`approves` is whether a yes in this client's own dialog counts as its user's."""

    scope: Scope
    approves: bool
