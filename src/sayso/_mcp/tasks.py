"""Tasks, which deliver a tool's result by other routes than the answer to its call.

The call stays open until its result first passes, so that is what the record keeps and limits count.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sayso._mcp import results, wire
from sayso._mcp.wire import Body, Message
from sayso._model.call import Call
from sayso._model.errors import Refused, SaysoError

if TYPE_CHECKING:
    from sayso._mcp.calls import ToolCall
    from sayso._mcp.relay import Relay

NOTIFICATIONS = ("notifications/tasks", "notifications/tasks/status")
REMEMBERED = 1000


class Tasks:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._calls: dict[str, ToolCall] = {}

    def created_by(self, request: Message, result: dict[str, Any]) -> str | None:
        """The id of the task that a call's result stands for, if it does."""
        if wire.is_stateless(request):
            id = result.get("taskId") if result.get("resultType") == "task" else None
        else:
            id = None if "content" in result else wire.part(result, "task").get("taskId")
        return id if isinstance(id, str) else None

    def watch(self, id: str, call: ToolCall) -> None:
        self._calls[id] = call
        if len(self._calls) > REMEMBERED:
            del self._calls[next(iter(self._calls))]

    async def checked(self, request: Message, body: Body) -> Body:
        """The answer to any `tasks/…` request. Raises Refused."""
        id = wire.part(request, "params").get("taskId")
        if request["method"] == "tasks/result":
            return await self._outcome(id, body, False)
        result = wire.part(body, "result")
        if isinstance(result.get("tasks"), list):
            listed = [await self.state(wire.part(one)) for one in result["tasks"]]
            return {"result": {**result, "tasks": listed}}
        if "result" in body:
            return {"result": await self.state(result, id)}
        return wire.with_status(await self._masked(id, body), wire.status_of(body))

    async def state(self, state: dict[str, Any], id: Any = None) -> dict[str, Any]:
        """A report on a task, which in the stateless revision also holds its outcome."""
        id = state.get("taskId", id)
        inner = {key: state[key] for key in ("result", "error") if isinstance(state.get(key), dict)}
        rest = await self._masked(id, {key: item for key, item in state.items() if key not in inner})
        if inner:
            body = {"result": inner["result"]} if "result" in inner else inner
            checked = await self._outcome(id, body, True)
            # A withheld error is a result that says so.
            return {**rest, **checked, **({} if checked.keys() == body.keys() else {"status": "completed"})}
        if state.get("status") == "cancelled" and (call := self._call(id)) and call.is_away:
            call.stop("the task was cancelled")
        return rest

    def _call(self, id: Any) -> ToolCall | None:
        return self._calls.get(id) if isinstance(id, str) else None

    async def _possible_calls(self, id: Any) -> list[Call]:
        """The calls that a task may belong to. If another process started it, that is a call of any tool."""
        if call := self._call(id):
            return [call.guarded.call]
        relay = self._relay
        names = [f"{relay.proxy.name}.tasks/result", *await relay.catalog.names()]
        return [Call(name, {}, relay.caller.scope) for name in names]

    async def _masked(self, id: Any, node: dict[str, Any]) -> dict[str, Any]:
        call = self._call(id)
        calls = [call.guarded] if call else map(self._relay.proxy.submit, await self._possible_calls(id))
        checked: dict[str, Any] = await results.masked(node, calls)
        return checked

    async def _outcome(self, id: Any, body: Body, stateless: bool) -> Body:
        if (call := self._call(id)) and call.is_away:
            return await call.go_on(body)
        try:
            for possible in await self._possible_calls(id):
                body = await self._check_again(possible, body)
        except Refused as refusal:
            return results.refusal(refusal, stateless)
        except SaysoError as error:
            raise Refused(f"The task's result can't be checked: {error}") from error
        return body

    async def _check_again(self, call: Call, body: Body) -> Body:
        """Check a result whose call has ended. Nothing is charged or recorded."""

        async def view(args: object) -> Any:
            return result.view

        guarded = self._relay.proxy.submit(call, view)
        result = results.ServerResult(body, guarded)
        return result.body(await guarded.run_unrecorded(), self._relay.catalog.definition(call.tool))
