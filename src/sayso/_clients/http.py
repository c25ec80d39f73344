"""An HTTP client that makes each request to a model a call of the tool `model`.

The SDKs use either httpx or its fork httpx2, and check the classes of what they are given. So the classes
here are joined at run time to those of the library in use.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import aclosing, closing
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

from sayso._clients.endpoints import ModelRequest, is_free
from sayso._clients.events import EventReader, Item, event_of, states_only_usage
from sayso._clients.messages import users_words
from sayso._gateway import BLOCKING, IO, MOVED_TEXT, Gateway, GuardedCall, Run, Tool, ToolKind, complete
from sayso._gateway.event_loop import ASYNC
from sayso._model.call import MODEL, Call
from sayso._model.errors import Denied, InputError, Refused
from sayso._model.text import warn

Args = Mapping[str, Any]

#: Headers that describe a body's bytes, and so don't fit a body that was written again.
_OF_THE_BYTES = ("content-length", "content-encoding", "transfer-encoding")


class Binding(NamedTuple):
    """What ties an HTTP client to its guard and its SDK."""

    gateway: Gateway
    current_run: Callable[[], Run]
    #: The path of the SDK's base URL, which is no part of an endpoint's.
    base_path: str = ""
    #: Gives a refusal the form in which the SDK lets it through to its caller.
    passable: Callable[[Refused], Refused] = lambda refusal: refusal


def guarded_http(inner: Any, binding: Binding) -> Any:
    """A client that sends through `inner`, and shares its settings and connections."""
    if isinstance(inner, _Guarded) and inner._binding.gateway is binding.gateway:
        inner = inner._inner
    for library in filter(None, map(sys.modules.get, ("httpx2", "httpx"))):
        for own, theirs in ((_SyncClient, library.Client), (_AsyncClient, library.AsyncClient)):
            if isinstance(inner, theirs):
                return _joined(own, theirs)(inner, binding, library)
    raise InputError(f"this client sends with {type(inner).__name__}, and only httpx can be guarded")


@cache
def _joined(own: type, theirs: type) -> Any:
    return type(own.__name__, (own, theirs), {})


class HTTPError(Exception):
    """Fails the call of a request that was answered with an error. The SDK gets a response, not this.

    It carries the response's body, so that checks see it: a provider may quote the request there.
    """

    def __init__(self, status_code: int, body: Any) -> None:
        super().__init__(status_code, body)
        self.status_code, self.body = status_code, body


class _Exchange:
    """One request and its response. It has all that the sync and the async client share."""

    def __init__(self, binding: Binding, library: Any, request: Any, io: IO) -> None:
        self._gateway, self._run = binding.gateway, binding.current_run()
        self._library, self._request, self._io = library, request, io
        self._path = "/" + request.url.path.removeprefix(binding.base_path.rstrip("/") + "/").lstrip("/")
        self._started = time.monotonic()
        self._reply: Any = None
        self.events = EventReader()
        self.response: Any = None

    async def is_guarded(self) -> bool:
        """Read the request. Returns False if it can simply be sent, and raises if it must not be."""
        method = self._request.method
        if is_free(method, self._path):
            return False
        in_memory = isinstance(self._request.stream, self._library.ByteStream)
        try:
            self.asked = ModelRequest(method, self._path, self._request.read() if in_memory else None)
        except Denied as refusal:
            if self._gateway.policy().observe:
                warn(f"{method} {self._path} is not counted, and a policy that is enforced would refuse it")
                return False
            call = self._submit({"request": f"{method} {self._path}"}, "function", dict)
            (await call.refuse(refusal)).unwrap()
            raise
        if self.asked.endpoint.is_conversation:
            await self._gateway.hear(self._run, users_words(self.asked.args["messages"]), self._io)
        return True

    def submit(self, kind: ToolKind, invoke: Callable[[Args], Any]) -> GuardedCall:
        return self._submit(self.asked.args, kind, invoke)

    def _submit(self, args: Args, kind: ToolKind, invoke: Callable[[Args], Any]) -> GuardedCall:
        tool = Tool(kind, text=(MOVED_TEXT,), takes_conversation=True)
        call = Call(MODEL, args, self._run.scope)
        return self._gateway.submit(call, tool, invoke, run=self._run, io=self._io)

    def request(self, judged: Args) -> Any:
        """The request to send, given the arguments as checks and rewrites have left them."""
        body, given = self.asked.body_to_send(judged), self._request
        if body is None:
            return given
        headers, content = _headers_for_new_body(given), json.dumps(body).encode()
        return self._library.Request(
            given.method, given.url, headers=headers, content=content, extensions=given.extensions
        )

    def raise_for_status(self) -> None:
        if not self.response.is_success:
            raise HTTPError(self.response.status_code, self._read_body())

    def reply(self) -> Any:
        """The body of a response that has been read, as the result of the call."""
        self.raise_for_status()
        return self._read_body()

    def _read_body(self) -> Any:
        try:
            self._reply = self.response.json()
        except ValueError:
            self._reply = self.response.text
        return self._reply

    def whole_response(self, checked: Any) -> Any:
        if checked is self._reply:
            return self.response
        return self.new_response(content=checked if isinstance(checked, str) else json.dumps(checked))

    def new_response(self, **body: Any) -> Any:
        old = self.response
        new = self._library.Response(
            old.status_code,
            headers=_headers_for_new_body(old),
            request=old.request,
            extensions=old.extensions,
            history=old.history,
            **body,
        )
        new.elapsed = timedelta(seconds=time.monotonic() - self._started)
        return new

    def event(self, item: Item | None) -> bytes:
        if item is None or (self.asked.adds_usage and states_only_usage(item)):
            return b""
        return event_of(item)


def _headers_for_new_body(message: Any) -> list[tuple[bytes, bytes]]:
    return [pair for pair in message.headers.raw if pair[0].decode("latin-1").lower() not in _OF_THE_BYTES]


class _Guarded:
    """The base of the guarded clients. They replace only `send`, through which httpx makes every request."""

    def __init__(self, inner: Any, binding: Binding, library: Any) -> None:
        self._inner, self._binding, self._library = inner, binding, library
        self.build_request = inner.build_request

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)


class _SyncClient(_Guarded):
    def close(self) -> None:
        self._inner.close()

    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        exchange = _Exchange(self._binding, self._library, request, BLOCKING)

        def whole(judged: Args) -> Any:
            exchange.response = self._inner.send(exchange.request(judged), **options)
            return exchange.reply()

        def streamed(judged: Args) -> Iterator[Item]:
            response = exchange.response = self._inner.send(exchange.request(judged), stream=True, **options)
            with closing(response):
                if not response.is_success:
                    response.read()
                exchange.raise_for_status()
                for chunk in response.iter_bytes():
                    yield from exchange.events.feed(chunk)
            yield from exchange.events.finish()

        try:
            if not complete(exchange.is_guarded()):
                return self._inner.send(request, stream=stream, **options)
            if not exchange.asked.streams:
                return exchange.whole_response(complete(exchange.submit("function", whole).run()).unwrap())
            items = exchange.submit("generator", streamed).stream()
            # Asking for the first item is what judges the call and sends the request.
            body = _joined(_SyncBody, self._library.SyncByteStream)(exchange, next(items, None), items)
            response = exchange.new_response(stream=body)
            if not stream:
                response.read()
            return response
        except HTTPError as error:
            return exchange.whole_response(error.body)
        except Refused as refusal:
            raise self._binding.passable(refusal) from refusal.__cause__


class _AsyncClient(_Guarded):
    async def aclose(self) -> None:
        await self._inner.aclose()

    async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        exchange = _Exchange(self._binding, self._library, request, ASYNC)

        async def whole(judged: Args) -> Any:
            exchange.response = await self._inner.send(exchange.request(judged), **options)
            return exchange.reply()

        async def streamed(judged: Args) -> AsyncIterator[Item]:
            exchange.response = await self._inner.send(exchange.request(judged), stream=True, **options)
            async with aclosing(exchange.response) as response:
                if not response.is_success:
                    await response.aread()
                exchange.raise_for_status()
                async for chunk in response.aiter_bytes():
                    for item in exchange.events.feed(chunk):
                        yield item
            for item in exchange.events.finish():
                yield item

        try:
            if not await exchange.is_guarded():
                return await self._inner.send(request, stream=stream, **options)
            if not exchange.asked.streams:
                return exchange.whole_response((await exchange.submit("coroutine", whole).run()).unwrap())
            items = exchange.submit("async generator", streamed).stream_async()
            first = await anext(items, None)
            body = _joined(_AsyncBody, self._library.AsyncByteStream)(exchange, first, items)
            response = exchange.new_response(stream=body)
            if not stream:
                await response.aread()
            return response
        except HTTPError as error:
            return exchange.whole_response(error.body)
        except Refused as refusal:
            raise self._binding.passable(refusal) from refusal.__cause__


class _SyncBody:
    def __init__(self, exchange: _Exchange, first: Item | None, rest: Generator[Item, Any, Any]) -> None:
        self._exchange, self._first, self._rest = exchange, first, rest

    def __iter__(self) -> Iterator[bytes]:
        yield self._exchange.event(self._first)
        yield from map(self._exchange.event, self._rest)
        yield self._exchange.events.done

    def close(self) -> None:
        self._rest.close()


class _AsyncBody:
    def __init__(self, exchange: _Exchange, first: Item | None, rest: AsyncGenerator[Item, Any]) -> None:
        self._exchange, self._first, self._rest = exchange, first, rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._exchange.event(self._first)
        async for item in self._rest:
            yield self._exchange.event(item)
        yield self._exchange.events.done

    async def aclose(self) -> None:
        await self._rest.aclose()
