"""One `tools/call`, on its way through the gateway.

The call runs as an asyncio task of its own, because it can outlast the client's request. A stateless call
comes back in further requests with the input that it asked for, and an MCP task's result is fetched later.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sayso._gateway import Answer, GuardedCall, Options, Request, objection
from sayso._gateway.event_loop import prompt_of
from sayso._hosts import HOSTS
from sayso._mcp import dialog, results, wire
from sayso._mcp.arguments import as_the_server_reads
from sayso._mcp.catalog import Change, ListRefused
from sayso._mcp.server import Unreachable
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError
from sayso._model.call import Call
from sayso._model.errors import Denied, Halted, InputError, NotAllowed, SaysoError, StoreError
from sayso._model.text import name_of, warn

if TYPE_CHECKING:
    from sayso._mcp.relay import Relay

#: Seconds for which a call waits for its client to come back, or to answer a form.
ABSENCE = 3600.0
#: Seconds between the progress reports of a held call, which keep some clients from timing out.
REMINDER = 10.0
_PARAMS = ("name", "arguments", "_meta", "task", "inputResponses", "requestState")
#: Where hosts put the id that their hooks know the call by.
_LABELS = tuple(host.mcp_label_key for host in HOSTS.values() if host.mcp_label_key)
#: How the client names begin of the hosts whose calls have no id.
_UNLABELLED_HOSTS = tuple(host.mcp_client_prefix for host in HOSTS.values() if host.mcp_client_prefix)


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
    """One call of a tool, from the client's first request to the last reply."""

    guarded: GuardedCall
    task: asyncio.Task[None] | None = None
    #: Whether it waits for a person, and whether it has gone to the server.
    held = False
    forwarded = False
    _change: Change | None = None
    _result: results.ServerResult | None = None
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
        """Start the call, or hand it what it waits for. Return the next reply for the client."""
        self._answer: asyncio.Future[Body] = asyncio.get_running_loop().create_future()
        if self.task is None:
            self.task = self._relay.launch(self, self._run())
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

    async def _run(self) -> None:
        try:
            self._say(await self._through_the_gateway())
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
        hidden = isinstance(error, Denied) and relay.proxy.gateway.policy().hides(
            self.tool, relay.caller.scope
        )
        # A client that asked for a task can read no other result.
        if hidden or (not self.forwarded and wire.part(self._request, "params").get("task") is not None):
            return wire.failure(wire.INVALID_PARAMS, str(error))
        return results.refusal(error, self._stateless)

    async def _through_the_gateway(self) -> Body:
        relay, catalog, gateway = self._relay, self._relay.catalog, self._relay.proxy.gateway
        if relay.server.gone:
            raise Unreachable(relay.server.gone)
        try:
            self._change = await catalog.change(self.tool, self._request)
        except ListRefused as error:
            if not gateway.policy().observe:
                return await relay.checked_reply({"method": wire.LIST}, error.reply)
        except (StoreError, Unreachable):
            if not gateway.policy().observe:
                raise
        self._definition = catalog.definition(self.tool)
        call = Call(self.tool, self.args, relay.caller.scope)
        call = as_the_server_reads(call, self._definition.get("inputSchema"), gateway.policy())
        meta, changes = wire.meta(self._request), [self._change] if self._change else []
        options = Options(
            label=next((meta[key][:200] for key in _LABELS if isinstance(meta.get(key), str)), None),
            approver=gateway.settings.approver or self._ask_client,
            questions=tuple(change.question() for change in changes),
            approval_terms=tuple(change.digest for change in changes),
        )
        self.guarded = relay.proxy.submit(call, self._forward, options)
        # A stateless client names itself in each request.
        client = relay.client_name or str(wire.part(meta, wire.CLIENT).get("name"))
        if options.label is not None or client.startswith(_UNLABELLED_HOSTS):
            outcome = await self.guarded.run_after_hook(client_approves=relay.caller.approves)
        else:
            outcome = await self.guarded.run()
        checked = outcome.unwrap()
        assert self._result is not None
        return self._result.body(checked, self._definition)

    async def _forward(self, args: Mapping[str, Any]) -> Any:
        """The guarded tool: send the call to the server, and return the view of its result."""
        relay, guarded = self._relay, self.guarded
        if self._change is not None and guarded.approver is not None:
            await relay.catalog.accept(self._change, guarded.approver)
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
            if not await self._round(await results.masked(result, [guarded])):
                raise Unreachable("the client never came back with the input that the server asked for")
            await guarded.look_for_halt()
        if (task := relay.tasks.created_by(self._request, result)) is not None:
            body = await self._fetched(task, result)
        self._result = results.ServerResult(body, guarded)
        if self._result.failed:
            guarded.mark_failed("The server reported an error")
        return self._result.view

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
        await self._relay.pass_down(message, self._deliver, [self.guarded])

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
        """Have a stateless client make the call again, with input.

        The state is a token that is good for one use.
        """
        state = f"sayso-{os.urandom(24).hex()}"
        self._relay.rounds[state] = self
        try:
            return await self._away({"result": {**result, "requestState": state}}) is not None
        finally:
            self._relay.rounds.pop(state, None)

    async def _fetched(self, task: str, created: dict[str, Any]) -> Body:
        self._relay.tasks.watch(task, self)
        body = await self._away({"result": await results.masked(created, [self.guarded])})
        if body is None:
            raise Unreachable("the task's result was not fetched within an hour")
        return body

    async def _ask_client(self, request: Request) -> None:
        """The call's approver. The client's answer goes into the store, which has the last word."""
        relay, scope = self._relay, self._relay.caller.scope
        self.held = True
        if relay.closing:
            self.guarded.stop_waiting()
            return
        if self._reminding is None or self._reminding.done():
            self._reminding = asyncio.ensure_future(self._remind(request))
        by = scope.user or ""
        offered = wire.meta(self._request).get(wire.CAPABILITIES) if self._stateless else relay.capabilities
        if not (relay.caller.approves and dialog.is_offered(offered)):
            return
        if objection(request.rules, scope.user, by, scope.roles):
            return
        verdict = dialog.verdict(await self._put(dialog.form(request), request))
        # Someone who dismissed the form is waiting for the agent, and mustn't wait for the queue too.
        self.guarded.stop_waiting()
        if verdict is not None:
            answer = Answer(verdict[0], by, scope.roles, verdict[1])
            with suppress(NotAllowed):
                await relay.proxy.io.run(relay.proxy.gateway.answer, request, answer)

    async def _put(self, form: dict[str, Any], request: Request) -> Any:
        """The client's reply to the form, or None once there is no point in waiting for it."""
        if self._stateless:
            came = await self._round({"resultType": "input_required", "inputRequests": {dialog.KEY: form}})
            return wire.part(self._request, "params", "inputResponses", dialog.KEY) if came else None
        reply = asyncio.ensure_future(self._relay.ask(form, self._deliver))
        try:
            with suppress(Halted, TimeoutError):
                async with asyncio.timeout(ABSENCE):
                    await self.guarded.wait_for_answer(request, prompt_of(reply))
            return reply.result() if reply.done() else None
        finally:
            reply.cancel()

    async def _remind(self, request: Request) -> None:
        token = wire.meta(self._request).get("progressToken")
        text = f"Waiting for approval: sayso approve {request.id}"
        while wire.is_id(token):
            params = {"progressToken": token, "progress": self._reports, "message": text}
            self._reports += 1
            await self._deliver(wire.notification(wire.PROGRESS, params))
            await asyncio.sleep(REMINDER)
