"""A server at a URL, over streamable HTTP: its session, and resuming its streams.

A client on stdio can't be told that a session was lost. So the proxy keeps what the client said to set the
session up, and says it again when the server has forgotten.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from sayso._mcp import routing_headers, wire
from sayso._mcp.endpoint import (
    Endpoint,
    StreamPosition,
    is_stream,
    read_plain_response,
    read_stream,
)
from sayso._mcp.server import ConnectionFailed, Server, Unreachable
from sayso._mcp.wire import Body, Deliver, Message
from sayso._model.errors import SaysoError
from sayso._model.retry_after import retry_after
from sayso._model.text import warn

#: Seconds allowed for sending a message that gets no answer.
SEND_TIMEOUT = 10.0
#: Seconds allowed for setting up a new session, and for which a call's stream is polled while polls fail.
PATIENCE = 30.0
#: Statuses after which a stream may be there on a later try. 409 means that its last reader isn't gone yet.
_TEMPORARY = (408, 409, 425, 429, 500, 502, 503, 504)
_INITIALIZED = "notifications/initialized"

#: The session's id and protocol version, as headers. Each handshake makes a new one.
Session = dict[str, str]


class _SessionLost(Unreachable):
    """The server turned a request away unread, because it doesn't know the session."""


class Remote(Server):
    """A server that is reached over HTTP."""

    def __init__(
        self,
        endpoint: Endpoint,
        unsolicited: Deliver,
        ended: Callable[[], None],
    ) -> None:
        super().__init__(unsolicited, ended)
        self._endpoint = endpoint
        self._session: Session = {}
        self._handshake = asyncio.Lock()
        #: The client's `initialize`, and its later requests whose effect lasts as long as the session.
        self._hello: Message = {}
        self._settings: dict[str, Message] = {}
        self._listening: asyncio.Future[None] | None = None
        self._background: set[asyncio.Future[None]] = set()

    async def _exchange(self, message: Message, related: Deliver, schema: Any) -> Body:
        if wire.is_stateless(message):
            # Leaving this closes the stream, which is how such a request is cancelled.
            return await self._post(message, routing_headers.headers_for(message, schema), related)
        async with self._handshake:
            if message["method"] == "initialize":
                self._hello, self._settings = message, {}
                return await self._initialize(message, related)
            session = self._session
        try:
            try:
                body = await self._post_in(session, message, related)
            except _SessionLost:
                body = await self._post_in(await self._renew(session), message, related)
        except asyncio.CancelledError:
            self._spawn(self.send(wire.notification(wire.CANCELLED, {"requestId": message["id"]})))
            raise
        if "result" in body:
            self._remember(message)
        return body

    async def _initialize(self, message: Message, related: Deliver) -> Body:
        self._session = {}
        body = await self._post(message, self._session, related)
        if isinstance(version := wire.part(body, "result").get("protocolVersion"), str):
            self._session[routing_headers.VERSION] = version
        return body

    def _remember(self, request: Message) -> None:
        method, resource = request["method"], f"resource {wire.part(request, 'params').get('uri')}"
        if method == "logging/setLevel":
            self._settings[method] = request
        elif method == "resources/subscribe":
            self._settings[resource] = request
        elif method == "resources/unsubscribe":
            self._settings.pop(resource, None)

    async def _post_in(self, session: Session, message: Message, related: Deliver) -> Body:
        """Post a request in a session. Raises _SessionLost if the server has forgotten that."""
        body = await self._post(message, session, related)
        if routing_headers.SESSION not in session:
            return body
        status = wire.status_of(body)
        lost = status == 404 and wire.part(body, "error").get("code") != wire.METHOD_NOT_FOUND
        if status == 400:
            # Many servers say 400 where the specification says 404. Then a ping gets the very same error.
            ping = {"jsonrpc": "2.0", "id": next(self._ids), "method": "ping"}
            lost = await self._post(ping, session, self._unsolicited) == body
        if lost:
            raise _SessionLost(f"the server does not keep the session that it gave (HTTP {status})")
        return body

    async def _renew(self, lost: Session) -> Session:
        """Replace a lost session, unless another request has. If that fails, the next request tries again."""
        async with self._handshake:
            if self._session is not lost:
                return self._session
            try:
                async with asyncio.timeout(PATIENCE):
                    capabilities = await self._set_up_again(lost.get(routing_headers.VERSION))
            except BaseException as error:
                self._session = lost
                if isinstance(error, TimeoutError):
                    raise Unreachable("the server lost its session, and gave no new one in time") from None
                raise
            self.renewals += 1
            session = self._session
        for kind in ("tools", "prompts", "resources"):
            if wire.part(capabilities, kind).get("listChanged"):
                await self._unsolicited(wire.notification(f"notifications/{kind}/list_changed", {}))
        return session

    async def _set_up_again(self, version: str | None) -> dict[str, Any]:
        """Repeat the handshake and the client's settings. Return the server's capabilities."""
        body = await self._initialize({**self._hello, "id": next(self._ids)}, self._unsolicited)
        if "result" not in body:
            raise Unreachable(
                "the server lost its session and refused a new one, so the request was not made"
            )
        if self._session.get(routing_headers.VERSION) != version:
            why = "the server now speaks another revision of the protocol; connect again"
            asyncio.get_running_loop().call_soon(self._end, why)
            raise Unreachable(why)
        async with self._endpoint.open("POST", self._session, {"jsonrpc": "2.0", "method": _INITIALIZED}):
            pass
        await self._start_listening()
        for request in list(self._settings.values()):
            await self._post({**request, "id": next(self._ids)}, self._session, self._unsolicited)
        return wire.part(body, "result", "capabilities")

    async def _post(self, message: Message, headers: dict[str, str], related: Deliver) -> Body:
        position = StreamPosition()
        async with self._endpoint.open("POST", headers, message) as reply:
            if message["method"] == "initialize" and routing_headers.SESSION in reply.headers:
                self._session[routing_headers.SESSION] = reply.headers[routing_headers.SESSION]
            if not is_stream(reply):
                return await read_plain_response(reply, self._endpoint.hide)
            body = await read_stream(reply, position, related, message["id"], self._endpoint.hide)
        if body is None and position.event and not wire.is_stateless(message):
            await asyncio.sleep(position.delay)
            body = await self._poll(headers, position, related, message["id"])
        if body is None:
            raise Unreachable("the server ended its stream with no answer; it may or may not have acted")
        return body

    async def _poll(
        self,
        session: Session,
        position: StreamPosition,
        deliver: Deliver,
        id: Any,
        opened: asyncio.Event | None = None,
    ) -> Body | None:
        """Read a stream, opening it again whenever it ends, until the answer to request `id` comes.

        Return None once the server no longer offers the stream. A request's stream is also given up after
        PATIENCE seconds of failures; one that merely has nothing new never is.
        """
        failures, last_read = 0, time.monotonic()
        while not self.gone:
            resumed = {"last-event-id": position.event} if position.event else {}
            failures, asked = failures + 1, None
            with suppress(ConnectionFailed):
                async with self._endpoint.open("GET", {**session, **resumed}) as reply:
                    if opened is not None:
                        opened.set()
                    if is_stream(reply):
                        body = await read_stream(reply, position, deliver, id, self._endpoint.hide)
                        if body is not None:
                            return body
                        failures, last_read = 0, time.monotonic()
                    elif reply.status_code in _TEMPORARY:
                        asked = retry_after(reply.headers.get("retry-after"))
                    else:
                        return None
            if failures and id is not None and time.monotonic() - last_read > PATIENCE + position.delay:
                return None
            backoff = min(position.delay * 2 ** min(failures, 16), 60 if id is None else 5)
            await asyncio.sleep(max(position.delay, backoff, min(asked or 0, 300)))
        return None

    async def send(self, message: Message) -> None:
        headers = await self._headers_for(message)
        try:
            async with asyncio.timeout(SEND_TIMEOUT), self._endpoint.open("POST", headers, message):
                pass
        except (SaysoError, TimeoutError) as error:
            warn(f"a message did not reach the server: {str(error) or 'it took too long'}")
        if message.get("method") == _INITIALIZED:
            await self._start_listening()

    async def _headers_for(self, message: Message) -> dict[str, str]:
        if wire.is_stateless(message):
            return routing_headers.headers_for(message, None)
        if "method" not in message:
            return self._session  # The handshake itself may be waiting for this response.
        async with self._handshake:
            return self._session

    async def _start_listening(self) -> None:
        if self._listening is not None:
            self._listening.cancel()
        opened = asyncio.Event()
        self._listening = self._spawn(self._listen(self._session, opened))
        # What the server sends before this stream is open is lost.
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), 0.5)

    async def _listen(self, session: Session, opened: asyncio.Event) -> None:
        """Read the server's stream of unsolicited messages, for as long as it offers one."""
        position = StreamPosition()
        while True:
            with suppress(SaysoError):
                await self._poll(session, position, self._unsolicited, None, opened)
                return
            await asyncio.sleep(SEND_TIMEOUT)

    def _spawn(self, work: Awaitable[None]) -> asyncio.Future[None]:
        task = asyncio.ensure_future(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def close(self) -> None:
        self.gone = self.gone or "the proxy is closing"
        if routing_headers.SESSION in self._session:
            with suppress(SaysoError, TimeoutError):
                async with asyncio.timeout(1), self._endpoint.open("DELETE", self._session):
                    pass
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self._endpoint.close()
