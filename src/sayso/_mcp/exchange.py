"""One HTTP request and its response, over ASGI."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso._api.access_tokens import Token
from sayso._http.incoming import (
    BodyTooLarge,
    Disconnected,
    Headers,
    Receive,
    Send,
    read_body,
    wait_for_disconnect,
)
from sayso._mcp import routing_headers, wire
from sayso._mcp.streams import Stream
from sayso._mcp.wire import Message, ProtocolError

#: Seconds between the keep-alive comments on an open stream. The client's token is checked again each time.
KEEP_ALIVE = 10.0
#: The HTTP status for each JSON-RPC error code in the stateless revision. It is needed when the server is a
#: child process, which gives no status.
STATUS_BY_CODE = {-32700: 400, -32600: 400, -32601: 404, -32020: 400, -32021: 400, -32022: 400}


class HttpError(ProtocolError):
    """A JSON-RPC error that is sent with a particular HTTP status."""

    def __init__(self, status: int, message: str, code: int = wire.INVALID_REQUEST, id: Any = None) -> None:
        super().__init__(code, message, id)
        self.status = status


@dataclass
class Exchange:
    """A request's headers and token, and the means to read its body and write its response."""

    headers: Headers
    receive: Receive
    send: Send
    token: Token | None = None
    stateless: bool = False
    #: The id of the session that this request opens.
    new_session_id: str | None = None

    async def body(self) -> bytes:
        try:
            return await read_body(self.headers, self.receive, wire.LONGEST_FROM_CLIENT)
        except Disconnected:
            raise HttpError(400, "the request was cut short") from None
        except BodyTooLarge:
            raise HttpError(
                413, f"the message is past the limit of {wire.LONGEST_FROM_CLIENT:,} bytes"
            ) from None

    async def start(self, status: int, headers: dict[str, str]) -> None:
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": status, "headers": pairs})

    async def write(self, data: bytes, more: bool = True) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": more})

    async def reply(self, status: int, message: Message | None = None, **headers: str) -> None:
        data = b"" if message is None else wire.encode(message)
        headers.update({"content-type": "application/json", "content-length": str(len(data))})
        await self.start(status, headers)
        await self.write(data, False)

    async def send_stream(
        self, stream: Stream, is_authorised: Callable[[], Awaitable[bool]], *, answer: bool
    ) -> bool:
        """Send a stream's messages while the client stays connected and authorised.

        `answer` says that the stream belongs to this request, so a lone response may go as plain JSON.
        Returns True if the client got the whole stream.
        """
        stream.reader = self
        stream.notify()
        writing = asyncio.ensure_future(self._write_stream(stream, is_authorised, answer))
        leaving = asyncio.ensure_future(wait_for_disconnect(self.receive))
        try:
            await asyncio.wait([writing, leaving], return_when=asyncio.FIRST_COMPLETED)
            return writing.done() and writing.result()
        finally:
            writing.cancel()
            leaving.cancel()
            if stream.reader is self:
                stream.reader = None
                stream.notify()

    async def _write_stream(
        self, stream: Stream, is_authorised: Callable[[], Awaitable[bool]], answer: bool
    ) -> bool:
        if answer:
            # Wait briefly for the first message. If it is the response, it decides the status.
            await _wait_for_messages(stream, 1.0)
            for _, first in stream.after(0)[:1]:
                if status := _plain_status(first, self.stateless):
                    await self.reply(status, first)
                    return True
        opened = {} if self.new_session_id is None else {routing_headers.SESSION: self.new_session_id}
        await self.start(200, {"content-type": "text/event-stream", "cache-control": "no-cache", **opened})
        # Older clients fail on an event with no data.
        primed = not self.stateless and self.headers.get(routing_headers.VERSION, "") >= "2025-11-25"
        priming = f"id: {stream.name}-{stream.read}\nretry: 1000\ndata: \n\n"
        await self.write(priming.encode() if primed else b":\n\n")
        due, whole = time.monotonic() + KEEP_ALIVE, False
        while stream.reader is self:
            for number, message in stream.after(stream.read):
                label = b"" if self.stateless else f"id: {stream.name}-{number}\n".encode()
                await self.write(label + b"event: message\ndata: " + wire.encode(message) + b"\n\n")
                stream.read = number
                stream.notify()
            if whole := stream.done and stream.read == stream.count:
                break
            await _wait_for_messages(stream, due - time.monotonic())
            if time.monotonic() >= due:
                due = time.monotonic() + KEEP_ALIVE
                if not await is_authorised():
                    break
                await self.write(b":\n\n")
        await self.write(b"", False)
        return whole


async def _wait_for_messages(stream: Stream, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            if stream.read == stream.count and not stream.done:
                await stream.wait_for_change()


def _plain_status(message: Message, stateless: bool) -> int | None:
    """The status with which to send a response as plain JSON, or None to send it in a stream."""
    if "method" in message:
        return None
    status, code = wire.status_of(message), wire.part(message, "error").get("code")
    if stateless:
        return status or (STATUS_BY_CODE.get(code, 200) if isinstance(code, int) else 200)
    return status if status is not None and status >= 400 else None
