"""One client's conversation with one server, whatever carries either end."""

from __future__ import annotations

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from sayso._gateway import GuardedCall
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
_WITH_TEXT = ("notifications/message", wire.PROGRESS, "sampling/createMessage", "elicitation/create")


class Relay:
    """Passes messages both ways.

    `unasked` delivers those for the client that belong to none of its requests.
    """

    #: What a handshake said of the client.
    capabilities: Any = None
    client_name = ""
    closing = False

    def __init__(self, proxy: Proxy, caller: Caller, unasked: Deliver, ended: Callable[[], None]) -> None:
        self.proxy, self.caller = proxy, caller
        self._unasked, self._ended = unasked, ended
        self.server = proxy.connect(caller.scope, self._from_server, self._server_ended)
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
        """Start on a request, or raise ProtocolError. If it comes `alone`, its id need not be unique."""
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
        """Handle a client's notification or response."""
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
            await self._recording_refusal(request, GuardedCall.look_for_halt)
        body = await self.server.request(request, lambda message: self.pass_down(message, deliver))
        if method.startswith("tasks/"):
            return await self.tasks.checked(request, body)
        if method in _READS or "error" in body:
            return await self.checked_reply(request, body)
        return await self._listed(request, body["result"]) if method == wire.LIST else body

    def _call_for(self, request: Message) -> ToolCall:
        """The call that a request continues.

        If its state is unknown, used or another call's, it is a new call.
        """
        tool, args = read_call(self.proxy.name, request)
        state = request["params"].get("requestState")
        call = self.rounds.get(state) if isinstance(state, str) else None
        if call and call.is_away and call.tool == tool and canonical(call.args) == canonical(args):
            return self.rounds.pop(state)
        return ToolCall(self, tool, args)

    def launch(self, call: ToolCall, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        if len(self._calls) >= MOST_AT_ONCE and (oldest := next((c for c in self._calls if c.is_away), None)):
            oldest.stop("too many calls are open")
        task = self._calls[call] = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._calls.pop(call))
        return task

    async def _listed(self, request: Message, result: dict[str, Any]) -> Body:
        if not isinstance(result.get("tools"), list):
            return {"result": result}
        policy = self.proxy.gateway.policy()
        try:
            await self.catalog.saw(result["tools"])
        except StoreError:
            if not policy.observe:
                raise
        for one in map(wire.part, result["tools"]):
            self.proxy.gateway.note_schema(f"{self.proxy.name}.{one.get('name')}", one.get("inputSchema"))
        shown = [
            one
            for one in result["tools"]
            if not policy.hides(f"{self.proxy.name}.{wire.part(one).get('name')}", self.caller.scope)
        ]
        private = {"cacheScope": "private"} if wire.is_stateless(request) else {}
        return {"result": {**result, "tools": shown, **private}}

    def _submit(self, method: str, args: dict[str, Any] | None = None) -> GuardedCall:
        """Treat a message that is no tool call as a call of `server.method`, so that checks can match it."""
        return self.proxy.submit(Call(f"{self.proxy.name}.{method}", args or {}, self.caller.scope))

    async def checked_reply(self, request: Message, body: Body) -> Body:
        """Mask the reply to a request that is no tool call. Raises Refused."""
        shown = await self._recording_refusal(request, lambda guarded: results.masked(body, [guarded]))
        return wire.with_status(shown, wire.status_of(body))

    async def _recording_refusal(
        self, request: Message, step: Callable[[GuardedCall], Awaitable[Any]]
    ) -> Any:
        """Do `step` for a request that is no tool call. The record gets an entry only if it is refused."""
        params = wire.part(request, "params")
        guarded = self._submit(
            request["method"], {key: params[key] for key in ("uri", "name") if key in params}
        )
        try:
            return await step(guarded)
        except Refused as refusal:
            await guarded.refuse(refusal)
            raise

    async def _from_server(self, message: Message) -> None:
        await self.pass_down(message, self._unasked)

    async def pass_down(
        self, message: Message, deliver: Deliver, owners: list[GuardedCall] | None = None
    ) -> None:
        """Mask and deliver a server's notification or request.

        With no `owners`, any running call may be its cause.
        """
        method = message["method"]
        try:
            if method == "notifications/tools/list_changed":
                self.catalog.forget()
            elif method in tasks.NOTIFICATIONS:
                message = {**message, "params": await self.tasks.state(wire.part(message, "params"))}
            elif method in _WITH_TEXT:
                calls = [self._submit(method), *(owners or (c.guarded for c in self._calls if c.forwarded))]
                message = {**message, "params": await results.masked(wire.part(message, "params"), calls)}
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

    async def drain(self, patience: float) -> None:
        """End held calls at once, and give other requests `patience` seconds to finish."""
        self.closing = True
        for call in self._calls:
            if call.held or call.is_away:
                call.stop("the connection is closing")
        if self._requests and patience:
            await asyncio.wait(self._requests, timeout=patience)

    async def close(self, patience: float = 0) -> None:
        await self.drain(patience)
        running = [*self._requests, *self._calls.values()]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await self.server.close()
