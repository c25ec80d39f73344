"""One `tools/call`, as one flight through the pipeline.

The flight is a task of its own, because it can outlast the client's request: a stateless call comes
back in further requests with the input that it asked for, and a task's result is fetched later.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from copy import copy
from typing import TYPE_CHECKING, Any

from sayso._controls import halt
from sayso._controls.approval import give_answer
from sayso._mcp import dialog, results, wire
from sayso._mcp.arguments import as_the_server_reads
from sayso._mcp.server import Unreachable
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError
from sayso._model.call import Call
from sayso._model.errors import Denied, Halted, InputError, NotAllowed, SaysoError, StoreError
from sayso._model.text import name_of, warn
from sayso._pipeline import handover, order
from sayso._store import requests

if TYPE_CHECKING:
    from sayso._call.state import Flight
    from sayso._mcp.catalog import Change
    from sayso._mcp.relay import Relay

#: Seconds for which a call waits for its client to come back, or to answer a form.
ABSENCE = 3600.0
#: Seconds between the progress reports of a held call, which keep some clients from timing out.
REMINDER = 10.0
_PARAMS = ("name", "arguments", "_meta", "task", "inputResponses", "requestState")
#: Where hosts put the id that their hooks know the call by.
_LABELS = ("claudecode/toolUseId", "callId")

_current: ContextVar[ToolCall] = ContextVar("sayso.mcp.call")


async def ask_client(request: requests.Request) -> None:
    """The proxy's approver. An answer goes into the store, which has the last word."""
    await _current.get().hold(request)


def read_call(server: str, request: Message) -> tuple[str, dict[str, Any]]:
    params = wire.part(request, "params")
    args = {} if params.get("arguments") is None else params["arguments"]
    if not isinstance(params.get("name"), str) or not isinstance(args, dict):
        raise ProtocolError(wire.INVALID_PARAMS, "a call's name is a string, and its arguments an object")
    if fault := wire.ambiguity(params, _PARAMS) or wire.ambiguity(args):
        raise ProtocolError(wire.INVALID_PARAMS, fault)
    try:
        return name_of(f"{server}.{params['name']}", "a tool's name"), args
    except InputError as error:
        raise ProtocolError(wire.INVALID_PARAMS, str(error)) from None


