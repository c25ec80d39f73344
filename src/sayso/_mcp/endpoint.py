"""Single HTTP requests to a server at a URL, and reading their responses. `remote.py` has the session."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from sayso._http.origins import is_loopback
from sayso._mcp import server_messages, wire
from sayso._mcp.credentials import Credentials
from sayso._mcp.server import ConnectionFailed, Unreachable
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError

EVENTS = "text/event-stream"
CONNECT_TIMEOUT = 10.0
MOST_REDIRECTS = 5

Hide = Callable[[Message], Message]


@dataclass
class StreamPosition:
    """How far a stream has been read, and how long the server wants a client to wait before resuming."""

    event: str = ""
    delay: float = 1.0


class Endpoint:
    """The server's URL. `headers` is called for each request, to get the user's own headers.

    There are no `credentials` if those headers have an Authorization.
    """

    def __init__(
        self, url: str, headers: Callable[[], Awaitable[dict[str, str]]], credentials: Credentials | None
    ) -> None:
        self._url, self._credentials = url, credentials
        self._own_headers = headers
        self._client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            limits=httpx2.Limits(max_connections=None),
            trust_env=not is_loopback(httpx2.URL(url).host),
        )

    @asynccontextmanager
    async def open(
        self, verb: str, headers: dict[str, str], message: Message | None = None
    ) -> AsyncIterator[httpx2.Response]:
        sent = {"accept": EVENTS if verb == "GET" else f"application/json, {EVENTS}", **headers}
        if message is not None:
            sent["content-type"] = "application/json"
        sent = {**await self._own_headers(), **sent}
        content = None if message is None else wire.encode(message)

        async def send(more: dict[str, str]) -> httpx2.Response:
            request = self._client.build_request(verb, self._url, headers=sent | more, content=content)
            reply = await self._client.send(request, stream=True)
            for _ in range(MOST_REDIRECTS):
                if reply.next_request is None or not _may_follow(reply.request, reply.next_request):
                    break
                await reply.aclose()
                reply = await self._client.send(reply.next_request, stream=True)
            return reply

        try:
            reply = await (self._credentials.send(send) if self._credentials else send({}))
            async with aclosing(reply):
                yield reply
        except (httpx2.HTTPError, UnicodeError) as error:
            # Give only the type of other errors, because their text can quote a header's value.
            plain = isinstance(error, httpx2.ConnectError | httpx2.SSEError)
            cause = str(error) if plain else type(error).__name__
            kind = Unreachable if isinstance(error, httpx2.SSEError) else ConnectionFailed
            raise kind(f"the connection to the server failed: {cause}") from None

    def hide(self, message: Any) -> Any:
        """Mask a login's tokens in what the server said."""
        return self._credentials.hide(message) if self._credentials else message

    async def close(self) -> None:
        await self._client.aclose()


def _may_follow(sent: httpx2.Request, redirected: httpx2.Request) -> bool:
    """Whether a redirect keeps the message, and keeps the user's headers with the server they are for."""
    old, new = sent.url, redirected.url
    same = (old.scheme, old.port) == (new.scheme, new.port)
    upgraded = (old.scheme, old.port, new.scheme, new.port) == ("http", None, "https", None)
    return (
        redirected.method == sent.method
        and new.host == old.host
        and new.userinfo in (b"", old.userinfo)
        and (same or upgraded)
    )


async def read_stream(
    reply: httpx2.Response, position: StreamPosition, deliver: Deliver, id: Any, hide: Hide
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
            try:
                message = server_messages.read(event.data.encode()) if event.event == "message" else None
            except ProtocolError as error:
                if id is not None and error.id in (id, None):
                    raise Unreachable(f"the server's answer can't be read: {error}") from None
                continue
            if message is None:
                continue
            if "method" in (message := hide(message)):
                await deliver(message)
            elif id is not None and message.get("id") in (id, None):
                # Only a connection that was read to its end can be used again.
                with suppress(TimeoutError, httpx2.HTTPError):
                    async with asyncio.timeout(0.02):
                        await anext(events, None)
                return wire.body_of(message)
    return None


def is_stream(reply: httpx2.Response) -> bool:
    return reply.is_success and reply.headers.get("content-type", "").lower().startswith(EVENTS)


async def read_plain_response(reply: httpx2.Response, hide: Hide) -> Body:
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
        raise Unreachable(
            f"the server answered with a redirect (HTTP {status}), and only a 307 or 308 within its own"
            " origin is followed; give its final --url"
        )
    try:
        body = wire.body_of(hide(server_messages.read(bytes(data)) or {}))
    except ProtocolError:
        body = {}
    if not body and reply.is_success:
        raise Unreachable(f"the server's answer, with HTTP {status}, is not a JSON-RPC response")
    code = wire.INVALID_REQUEST if status < 500 else wire.INTERNAL_ERROR
    return wire.with_status(body or wire.failure(code, f"the server answered HTTP {status}"), status)
