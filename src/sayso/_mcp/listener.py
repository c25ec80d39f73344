"""Serving clients over streamable HTTP."""

from __future__ import annotations

import asyncio
import os
import sys
import time
from typing import Any

from sayso._api.access_tokens import Token, any_token_can_call, find_token, tenant_scoped_name
from sayso._http import incoming, server
from sayso._http.origins import is_local_origin, is_loopback, requested_host
from sayso._mcp import routing_headers, wire
from sayso._mcp.exchange import STATUS_BY_CODE, Exchange, HttpError
from sayso._mcp.proxy import Caller, Proxy
from sayso._mcp.streams import Session, Stream
from sayso._mcp.wire import Message, ProtocolError
from sayso._model.digest import new_id
from sayso._model.errors import InputError, StoreError
from sayso._model.text import url_host, warn

PATH = "/mcp"
HEALTH_PATH = "/health"
#: Each session can have a server process of its own. At this limit, the session that has been idle longest is
#: ended to make room.
MOST_SESSIONS = 128
#: Seconds until an idle session ends.
IDLE_TIMEOUT = 3600.0
_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


class Listener:
    """The proxy's ASGI application. Unless it `needs_token`, a client with none acts as this account."""

    def __init__(self, proxy: Proxy, needs_token: bool) -> None:
        self._proxy, self._needs_token = proxy, needs_token
        #: The sessions by their ids. The one for a token's stateless requests is keyed by that token.
        self._sessions: dict[object, Session] = {}
        self._closing: set[asyncio.Future[None]] = set()

    async def __call__(self, scope: incoming.Scope, receive: incoming.Receive, send: incoming.Send) -> None:
        headers = incoming.read_headers(scope)
        exchange = Exchange(headers, receive, send)
        if scope["path"] == HEALTH_PATH and scope["method"] in ("GET", "HEAD"):
            # A load balancer asks under any name and with no token. The answer tells it nothing else.
            await exchange.reply(200, {"ok": True})
            return
        try:
            self._check_origin(headers)
            if scope["path"].rstrip("/") != PATH:
                raise HttpError(404, f"the proxy is at {PATH}")
            exchange.token = await self._identify(headers)
            await self._handle(scope["method"], exchange)
        except ProtocolError as error:
            status = error.status if isinstance(error, HttpError) else STATUS_BY_CODE.get(error.code, 503)
            extra = {401: incoming.CHALLENGE, 405: {"allow": "POST, GET, DELETE"}}.get(status, {})
            await exchange.reply(status, wire.response(error.id, error.body()), **extra)

    def sweep(self) -> None:
        """End the sessions that have been idle for too long."""
        for key, session in list(self._sessions.items()):
            if session.idle and time.monotonic() - session.used > IDLE_TIMEOUT:
                self._drop(key)

    async def stop(self) -> None:
        """End every session, since the server would otherwise wait for their streams."""
        for key in list(self._sessions):
            self._drop(key)
        await asyncio.gather(*self._closing)

    def _check_origin(self, headers: incoming.Headers) -> None:
        """Keep other sites' pages out, including one that has pointed its own name at loopback."""
        if not is_local_origin(headers):
            raise HttpError(403, "requests from web pages on other hosts aren't served")
        if not self._needs_token and not is_loopback(requested_host(headers)):
            raise HttpError(403, "without --require-token, the proxy answers only to a loopback name")

    async def _identify(self, headers: incoming.Headers) -> Token | None:
        if "authorization" not in headers and not self._needs_token:
            return None
        secret = incoming.bearer_secret(headers.get("authorization", "")) or ""
        database = self._proxy.gateway.settings.database
        try:
            token: Token | None = await self._proxy.io.run(find_token, database, secret)
        except StoreError as error:
            warn(str(error))
            raise HttpError(503, "tokens can't be checked just now", wire.INTERNAL_ERROR) from None
        if token is None:
            raise HttpError(
                401, "send `Authorization: Bearer TOKEN`, with an unexpired token from `sayso token add`"
            )
        if token.kind == "viewer":
            raise HttpError(403, "a viewer's token can't make calls")
        return token

    async def _handle(self, verb: str, exchange: Exchange) -> None:
        if verb == "POST":
            await self._post(exchange)
            return
        if verb not in ("GET", "DELETE") or routing_headers.SESSION not in exchange.headers:
            raise HttpError(405, "send messages with POST")
        session = self._session(exchange, None)
        if verb == "DELETE":
            self._drop(exchange.headers[routing_headers.SESSION])
            await exchange.reply(200)
            return
        name, _, number = exchange.headers.get("last-event-id", "").partition("-")
        stream = session.streams.get(name or "0")
        if stream is None or (name and not (number.isascii() and number.isdecimal() and len(number) < 19)):
            raise HttpError(400, "that stream can't be resumed")
        stream.read = min(int(number), stream.count) if name else stream.read
        await self._send_stream(exchange, session, stream, answer=False)

    async def _post(self, exchange: Exchange) -> None:
        headers = exchange.headers
        if not headers.get("content-type", "").lower().startswith("application/json"):
            raise HttpError(415, "the Content-Type must be application/json")
        message = wire.decode(await exchange.body())
        id = message.get("id")
        stateless = routing_headers.SESSION not in headers and (
            wire.is_stateless(message)
            or headers.get(routing_headers.VERSION, "2025-03-26") not in _HANDSHAKE_VERSIONS
        )
        if message.get("method") == "initialize" and id is not None and not wire.is_stateless(message):
            stateless, exchange.new_session_id = False, os.urandom(24).hex()
            session = self._open(exchange.new_session_id, exchange.token)
        elif stateless:
            session, exchange.stateless = self._stateless_session(exchange, message), True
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
            await self._send_stream(exchange, session, stream, answer=True)
        finally:
            if stateless:
                # Closing the stream is how such a request is cancelled.
                task.cancel()
                session.streams.pop(stream.name, None)
            elif exchange.new_session_id and not stream.succeeded:
                self._drop(exchange.new_session_id)

    def _stateless_session(self, exchange: Exchange, message: Message) -> Session:
        """Check a stateless request's headers, and return the session that its token shares."""
        key = ("stateless", exchange.token)
        session = self._sessions.get(key)
        if wire.is_request(message):
            if not wire.is_stateless(message):
                raise HttpError(400, f"params._meta lacks {wire.VERSION}", wire.INVALID_PARAMS, message["id"])
            tool = f"{self._proxy.name}.{message['params'].get('name')}"
            known = (
                session.relay.catalog.definition(tool) if session and message["method"] == wire.CALL else {}
            )
            if name := routing_headers.mismatch(message, exchange.headers, known.get("inputSchema")):
                raise HttpError(
                    400, f"the header {name} doesn't match the body", wire.HEADER_MISMATCH, message["id"]
                )
        return session or self._open(key, exchange.token)

    def _session(self, exchange: Exchange, id: Any) -> Session:
        if routing_headers.SESSION not in exchange.headers:
            raise HttpError(400, "the header Mcp-Session-Id is missing; start with initialize", id=id)
        session = self._sessions.get(exchange.headers[routing_headers.SESSION])
        if session is None or session.owner != exchange.token:
            raise HttpError(404, "there is no such session; start again with initialize", id=id)
        return session

    def _open(self, key: object, token: Token | None) -> Session:
        if len(self._sessions) >= MOST_SESSIONS:
            idle = [other for other, session in self._sessions.items() if session.idle]
            if not idle:
                raise HttpError(503, f"{MOST_SESSIONS} sessions are in use already", wire.INTERNAL_ERROR)
            self._drop(min(idle, key=lambda other: self._sessions[other].used))
        proxy, scope = self._proxy, self._proxy.scope
        if token is not None:
            scope = scope.replace(
                user=token.user, roles=token.roles, tenant=token.tenant, agent=token.agent or scope.agent
            )
            try:
                scope = scope.replace(session=tenant_scoped_name(token, scope.session, "TENANT/--session"))
            except InputError as error:
                raise HttpError(400, str(error)) from None
        # A stateless caller's session lasts as long as the process, also if its server is started again.
        name = (
            new_id()
            if isinstance(key, str)
            else proxy.gateway.settings.id + (f"-{token.name}" if token else "")
        )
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

    async def _send_stream(
        self, exchange: Exchange, session: Session, stream: Stream, *, answer: bool
    ) -> None:
        if await exchange.send_stream(stream, lambda: self._recheck_token(exchange), answer=answer):
            session.streams.pop(stream.name, None)
        session.used = time.monotonic()

    async def _recheck_token(self, exchange: Exchange) -> bool:
        """Whether an open stream's token is still good.

        If it was revoked, end all its sessions, with their held calls and streams.
        """
        try:
            await self._identify(exchange.headers)
        except HttpError as error:
            if error.status == 401:
                for key in [key for key, one in self._sessions.items() if one.owner == exchange.token]:
                    self._drop(key)
                return False
        return True


def serve(proxy: Proxy, host: str, port: int, require_token: bool) -> None:
    """Serve the proxy over HTTP until the process is interrupted."""
    needs_token = require_token or not is_loopback(host)
    if needs_token and not any_token_can_call(proxy.gateway.settings.database):
        raise InputError("clients of this address need named tokens; make one with `sayso token add NAME`")
    try:
        listening = server.listen(host, port, any_family=True)
    except server.ListenError as error:
        raise InputError(f"can't listen on {host}:{port}: {error}") from None
    name = url_host(host)
    print(
        f"sayso: listening at http://{name}:{listening.getsockname()[1]}{PATH}", file=sys.stderr, flush=True
    )
    server.serve(Listener(proxy, needs_token), listening)