class ToolCall:
    flight: Flight
    task: asyncio.Task[None] | None = None
    #: Whether it waits for a person, and whether it has gone to the server.
    held = False
    forwarded = False
    _change: Change | None = None
    _outcome: results.Outcome | None = None
    _reminding: asyncio.Task[None] | None = None

    def __init__(self, relay: Relay, tool: str, args: dict[str, Any]) -> None:
        self._relay = relay
        self.tool, self.args = tool, args

    async def attend(self, request: Message, deliver: Deliver) -> Body:
        """Serve one request of the client's: the first, or one that comes back with input."""
        self._request, self._deliver, self._reports = request, deliver, 0
        self._stateless = wire.is_stateless(request)
        return await self.go_on(request)

    async def go_on(self, given: dict[str, Any]) -> Body:
        """Start the flight, or hand it what it waits for, and return the next thing that it has to say."""
        self._answer: asyncio.Future[Body] = asyncio.get_running_loop().create_future()
        if self.task is None:
            self.task = self._relay.launch(self, self._fly())
        elif not self._awaited.done():
            self._awaited.set_result(given)
        try:
            return await self._answer
        except asyncio.CancelledError:
            self.task.cancel()
            raise

    def stop(self, why: str) -> None:
        self._say(wire.failure(wire.INTERNAL_ERROR, why))
        if self.task is not None:
            self.task.cancel()

    def _say(self, body: Body) -> None:
        if self._reminding is not None:
            self._reminding.cancel()
        if not self._answer.done():
            self._answer.set_result(body)

    async def _fly(self) -> None:
        _current.set(self)
        try:
            self._say(await self._through_the_pipeline())
        except ProtocolError as error:
            self._say(error.body())
        except SaysoError as error:
            self._say(self._refusal(error))
        except Exception as error:
            warn(f"a call of {self.tool} failed in the proxy: {type(error).__name__}")
        finally:
            self._say(wire.failure(wire.INTERNAL_ERROR, "the call was ended in the proxy"))

    def _refusal(self, error: SaysoError) -> Body:
        relay = self._relay
        hidden = isinstance(error, Denied) and self.flight.policy.hides(self.tool, relay.caller.scope)
        # A client that asked for a task can read no other result.
        if hidden or (not self.forwarded and wire.part(self._request, "params").get("task") is not None):
            return wire.failure(wire.INVALID_PARAMS, str(error))
        return results.refusal(error, self._stateless)

    async def _through_the_pipeline(self) -> Body:
        relay, catalog = self._relay, self._relay.catalog
        if relay.server.gone:
            raise Unreachable(relay.server.gone)
        try:
            self._change = await catalog.change(self.tool, self._request)
        except StoreError:
            if not relay.proxy.settings.policy(False).observe:
                raise
        self._definition = catalog.definition(self.tool)
        call = Call(self.tool, self.args, relay.caller.scope)
        flight = self.flight = relay.proxy.flight(call, results.tool("coroutine", self._forward))
        flight.change(as_the_server_reads(call, self._definition.get("inputSchema"), flight.policy))
        meta = wire.meta(self._request)
        flight.label = next((meta[key][:200] for key in _LABELS if isinstance(meta.get(key), str)), None)
        # Gemini CLI gives its calls no id, in its hooks or here.
        sighted = flight.label is not None or relay.client_name.startswith("gemini")
        chain, changed, approves = order.whole_call, self._change is not None, relay.caller.approves
        if sighted and await handover.take_over(flight, prompts_count=approves, asks_anew=changed):
            chain = order.second_half
        if self._change is not None:
            flight.settings = copy(flight.settings)
            flight.settings.rules += (self._change.rule(),)
            flight.terms = (self._change.digest,)
        checked = await chain(flight)
        assert self._outcome is not None
        return self._outcome.body(checked, self._definition)

    async def _forward(self, args: Mapping[str, Any]) -> Any:
        """The flight's tool."""
        relay, flight = self._relay, self.flight
        if self._change is not None and flight.approver is not None:
            await relay.catalog.accept(self._change, flight.approver)
        if self._reminding is not None:
            self._reminding.cancel()
        self.held, self.forwarded, state = False, True, None
        while True:
            if self._answer.done():
                raise asyncio.CancelledError
            schema = self._definition.get("inputSchema")
            body = await relay.server.request(self._outgoing(args, state), self._related, schema)
            result = wire.part(body, "result")
            if not self._stateless or result.get("resultType") != "input_required":
                break
            state = result.get("requestState")
            if not await self._round(await results.screened(result, [flight])):
                raise Unreachable("the client never came back with the input that the server asked for")
            await halt.look(flight)
        if (task := relay.tasks.created_by(self._request, result)) is not None:
            body = await self._fetched(task, result)
        self._outcome = results.Outcome(body, flight)
        if self._outcome.failed:
            flight.ending["error"] = "The server reported an error"
        return self._outcome.view

    def _outgoing(self, args: Mapping[str, Any], state: Any) -> Message:
        params = dict(self._request["params"])
        if args or "arguments" in params:
            params["arguments"] = dict(args)
        # The server's state never leaves the proxy, so a client can't bring one from another call.
        params.pop("requestState", None)
        if state is not None:
            params["requestState"] = state
        given = {key: one for key, one in wire.part(params, "inputResponses").items() if key != dialog.KEY}
        params.pop("inputResponses", None)
        return {**self._request, "params": {**params, "inputResponses": given} if given else params}

    async def _related(self, message: Message) -> None:
        if message["method"] == wire.PROGRESS and self._reports:
            params = wire.part(message, "params")
            for key in ("progress", "total"):
                if isinstance(params.get(key), int | float):
                    params[key] += self._reports
        await self._relay.pass_down(message, self._deliver, [self.flight])

    async def _away(self, body: Body) -> dict[str, Any] | None:
        """Answer the client's request, and wait to be given more. None if nothing comes."""
        self._awaited: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._say(body)
        with suppress(TimeoutError):
            async with asyncio.timeout(ABSENCE):
                return await self._awaited
        return None

    @property
    def is_away(self) -> bool:
        return self._answer.done() and hasattr(self, "_awaited") and not self._awaited.done()

    async def _round(self, result: dict[str, Any]) -> bool:
        """Have a stateless client make the call again, with input. The state is a handle for one use."""
        state = f"sayso-{os.urandom(24).hex()}"
        self._relay.rounds[state] = self
        try:
            return await self._away({"result": {**result, "requestState": state}}) is not None
        finally:
            self._relay.rounds.pop(state, None)

    async def _fetched(self, task: str, created: dict[str, Any]) -> Body:
        self._relay.tasks.watch(task, self)
        body = await self._away({"result": await results.screened(created, [self.flight])})
        if body is None:
            raise Unreachable("the task's result was not fetched within an hour")
        return body

    async def hold(self, request: requests.Request) -> None:
        relay, flight, scope = self._relay, self.flight, self._relay.caller.scope
        self.held = True
        if relay.closing:
            flight.deadline = 0
            return
        if self._reminding is None or self._reminding.done():
            self._reminding = asyncio.ensure_future(self._remind(request))
        by = scope.user or ""
        offered = wire.meta(self._request).get(wire.CAPABILITIES) if self._stateless else relay.capabilities
        if not (relay.caller.approves and dialog.is_offered(offered)):
            return
        if requests.objection(request.rules, scope.user, by, scope.roles):
            return
        verdict = dialog.verdict(await self._put(dialog.form(request), request))
        # Someone who dismissed the form is waiting for the agent, and mustn't wait for the queue too.
        flight.deadline = time.monotonic()
        if verdict is not None:
            with suppress(NotAllowed):
                answer = (request.id, verdict[0], by, scope.roles, verdict[1])
                await flight.io.run(give_answer, flight, *answer)

    async def _put(self, form: dict[str, Any], request: requests.Request) -> Any:
        """The client's reply to the form, or None once there is no point in waiting for it."""
        flight = self.flight
        if self._stateless:
            came = await self._round({"resultType": "input_required", "inputRequests": {dialog.KEY: form}})
            return wire.part(self._request, "params", "inputResponses", dialog.KEY) if came else None
        reply = asyncio.ensure_future(self._relay.ask(form, self._deliver))
        try:
            with suppress(Halted, TimeoutError):
                async with asyncio.timeout(ABSENCE):
                    while request.status == "pending":
                        if (await asyncio.wait([reply], timeout=halt.PULSE))[0]:
                            return reply.result()
                        await halt.look(flight)
                        request = await flight.io.run(flight.database.read, requests.get, request.id)
            return None
        finally:
            reply.cancel()

    async def _remind(self, request: requests.Request) -> None:
        token = wire.meta(self._request).get("progressToken")
        text = f"Waiting for approval: sayso approve {request.id}"
        while wire.is_id(token):
            params = {"progressToken": token, "progress": self._reports, "message": text}
            self._reports += 1
            await self._deliver(wire.notification(wire.PROGRESS, params))
            await asyncio.sleep(REMINDER)
