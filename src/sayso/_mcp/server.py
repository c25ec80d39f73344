"""The server's end of a relay, however it is reached."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from sayso._mcp import wire
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError


class Unreachable(ProtocolError):
    """The server gave no usable answer. It may or may not have acted."""

    def __init__(self, message: str) -> None:
        super().__init__(wire.INTERNAL_ERROR, message)


class ConnectionFailed(Unreachable):
    """The network failed, so a later try may work."""


class Server:
    """A connection to an MCP server.

    The proxy gives each request an id of its own, so the server can answer only those that it was sent.
    `unsolicited` receives the server's messages that belong to no request. `ended` is called once, when the
    server is gone for good, and `gone` then says why.
    """

    gone: str | None = None
    #: How often the server has lost its session. It may have been replaced each time, with other tools.
    renewals = 0

    def __init__(self, unsolicited: Deliver, ended: Callable[[], None]) -> None:
        self._unsolicited = unsolicited
        self._ended = ended
        self._ids = itertools.count(1)

    async def request(self, message: Message, related: Deliver, schema: Any = None) -> Body:
        """Send a request and return the answer. Cancelling this cancels the request.

        `related` receives the server's other messages about it. `schema` is the called tool's input schema.
        """
        if self.gone:
            raise Unreachable(self.gone)
        theirs, ours = message.get("id"), next(self._ids)
        if message["method"] != "subscriptions/listen":
            return await self._exchange({**message, "id": ours}, related, schema)

        def renumber(carrier: dict[str, Any]) -> None:
            if wire.SUBSCRIPTION in wire.part(carrier, "_meta"):
                carrier["_meta"][wire.SUBSCRIPTION] = theirs
            if carrier.get("requestId") == ours:
                carrier["requestId"] = theirs

        async def renumbered(event: Message) -> None:
            renumber(wire.part(event, "params"))
            await related(event)

        body = await self._exchange({**message, "id": ours}, renumbered, schema)
        renumber(wire.part(body, "result"))
        return body

    def _end(self, why: str) -> None:
        if self.gone is None:
            self.gone = why
            self._ended()

    async def start(self) -> None:
        """Start the server. This never raises: if the server can't be started, `gone` says why."""

    async def _exchange(self, message: Message, related: Deliver, schema: Any) -> Body:
        raise NotImplementedError

    async def send(self, message: Message) -> None:
        """Pass on a notification or a response."""
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError
