"""Pydantic AI: `Agent(model, capabilities=[GuardCapability(guard)])`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from sayso._api.guard import Guard
from sayso._frameworks.calls import Paused, Review, ToolCall, edit_note, run_of
from sayso._frameworks.conversation import ModelsCall, position_in
from sayso._frameworks.pydantic_model import GuardedModel
from sayso._gateway import Request, Run
from sayso._gateway.event_loop import ASYNC
from sayso._model.errors import InDoubt, Refused
from sayso._model.user_input import Role, user_contents
from sayso._model.values import readable

__all__ = ["GuardCapability", "from_queue"]

_NO_ANSWER = "sayso_from_queue"


class GuardCapability(AbstractCapability[Any]):
    """Judges an agent's calls of its tools and of its model, inside all other capabilities' hooks."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._names: tuple[str | None, str | None] = None, None
        #: Whether the run was started inside another, and so has a model's prompt.
        self._is_subagent = False
        #: The arguments that approvers have put in place of the model's, by the call's id.
        self._edits: dict[str | None, dict[str, Any]] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        """A guard can't be written in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> GuardCapability:
        bound = GuardCapability(self._guard)
        bound._names = ctx.conversation_id, ctx.agent.name if ctx.agent else None
        outer = get_current_run_context()
        bound._is_subagent = outer is not None and outer.run_id != ctx.run_id
        return bound

    async def before_run(self, ctx: RunContext[Any]) -> None:
        """The prompt, and the user's messages in the history that was given, are the user's words."""
        if not self._is_subagent:
            said = chain(user_contents(_parts(ctx.messages)), [ctx.prompt])
            await self._guard._gateway.hear(self._run(), said, ASYNC)

    def _run(self) -> Run:
        return run_of(self._guard, *self._names)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Not `wrap_tool_execute`, inside which a `before_tool_execute` hook could still change arguments.
        return _Toolset(toolset, self)

    def get_wrapper_model(self, model: Model) -> Model:
        return GuardedModel(model, self._guard, self._run)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """A call that was denied on resuming never reaches the toolset, and is first seen here."""
        messages = request_context.messages
        for message in reversed(messages):
            if isinstance(message, ModelResponse):
                break
            for part in message.parts:
                if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                    call = self._call(messages, part.tool_name, part.tool_call_id)
                    await call.dropped(Review(False, part.answered_by, reason=str(part.content)))
        return request_context

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        """Notes an edit, and makes the pause of a tool with `requires_approval` the policy's pause too."""
        label = call.tool_call_id
        self._edits.pop(label, None)
        if ctx.tool_call_approved and call.args_as_dict() != _as_asked(ctx.messages, label):
            self._edits[label] = call.args_as_dict()
        if tool_def.kind == "unapproved" and (not ctx.tool_call_approved or _is_from_queue(ctx)):
            await self._await_own_approval(ctx, call, args)
        return args

    async def _await_own_approval(
        self, ctx: RunContext[Any], part: ToolCallPart, args: dict[str, Any]
    ) -> None:
        call = self._step(ctx, part.tool_name, part.tool_call_id)
        held = await call.find()
        if await call.has_started() or (ctx.tool_call_approved and held and held.answer):
            return
        try:
            await call.trial(args)
        except Refused as refusal:
            raise ToolFailed(str(refusal)) from None
        except Paused as paused:
            raise _pause(call, paused) from None
        # The policy has no question, but the tool still has its own.
        raise ApprovalRequired

    def _step(self, ctx: RunContext[Any], tool: str, label: str | None) -> ToolCall:
        call, thread = self._call(ctx.messages, tool, label), ctx.conversation_id
        turns = [
            [ModelsCall(tool, it.args_as_dict(), it.tool_call_id) for it in calls if it.tool_name == tool]
            for calls in (
                message.tool_calls for message in ctx.messages if isinstance(message, ModelResponse)
            )
        ]
        if thread and label and turns:
            call.identify(position_in(thread, [it for turn in turns[:-1] for it in turn], turns[-1], label))
        return call

    def _call(self, messages: list[ModelMessage], tool: str, label: str | None) -> ToolCall:
        return ToolCall(self._guard, self._run(), tool, _as_asked(messages, label), label)


def from_queue(requests: DeferredToolRequests) -> DeferredToolResults:
    """Results that resume a run with the answers in sayso's store. A call that has none pauses again."""
    held = [
        call.tool_call_id
        for call in requests.approvals
        if "sayso_request" in requests.metadata.get(call.tool_call_id, {})
    ]
    return requests.build_results(
        approvals=dict.fromkeys(held, True), metadata={label: {_NO_ANSWER: True} for label in held}
    )


def _parts(messages: list[ModelMessage]) -> Iterator[tuple[Role, Any]]:
    for message in messages:
        if isinstance(message, ModelResponse):
            yield "tool" if message.tool_calls else "other", None
            continue
        for part in message.parts:
            if isinstance(part, UserPromptPart):
                yield "user", part.content
            elif isinstance(part, ToolReturnPart | RetryPromptPart):
                yield "tool", None


def _as_asked(messages: list[ModelMessage], label: str | None) -> dict[str, Any]:
    parts = (part for message in reversed(messages) for part in message.parts)
    calls = (part for part in parts if isinstance(part, ToolCallPart) and part.tool_call_id == label)
    return next((call.args_as_dict() for call in calls), {})


@dataclass
class _Toolset(WrapperToolset[Any]):
    capability: GuardCapability

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        self.capability._guard._gateway.note_schema(name, tool.tool_def.parameters_json_schema)
        call = self.capability._step(ctx, name, ctx.tool_call_id)
        if (edit := self.capability._edits.pop(ctx.tool_call_id, None)) is not None:
            call.notes["edit"] = edit_note(edit)
        try:
            await call.find()
            result = await call.resume(
                _answer(ctx, tool_args, call.held),
                lambda: call.run(tool_args, lambda args: self.wrapped.call_tool(name, dict(args), ctx, tool)),
            )
        except InDoubt:
            raise  # The model would only try again under a new id.
        except Refused as refusal:
            raise ToolFailed(_with_edit_note(call, str(refusal))) from None
        except Paused as paused:
            raise _pause(call, paused) from None
        except (ModelRetry, ToolFailed) as error:
            error.message = _with_edit_note(call, error.message)
            raise
        return _with_edit_note(call, result)


def _with_edit_note(call: ToolCall, result: Any) -> Any:
    """The result, after a note if an approver has edited the call."""
    note = call.notes.get("edit")
    if note is None:
        return result
    if isinstance(result, ToolReturn):
        return replace(result, return_value=_with_edit_note(call, result.return_value))
    if isinstance(result, str):
        return f"{note}\n\n{result}"
    return [note, *result] if isinstance(result, list) else [note, result]


def _pause(call: ToolCall, paused: Paused) -> ApprovalRequired:
    about = {"sayso_request": paused.request.id, "reason": paused.request.reason}
    return ApprovalRequired({**about, "objection": call.objection})


def _given(ctx: RunContext[Any]) -> dict[str, Any]:
    return ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, dict) else {}


def _is_from_queue(ctx: RunContext[Any]) -> bool:
    return bool(_given(ctx).get(_NO_ANSWER))


def _answer(ctx: RunContext[Any], args: dict[str, Any], held: Request | None) -> Review | None:
    if held is None or not ctx.tool_call_approved or _is_from_queue(ctx):
        return None
    # Nothing tells whether `override_args` was given. Masked arguments look edited, which is judged the same.
    edited = readable(args) != readable(held.args)
    return Review(True, ctx._answered_by, _given(ctx).get("roles", ()), edited=edited)
