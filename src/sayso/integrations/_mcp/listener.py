"""Serving clients over streamable HTTP."""

from __future__ import annotations

import asyncio
import os
import socket
import sys
import time
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import uvicorn

from sayso._model.call import Scope
from sayso._model.digest import new_id
from sayso._model.errors import InputError, StoreError
from sayso._model.text import warn
from sayso._store import tokens
from sayso.integrations._mcp import mirrors, wire
from sayso.integrations._mcp.addresses import host_of, is_loopback
from sayso.integrations._mcp.proxy import Caller, Proxy
from sayso.integrations._mcp.streams import Session, Stream
from sayso.integrations._mcp.wire import Message, ProtocolError

PATH = "/mcp"
#: Each session can have a server process of its own. At the limit, the longest idle makes room.
MOST_SESSIONS = 128
#: Seconds until an idle session ends, and until a silent stream gets a comment and its token a check.
IDLE = 3600.0
QUIET = 10.0
_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
#: The statuses that the stateless revision gives to errors, for servers that aren't reached by HTTP.
_STATUS = {-32700: 400, -32600: 400, -32601: 404, -32020: 400, -32021: 400, -32022: 400}

Event = MutableMapping[str, Any]


class _Turned(ProtocolError):
    """A request that is turned away with an HTTP status."""

    def __init__(self, status: int, message: str, code: int = wire.INVALID_REQUEST, id: Any = None) -> None:
        super().__init__(code, message, id)
        self.status = status


