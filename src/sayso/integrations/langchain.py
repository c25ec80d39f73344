"""LangChain and LangGraph: `create_agent(model, tools, middleware=[GuardMiddleware(guard)])`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.graph import END
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send, interrupt

from sayso._api.guard import Guard
from sayso._frameworks.calls import Paused, Review, ToolCall, edit_note, with_defaults
from sayso._frameworks.langchain_model import GuardedChat, current_run
from sayso._frameworks.langchain_thread import hear_user, locate, messages_in, wait_for_checkpoint
from sayso._gateway import BLOCKING, IO, Request, complete
from sayso._gateway.event_loop import ASYNC
from sayso._model.errors import InDoubt, Refused
from sayso._model.values import readable

__all__ = ["GuardMiddleware", "tools_condition"]

_DECISIONS = ["approve", "edit", "reject"]
_FORM = 'resume with True, False or {"decisions": [{"type": "approve", "edit" or "reject", ...}]}'


class GuardMiddleware(AgentMiddleware[Any, Any]):
    """Judges an agent's calls of its tools and of its model. List it last, so that it judges what runs."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def model(self, model: BaseChatModel) -> BaseChatModel:
        """A chat model whose calls are the tool `model`, for the nodes of a graph of your own."""
        if isinstance(model, GuardedChat) and model.guard is self._guard:
            return model
        return GuardedChat.around(model, self._guard)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        complete(hear_user(self._guard, request.state, BLOCKING))
        return handler(request.override(model=self.model(request.model)))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        await hear_user(self._guard, request.state, ASYNC)
        return await handler(request.override(model=self.model(request.model)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return complete(_Task(self._guard, request, handler, BLOCKING).outcome())

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]) -> Any:
        return await _Task(self._guard, request, handler, ASYNC).outcome()


def tools_condition(state: Any) -> list[Send] | str:
    """Like LangGraph's, but each call goes to the node "tools" as a task that can pause by itself."""
    return [Send("tools", [call]) for call in _last_calls(state)] or END


def _last_calls(state: Any) -> list[Any]:
    messages = messages_in(state)
    return getattr(messages[-1], "tool_calls", []) if messages else []


def _can_pause(request: ToolCallRequest) -> bool:
    """A resume starts the whole task again, so the task must have no other call."""
    config = request.runtime.config
    if config.get("configurable", {}).get("thread_id") is None:
        return False
    sent = "__pregel_push" in config.get("metadata", {}).get("langgraph_path", ())[:1]
    return sent or len(_last_calls(request.state)) == 1


def _resume_values() -> list[Any]:
    """All that this task has been resumed with. LangGraph gives each of them again on every restart."""
    values = []
    try:
        while True:
            values.append(interrupt(None))
    except GraphInterrupt:
        return values


def _read(value: Any, tool: str) -> tuple[Review | None, dict[str, Any] | None]:
    """A resume value, in the form of LangChain's own reviews, as an answer and any edited arguments."""
    match value:
        case bool():
            return Review(value), None
        case {"decisions": [decision]}:
            by, roles = value.get("by"), value.get("roles", ())
            match decision:
                case {"type": "approve"}:
                    return Review(True, by, roles), None
                case {"type": "reject"}:
                    return Review(False, by, roles, str(decision.get("message") or "")), None
                case {"type": "edit", "edited_action": {"args": dict() as args} as action}:
                    if action.get("name", tool) == tool:
                        return Review(True, by, roles, edited=True), args
    return None, None


