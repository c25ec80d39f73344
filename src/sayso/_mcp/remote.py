"""A server at a URL, over streamable HTTP."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from sayso._http.origins import is_loopback
from sayso._mcp import routing_headers, wire
from sayso._mcp.server import Server, Unreachable
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError
from sayso._model.errors import SaysoError
from sayso._model.text import warn

EVENTS = "text/event-stream"
#: Seconds allowed for connecting, and for sending a message that gets no answer.
SEND_TIMEOUT = 10.0
#: How often a broken stream is resumed with nothing new arriving.
RESUMPTIONS = 3


@dataclass
class _StreamPosition:
    """How far a stream has been read, and how long the server wants a client to wait before resuming."""

    event: str = ""
    delay: float = 1.0


class Remote(Server):
    """A server that is reached over HTTP.

    `headers` is called for each request to get the user's own headers. Redirects are not followed, so those
    headers never reach another host.
    """

    def __init__(
        self,
        url: str,
        headers: Callable[[], Awaitable[dict[str, str]]],
        unsolicited: Deliver,
        ended: Callable[[], None],
    ) -> None:
        super().__init__(unsolicited, ended)
        self._url = url
        self._own_headers = headers
        self._client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=SEND_TIMEOUT),
            limits=httpx2.Limits(max_connections=None),
            trust_env=not is_loopback(httpx2.URL(url).host),
        )
        #: The session id and protocol version from the handshake, as headers.
        self._session: dict[str, str] = {}
        self._handshake = asyncio.Lock()
        self._background: set[asyncio.Future[None]] = set()

    @asynccontextmanager
    async def _open(
        self, verb: str, headers: dict[str, str], message: Message | None = None
    ) -> AsyncIterator[httpx2.Response]:
        sent = {"accept": EVENTS if verb == "GET" else f"application/json, {EVENTS}", **headers}
        if message is not None:
            sent["content-type"] = "application/json"
        sent = {**await self._own_headers(), **sent}
        content = None if message is None else wire.encode(message)
        try:
            async with self._client.stream(verb, self._url, headers=sent, content=content) as reply:
                yield reply
        except (httpx2.HTTPError, UnicodeError) as error:
            # Give only the type of other errors, because their text can quote a header's value.
            plain = isinstance(error, httpx2.ConnectError | httpx2.SSEError)
            cause = str(error) if plain else type(error).__name__
            raise Unreachable(f"the connection to the server failed: {cause}") from None

    async def _exchange(self, message: Message, related: Deliver, schema: Any) -> Body:
        if wire.is_stateless(message):
            # Leaving this closes the stream, which is how such a request is cancelled.
            return await self._post(message, routing_headers.headers_for(message, schema), related)
        async with self._handshake:
            if message["method"] == "initialize":
                self._session = {}
                body = await self._post(message, {}, related)
                if isinstance(version := wire.part(body, "result").get("protocolVersion"), str):
                    self._session[routing_headers.VERSION] = version
                return body
        try:
            return await self._post(message, self._session, related)
        except asyncio.CancelledError:
            self._spawn(self.send(wire.notification(wire.CANCELLED, {"requestId": message["id"]})))
            raise

    async def _post(self, message: Message, headers: dict[str, str], related: Deliver) -> Body:
        position = _StreamPosition()
        async with self._open("POST", headers, message) as reply:
            if message["method"] == "initialize" and routing_headers.SESSION in reply.headers:
                self._session[routing_headers.SESSION] = reply.headers[routing_headers.SESSION]
            if reply.status_code == 404 and routing_headers.SESSION in headers:
                why = "the server has ended the session; connect again"
                asyncio.get_running_loop().call_soon(self._end, why)
                return wire.with_status(wire.failure(wire.INTERNAL_ERROR, why), 404)
            if not _is_stream(reply):
                return await _read_plain_response(reply)
            body = await self._follow(reply, position, related, message["id"])
        tries = 0
        while body is None and position.event and tries < RESUMPTIONS and not wire.is_stateless(message):
            await asyncio.sleep(position.delay)
            reached = position.event
            async with self._open("GET", {**self._session, "last-event-id": reached}) as reply:
                if not _is_stream(reply):
                    break
                body = await self._follow(reply, position, related, message["id"])
            tries = tries + 1 if position.event == reached else 0
        if body is None:
            raise Unreachable("the server ended its stream with no answer; it may or may not have acted")
        return body

    async def _follow(
        self, reply: httpx2.Response, position: _StreamPosition, deliver: Deliver, id: Any
    ) -> Body | None:
        """Deliver a stream's messages until the answer to request `id` comes, and return that.

        Answers to other requests are dropped, because they would bypass the checks on results.
        """
        with suppress(httpx2.ReadError, httpx2.RemoteProtocolError):
            events = aiter(httpx2.EventSource(reply, max_event_size=wire.LONGEST_FROM_SERVER))
            async for event in events:
                position.event = event.id or position.event
                if event.retry is not None:
                    position.delay = min(max(event.retry / 1000, 0.01), 60)
                if event.event != "message" or not event.data.strip():
                    continue
                try:
                    message = wire.decode(event.data.encode())
                except ProtocolError as error:
                    raise Unreachable(f"the server's answer can't be read: {error}") from None
                if "method" in message:
                    await deliver(message)
                elif id is not None and message.get("id") in (id, None):
                    # Only a connection that was read to its end can be used again.
                    with suppress(TimeoutError, httpx2.HTTPError):
                        async with asyncio.timeout(0.02):
                            await anext(events, None)
                    return wire.body_of(message)
        return None

    async def send(self, message: Message) -> None:
        async with self._handshake:
            stateless = wire.is_stateless(message)
            headers = routing_headers.headers_for(message, None) if stateless else self._session
        try:
            async with asyncio.timeout(SEND_TIMEOUT), self._open("POST", headers, message):
                pass
        except (SaysoError, TimeoutError) as error:
            warn(f"a message did not reach the server: {str(error) or 'it took too long'}")
        if message.get("method") == "notifications/initialized":
            opened = asyncio.Event()
            self._spawn(self._listen(opened))
            # What the server sends before this stream is open is lost.
            with suppress(TimeoutError):
                await asyncio.wait_for(opened.wait(), 0.5)

    async def _listen(self, opened: asyncio.Event) -> None:
        """Read the server's stream of unsolicited messages, for as long as it offers one."""
        position, failures = _StreamPosition(), 0
        while not self.gone:
            resumed = {"last-event-id": position.event} if position.event else {}
            try:
                async with self._open("GET", {**self._session, **resumed}) as reply:
                    opened.set()
                    if not _is_stream(reply):
                        return
                    failures = 0
                    await self._follow(reply, position, self._unsolicited, None)
            except SaysoError:
                failures += 1
            await asyncio.sleep(min(position.delay * 2 ** min(failures, 16), 60))

    def _spawn(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def close(self) -> None:
        self.gone = self.gone or "the proxy is closing"
        if routing_headers.SESSION in self._session:
            with suppress(SaysoError, TimeoutError):
                async with asyncio.timeout(1), self._open("DELETE", self._session):
                    pass
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self._client.aclose()


def _is_stream(reply: httpx2.Response) -> bool:
    return reply.is_success and reply.headers.get("content-type", "").lower().startswith(EVENTS)


async def _read_plain_response(reply: httpx2.Response) -> Body:
    """Read a response that isn't a stream.

    An error keeps its status and body, since clients work out a server's protocol revision from them.
    """
    data, status = bytearray(), reply.status_code
    async for chunk in reply.aiter_bytes():
        data += chunk
        if len(data) > wire.LONGEST_FROM_SERVER:
            raise Unreachable(f"the server's answer is past the limit of {wire.LONGEST_FROM_SERVER:,} bytes")
    if status in (401, 403):
        # Don't pass this status on, or the client would try to sign in to the proxy.
        raise Unreachable(f"the server refused the proxy with HTTP {status}; check its --header")
    if reply.is_redirect:
        raise Unreachable("the server answered with a redirect, which isn't followed; give its final --url")
    try:
        body = wire.body_of(wire.decode(bytes(data)))
    except ProtocolError:
        body = {}
    if not body and reply.is_success:
        raise Unreachable(f"the server's answer, with HTTP {status}, is not a JSON-RPC response")
    code = wire.INVALID_REQUEST if status < 500 else wire.INTERNAL_ERROR
    return wire.with_status(body or wire.failure(code, f"the server answered HTTP {status}"), status)