@dataclass
class _Exchange:
    headers: dict[str, str]
    receive: Callable[[], Awaitable[Event]]
    send: Callable[[Event], Awaitable[None]]
    token: tokens.Token | None = None

    async def body(self) -> bytes:
        data, more, declared = bytearray(), True, self.headers.get("content-length", "")
        size = int(declared) if declared.isdecimal() else 0
        while more and size <= wire.LONGEST_FROM_CLIENT:
            event = await self.receive()
            if event["type"] != "http.request":
                raise _Turned(400, "the request was cut short")
            data += event.get("body", b"")
            more, size = event.get("more_body", False), len(data)
        if size > wire.LONGEST_FROM_CLIENT:
            raise _Turned(413, f"the message is past the limit of {wire.LONGEST_FROM_CLIENT:,} bytes")
        return bytes(data)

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

    async def departure(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass


class Listener:
    """An ASGI application. Unless it is `guarded`, a client with no token acts as this account."""

    def __init__(self, proxy: Proxy, guarded: bool) -> None:
        self._proxy, self._guarded = proxy, guarded
        #: By session id, or by token for stateless requests.
        self._sessions: dict[object, Session] = {}
        self._closing: set[asyncio.Future[None]] = set()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
            return
        headers: dict[str, str] = {}
        for name, value in ((n.decode("latin-1"), v.decode("latin-1")) for n, v in scope["headers"]):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        exchange = _Exchange(headers, receive, send)
        try:
            self._check_origin(headers)
            if scope["path"].rstrip("/") != PATH:
                raise _Turned(404, f"the proxy is at {PATH}")
            exchange.token = await self._identify(headers)
            await self._handle(scope["method"], exchange)
        except ProtocolError as error:
            status = error.status if isinstance(error, _Turned) else _STATUS.get(error.code, 503)
            extra = {401: {"www-authenticate": "Bearer"}, 405: {"allow": "POST, GET, DELETE"}}.get(status, {})
            await exchange.reply(status, wire.response(error.id, error.body()), **extra)

    async def _live(self, receive: Any, send: Any) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        shutdown = asyncio.ensure_future(receive())
        while not (await asyncio.wait([shutdown], timeout=60))[0]:
            for key, session in list(self._sessions.items()):
                if session.idle and time.monotonic() - session.used > IDLE:
                    self._drop(key)
        for key in list(self._sessions):
            self._drop(key)
        await asyncio.gather(*self._closing)
        await send({"type": "lifespan.shutdown.complete"})

    def _check_origin(self, headers: dict[str, str]) -> None:
        """A web page must not reach the proxy, also not under a name of its own that points here."""
        if "origin" in headers and not is_loopback(host_of(headers["origin"])):
            raise _Turned(403, "requests from web pages on other hosts aren't served")
        if not self._guarded and not is_loopback(host_of(f"//{headers.get('host', '')}")):
            raise _Turned(403, "without --require-token, the proxy answers only to a loopback name")

    async def _identify(self, headers: dict[str, str]) -> tokens.Token | None:
        if "authorization" not in headers and not self._guarded:
            return None
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        read = self._proxy.settings.database.read
        try:
            token: tokens.Token | None = await self._proxy.io.run(read, tokens.identify, secret.strip())
        except StoreError as error:
            warn(str(error))
            raise _Turned(503, "tokens can't be checked just now", wire.INTERNAL_ERROR) from None
        if token is None or scheme.lower() != "bearer":
            raise _Turned(401, "send `Authorization: Bearer TOKEN`, with a token from `sayso token add`")
        if token.kind == "viewer":
            raise _Turned(403, "a viewer's token can't make calls")
        return token

    async def _handle(self, verb: str, exchange: _Exchange) -> None:
        if verb == "POST":
            await self._post(exchange)
            return
        if verb not in ("GET", "DELETE") or mirrors.SESSION not in exchange.headers:
            raise _Turned(405, "send messages with POST")
        session = self._session(exchange, None)
        if verb == "DELETE":
            self._drop(exchange.headers[mirrors.SESSION])
            await exchange.reply(200)
            return
        name, _, number = exchange.headers.get("last-event-id", "").partition("-")
        stream = session.streams.get(name or "0")
        if stream is None or (name and not (number.isascii() and number.isdecimal() and len(number) < 19)):
            raise _Turned(400, "that stream can't be resumed")
        stream.read = min(int(number), stream.count) if name else stream.read
        await self._carry(exchange, session, stream, {})

    async def _post(self, exchange: _Exchange) -> None:
        headers = exchange.headers
        if not headers.get("content-type", "").lower().startswith("application/json"):
            raise _Turned(415, "the Content-Type must be application/json")
        message = wire.decode(await exchange.body())
        id, opened = message.get("id"), {}
        stateless = mirrors.SESSION not in headers and (
            wire.is_stateless(message)
            or headers.get(mirrors.VERSION, "2025-03-26") not in _HANDSHAKE_VERSIONS
        )
        if message.get("method") == "initialize" and id is not None and not wire.is_stateless(message):
            stateless, opened = False, {mirrors.SESSION: os.urandom(24).hex()}
            session = self._open(opened[mirrors.SESSION], exchange.token)
        elif stateless:
            session = self._stateless(exchange, message)
        else:
            session = self._session(exchange, id)
        await asyncio.shield(session.started)
        session.used = time.monotonic()
        if not wire.is_request(message):
            await session.relay.take(message)
            await exchange.reply(202)
            return
        stream = session.new_stream()
        try:
            task = session.relay.begin(message, stream.put, alone=stateless)
        except ProtocolError:
            del session.streams[stream.name]
            raise
        task.add_done_callback(lambda _: stream.finish())
        if message["method"] != "subscriptions/listen":
            session.working.append(stream)
            task.add_done_callback(lambda _: session.working.remove(stream))
        try:
            await self._carry(exchange, session, stream, opened, stateless=stateless, eager=False)
        finally:
            if stateless:
                # Closing the stream is how such a request is cancelled.
                task.cancel()
                session.streams.pop(stream.name, None)
            elif opened and not stream.succeeded:
                self._drop(opened[mirrors.SESSION])

    def _stateless(self, exchange: _Exchange, message: Message) -> Session:
        key = ("stateless", exchange.token)
        session = self._sessions.get(key)
        if wire.is_request(message):
            if not wire.is_stateless(message):
                raise _Turned(400, f"params._meta lacks {wire.VERSION}", wire.INVALID_PARAMS, message["id"])
            tool = f"{self._proxy.name}.{message['params'].get('name')}"
            known = (
                session.relay.catalog.definition(tool) if session and message["method"] == wire.CALL else {}
            )
            if name := mirrors.mismatch(message, exchange.headers, known.get("inputSchema")):
                raise _Turned(
                    400, f"the header {name} doesn't match the body", wire.HEADER_MISMATCH, message["id"]
                )
        return session or self._open(key, exchange.token)

    def _session(self, exchange: _Exchange, id: Any) -> Session:
        if mirrors.SESSION not in exchange.headers:
            raise _Turned(400, "the header Mcp-Session-Id is missing; start with initialize", id=id)
        session = self._sessions.get(exchange.headers[mirrors.SESSION])
        if session is None or session.owner != exchange.token:
            raise _Turned(404, "there is no such session; start again with initialize", id=id)
        return session

    def _open(self, key: object, token: tokens.Token | None) -> Session:
        if len(self._sessions) >= MOST_SESSIONS:
            idle = [other for other, session in self._sessions.items() if session.idle]
            if not idle:
                raise _Turned(503, f"{MOST_SESSIONS} sessions are in use already", wire.INTERNAL_ERROR)
            self._drop(min(idle, key=lambda other: self._sessions[other].used))
        proxy, scope = self._proxy, self._proxy.scope
        if token is not None:
            scope = Scope(
                user=token.user, roles=token.roles, tenant=token.tenant, agent=token.agent or scope.agent
            )
        # A stateless caller's session lasts as long as the process, also if its server is started again.
        name = new_id() if isinstance(key, str) else proxy.settings.id + (f"-{token.name}" if token else "")
        scope = scope.replace(run=new_id(), session=scope.session or f"mcp-{name}")
        caller = Caller(scope, proxy.dialogs and (token is None or token.kind == "approver"))

        def ended() -> None:
            if self._sessions.get(key) is session:
                warn(session.relay.server.gone or "")
                self._drop(key)

        session = self._sessions[key] = Session(proxy, caller, token, ended)
        return session

    def _drop(self, key: object) -> None:
        if session := self._sessions.pop(key, None):
            closing = asyncio.ensure_future(session.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    async def _carry(
        self,
        exchange: _Exchange,
        session: Session,
        stream: Stream,
        opened: dict[str, str],
        *,
        stateless: bool = False,
        eager: bool = True,
    ) -> None:
        """Write a stream to the client, until it ends or the client leaves."""
        stream.reader = exchange
        stream.stir()
        writing = asyncio.ensure_future(self._write(exchange, session, stream, opened, stateless, eager))
        leaving = asyncio.ensure_future(exchange.departure())
        try:
            await asyncio.wait([writing, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            writing.cancel()
            leaving.cancel()
            session.used = time.monotonic()
            if stream.reader is exchange:
                stream.reader = None
                stream.stir()

    async def _write(
        self,
        exchange: _Exchange,
        session: Session,
        stream: Stream,
        opened: dict[str, str],
        stateless: bool,
        eager: bool,
    ) -> None:
        if not eager:
            # The status depends on the answer, if that is the first thing to come.
            await _news(stream, 1.0)
            first = stream.after(0)[0][1] if stream.count else None
            status = first and _status_alone(first, stateless)
            if first and status:
                session.streams.pop(stream.name, None)
                await exchange.reply(status, first)
                return
        await exchange.start(
            200, {"content-type": "text/event-stream", "cache-control": "no-cache", **opened}
        )
        # Older clients fail on an event with no data.
        primed = not stateless and exchange.headers.get(mirrors.VERSION, "") >= "2025-11-25"
        priming = f"id: {stream.name}-{stream.read}\nretry: 1000\ndata: \n\n"
        await exchange.write(priming.encode() if primed else b":\n\n")
        due = time.monotonic() + QUIET
        while stream.reader is exchange:
            for number, message in stream.after(stream.read):
                label = b"" if stateless else f"id: {stream.name}-{number}\n".encode()
                await exchange.write(label + b"event: message\ndata: " + wire.encode(message) + b"\n\n")
                stream.read = number
                stream.stir()
            if stream.done and stream.read == stream.count:
                session.streams.pop(stream.name, None)
                break
            await _news(stream, due - time.monotonic())
            if time.monotonic() >= due:
                due = time.monotonic() + QUIET
                if exchange.token is not None and not await self._still_holds(exchange):
                    break
                await exchange.write(b":\n\n")
        await exchange.write(b"", False)

    async def _still_holds(self, exchange: _Exchange) -> bool:
        """A revoked token's sessions end, with their held calls and open streams."""
        try:
            await self._identify(exchange.headers)
        except _Turned as turned:
            if turned.status == 401:
                for key in [key for key, one in self._sessions.items() if one.owner == exchange.token]:
                    self._drop(key)
                return False
        return True


async def _news(stream: Stream, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            if stream.read == stream.count and not stream.done:
                await stream.change()


def _status_alone(message: Message, stateless: bool) -> int | None:
    """The status with which an answer goes as plain JSON, or None if it goes in a stream."""
    if "method" in message:
        return None
    status, code = wire.status_of(message), wire.part(message, "error").get("code")
    if stateless:
        return status or (_STATUS.get(code, 200) if isinstance(code, int) else 200)
    return status if status is not None and status >= 400 else None


def _bind(host: str, port: int) -> socket.socket:
    family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    listening = socket.socket(family, kind, protocol)
    if sys.platform != "win32":
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listening.bind(address)
    listening.listen(512)
    return listening


def serve(proxy: Proxy, host: str, port: int, require_token: bool) -> None:
    guarded = require_token or not is_loopback(host)
    if guarded and all(token.kind == "viewer" for token in proxy.settings.database.read(tokens.tokens)):
        raise InputError("clients of this address need named tokens; make one with `sayso token add NAME`")
    try:
        listening = _bind(host, port)
    except OSError as error:
        raise InputError(f"can't listen on {host}:{port}: {error.strerror}") from None
    name = f"[{host}]" if ":" in host else host
    print(
        f"sayso: listening at http://{name}:{listening.getsockname()[1]}{PATH}", file=sys.stderr, flush=True
    )
    config = uvicorn.Config(
        Listener(proxy, guarded),
        lifespan="on",
        ws="none",
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listening])