class _Task:
    """One start of a call's task. The call's request remembers how many resume values came before it."""

    def __init__(self, guard: Guard, request: ToolCallRequest, handler: Callable[..., Any], io: IO) -> None:
        self._guard, self._request, self._handler, self._io = guard, request, handler, io
        self._name, self._args = request.tool_call["name"], request.tool_call["args"]
        self._call = ToolCall(guard, current_run(guard), self._name, self._args, request.tool_call["id"], io)
        self._call.identify(*locate(request))
        self._message: ToolMessage | None = None
        #: The resume values that were meant for sayso.
        self._values: list[Any] = []
        #: Whether no other value is left, and whether the tool has been started.
        self._drained = self._started = False
        #: Which resume value has the arguments that are now in force.
        self._edit: int | None = None

    async def outcome(self) -> Any:
        call, task = self._call, self._request.runtime.config.get("configurable", {}).get("checkpoint_ns", "")
        try:
            held = await call.find() if _can_pause(self._request) else None
            if held is None and call.pause.key and (state := await call.continued(task)):
                # The values that follow these are the tool's own.
                self._values = [interrupt(None) for _ in range(state["answers"])]
                self._use_edit(state["edit"])
            result = await call.resume(self._answer(held) if held else None, self._attempt)
        except GraphInterrupt:
            if call.pause.key and (call.repeated or self._started):
                await call.pause.suspend(task, {"answers": len(self._values), "edit": self._edit})
            raise
        except InDoubt:
            raise  # The model would only try again under a new id. The task stays, for a later resume.
        except Refused as refusal:
            return self._with_edit_note(self._reply(str(refusal), status="error"))
        except Paused as paused:
            request = paused.request
        else:
            if isinstance(result, Command) or (isinstance(result, list) and _are_updates(result)):
                return self._with_edit_note(result)
            if self._message is None:
                return self._with_edit_note(self._reply(result, status=call.notes.get("status", "success")))
            return self._with_edit_note(self._message.model_copy(update={"content": result}))
        return await self._pause(request)

    def _with_edit_note(self, reply: Any) -> Any:
        """The reply, with a note in this call's message if an approver has edited the call."""
        note = self._call.notes.get("edit")
        match reply:
            case _ if note is None:
                return reply
            case ToolMessage(content=content) if reply.tool_call_id == self._request.tool_call["id"]:
                is_text = isinstance(content, str)
                noted = f"{note}\n\n{content}" if is_text else [{"type": "text", "text": note}, *content]
                return reply.model_copy(update={"content": noted})
            case Command():
                return replace(reply, update=self._with_edit_note(reply.update))
            case list():
                return [self._with_edit_note(item) for item in reply]
            case dict():
                return {name: self._with_edit_note(value) for name, value in reply.items()}
        return reply

    def _reply(self, content: Any, **fields: Any) -> ToolMessage:
        return ToolMessage(content, tool_call_id=self._request.tool_call["id"], name=self._name, **fields)

    def _answer(self, held: Request) -> Review | None:
        values = self._all_values()
        seen, edit = held._question.get("resumed", (len(values), None))
        answer = None
        if len(values) > seen:
            answer, _ = _read(values[-1], self._name)
            if answer is None:
                self._call.objection = _FORM
            elif answer.edited:
                edit = len(values) - 1
        self._use_edit(edit)
        return answer

    def _all_values(self) -> list[Any]:
        if not self._drained:
            self._values, self._drained = self._values + _resume_values(), True
        return self._values

    def _use_edit(self, edit: int | None) -> None:
        if edit is not None and edit < len(self._values):
            self._edit, self._args = edit, _read(self._values[edit], self._name)[1] or {}
            self._call.notes["edit"] = edit_note(self._args)

    async def _attempt(self) -> Any:
        if self._call.step is not None:
            await wait_for_checkpoint(self._request.runtime.config, self._io)
        # In a graph of the user's own, this may be the first that sayso sees of the conversation.
        await hear_user(self._guard, self._request.state, self._io)
        tool = self._request.tool
        if tool is not None and tool.args:
            self._guard._gateway.note_parameters(self._name, tool.args)
        args = with_defaults(self._args, tool.args if tool is not None else {})

        def start(judged: Mapping[str, Any]) -> Any:
            self._started = True
            # A schema has defaults only as JSON, so the tool is left to fill in its own.
            given = {name: it for name, it in judged.items() if name in self._args or it != args.get(name)}
            return self._handler(self._request.override(tool_call={**self._request.tool_call, "args": given}))

        async def invoke(judged: Mapping[str, Any]) -> Any:
            return self._content(await start(judged))

        return await self._call.run(
            args, invoke if self._io.is_async else lambda it: self._content(start(it))
        )

    def _content(self, result: Any) -> Any:
        if not isinstance(result, ToolMessage):
            return result
        self._message = result
        if result.status == "error":
            self._call.failed()
            self._call.notes["status"] = "error"
        return result.content

    async def _pause(self, request: Request) -> Any:
        await self._call.pause.annotate(request, resumed=[len(self._all_values()), self._edit])
        action = {"name": self._name, "args": readable(request.args), "description": request._prompt}
        review = {"action_name": self._name, "allowed_decisions": _DECISIONS}
        shown = {"request": request.id, "action_requests": [action], "review_configs": [review]}
        return interrupt(
            {**shown, "tool_call_id": self._request.tool_call["id"], "objection": self._call.objection}
        )


def _are_updates(result: list[Any]) -> bool:
    return any(isinstance(item, Command | ToolMessage) for item in result)
