"""One client's conversation with one server, whatever carries either end."""

from __future__ import annotations

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from sayso._call.state import Flight
from sayso._controls import entries, halt
from sayso._mcp import results, tasks, wire
from sayso._mcp.calls import ToolCall, read_call
from sayso._mcp.catalog import Catalog
from sayso._mcp.proxy import Caller, Proxy
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError
from sayso._model.call import Call
from sayso._model.errors import Refused, SaysoError, StoreError
from sayso._model.text import warn
from sayso._text.jsontext import canonical

MOST_AT_ONCE = 1024
#: The requests, beside calls and tasks, whose results bring the model text.
_READS = ("resources/read", "prompts/get", "completion/complete")
#: What the server sends by itself that holds text.
_WORDY = ("notifications/message", wire.PROGRESS, "sampling/createMessage", "elicitation/create")


class Relay:
    """`unasked` takes the messages for the client that belong to no request of its own."""

    #: What a handshake said of the client.
    capabilities: Any = None
    client_name = ""
    closing = False

    def __init__(self, proxy: Proxy, caller: Caller, unasked: Deliver, ended: Callable[[], None]) -> None:
        self.proxy, self.caller = proxy, caller
        self._unasked, self._ended = unasked, ended
        self.server = proxy.connect(self._from_server, self._server_ended)
        self.catalog = Catalog(proxy, self.server, self._from_server)
        self.tasks = tasks.Tasks(self)
        #: Calls that wait for a stateless client to come back, by the state that it was given.
        self.rounds: dict[str, ToolCall] = {}
        self._calls: dict[ToolCall, asyncio.Task[None]] = {}
        self._requests: set[asyncio.Task[None]] = set()
        self._by_id: dict[Any, asyncio.Task[None]] = {}
        self._questions: dict[str, asyncio.Future[Any]] = {}
        # The server must not be able to put a question of its own under one of the proxy's ids.
        self._prefix, self._numbers = f"sayso-{os.urandom(12).hex()}-", itertools.count(1)

    @property
    def busy(self) -> bool:
        return bool(self._requests or self._calls)

    def begin(self, request: Message, deliver: Deliver, *, alone: bool = False) -> asyncio.Task[None]:
        """Start on a request, or raise ProtocolError. The id of one that is `alone` is no other's concern."""
        id = request["id"]
        if not alone and id in self._by_id:
            # Under that id, the error would pass for the earlier request's answer.
            raise ProtocolError(wire.INVALID_REQUEST, f"the id {id!r:.60} is in use by an open request")
        if len(self._requests) >= MOST_AT_ONCE:
            raise ProtocolError(wire.INTERNAL_ERROR, f"{MOST_AT_ONCE:,} requests are open already", id)
        task = asyncio.ensure_future(self._serve(request, deliver))
        self._requests.add(task)
        task.add_done_callback(self._requests.discard)
        if not alone:
            self._by_id[id] = task
            task.add_done_callback(lambda _: self._by_id.pop(id))
        return task

    async def take(self, message: Message) -> None:
        """A client's notification or response."""
        id, method = message.get("id"), message.get("method")
        if method == wire.CALL:
            warn("a tools/call with no id was dropped")
        elif method == wire.CANCELLED:
            id = wire.part(message, "params").get("requestId")
            if wire.is_id(id) and id in self._by_id:
                self._by_id[id].cancel()
        elif isinstance(id, str) and id.startswith(self._prefix):
            if (question := self._questions.get(id)) and not question.done():
                question.set_result(message.get("result"))
        else:
            await self.server.send(message)

    async def ask(self, question: dict[str, Any], deliver: Deliver) -> Any:
        """Put a request of the proxy's own to a handshake client. Its result, or None for an error."""
        id = f"{self._prefix}{next(self._numbers)}"
        self._questions[id] = asyncio.get_running_loop().create_future()
        try:
            await deliver({"jsonrpc": "2.0", "id": id, **question})
            return await self._questions[id]
        except asyncio.CancelledError:
            await deliver(wire.notification(wire.CANCELLED, {"requestId": id}))
            raise
        finally:
            del self._questions[id]

    async def _serve(self, request: Message, deliver: Deliver) -> None:
        try:
            body = await self._answer(request, deliver)
        except ProtocolError as error:
            body = error.body()
        except Exception as error:
            cause = str(error) if isinstance(error, SaysoError) else f"it failed with {type(error).__name__}"
            body = wire.failure(wire.INTERNAL_ERROR, cause)
        await deliver(wire.response(request["id"], body))

    async def _answer(self, request: Message, deliver: Deliver) -> Body:
        method, params = request["method"], wire.part(request, "params")
        if method == wire.CALL:
            return await self._call_for(request).attend(request, deliver)
        if method == "initialize":
            self.capabilities = params.get("capabilities")
            self.client_name = str(wire.part(params, "clientInfo").get("name"))
        if method in _READS:
            await self._on_record(halt.look, self._flight_of(request))
        body = await self.server.request(request, lambda message: self.pass_down(message, deliver))
        if method.startswith("tasks/"):
            return await self.tasks.checked(request, body)
        if method in _READS or "error" in body:
            return await self._read(request, body)
        return await self._listed(request, body["result"]) if method == wire.LIST else body

    def _call_for(self, request: Message) -> ToolCall:
        """A state that is unknown, used or another call's counts for nothing: the call is judged afresh."""
        tool, args = read_call(self.proxy.name, request)
        state = request["params"].get("requestState")
        call = self.rounds.get(state) if isinstance(state, str) else None
        if call and call.is_away and call.tool == tool and canonical(call.args) == canonical(args):
            return self.rounds.pop(state)
        return ToolCall(self, tool, args)

    def launch(self, call: ToolCall, flying: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        if len(self._calls) >= MOST_AT_ONCE and (oldest := next((c for c in self._calls if c.is_away), None)):
            oldest.stop("too many calls are open")
        task = self._calls[call] = asyncio.ensure_future(flying)
        task.add_done_callback(lambda _: self._calls.pop(call))
        return task

    async def _listed(self, request: Message, result: dict[str, Any]) -> Body:
        if not isinstance(result.get("tools"), list):
            return {"result": result}
        policy = self.proxy.settings.policy(False)
        try:
            await self.catalog.saw(result["tools"])
        except StoreError:
            if not policy.observe:
                raise
        shown = [
            one
            for one in result["tools"]
            if not policy.hides(f"{self.proxy.name}.{wire.part(one).get('name')}", self.caller.scope)
        ]
        private = {"cacheScope": "private"} if wire.is_stateless(request) else {}
        return {"result": {**result, "tools": shown, **private}}

    def _flight(self, method: str, args: dict[str, Any] | None = None) -> Flight:
        """Checks know what isn't a call as `server.method`."""
        return self.proxy.flight(Call(f"{self.proxy.name}.{method}", args or {}, self.caller.scope))

    def _flight_of(self, request: Message) -> Flight:
        params = wire.part(request, "params")
        return self._flight(request["method"], {key: params[key] for key in ("uri", "name") if key in params})

    async def _read(self, request: Message, body: Body) -> Body:
        shown = await self._on_record(lambda it: results.screened(body, [it]), self._flight_of(request))
        return wire.with_status(shown, wire.status_of(body))

    async def _on_record(self, step: Callable[[Flight], Awaitable[Any]], flight: Flight) -> Any:
        """Of what isn't a call, the record keeps only a refusal."""
        try:
            return await step(flight)
        except Refused as refusal:
            with suppress(StoreError):
                await flight.io.run(flight.database.write, entries.refusal, flight, refusal)
            raise

    async def _from_server(self, message: Message) -> None:
        await self.pass_down(message, self._unasked)

    async def pass_down(self, message: Message, deliver: Deliver, owners: list[Flight] | None = None) -> None:
        """A server's notification or request. With no `owners`, it may come of any running call."""
        method = message["method"]
        try:
            if method == "notifications/tools/list_changed":
                self.catalog.forget()
            elif method in tasks.NOTIFICATIONS:
                message = {**message, "params": await self.tasks.state(wire.part(message, "params"))}
            elif method in _WORDY:
                flights = [self._flight(method), *(owners or (c.flight for c in self._calls if c.forwarded))]
                message = {**message, "params": await results.screened(wire.part(message, "params"), flights)}
        except SaysoError as error:
            warn(f"the server's {method} was withheld: {error}")
            if "id" in message:
                await self.server.send(
                    wire.response(message["id"], wire.failure(wire.INTERNAL_ERROR, str(error)))
                )
        else:
            await deliver(message)

    def _server_ended(self) -> None:
        for call in self._calls:
            if call.is_away or not call.forwarded:
                call.stop(self.server.gone or "")
        self._ended()

    async def close(self, patience: float = 0) -> None:
        """Held calls end at once. Other requests have `patience` seconds to finish."""
        self.closing = True
        for call in self._calls:
            if call.held or call.is_away:
                call.stop("the connection is closing")
        if self._requests and patience:
            await asyncio.wait(self._requests, timeout=patience)
        running = [*self._requests, *self._calls.values()]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await self.server.close()
