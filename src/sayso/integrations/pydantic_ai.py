"""Pydantic AI: `Agent(model, capabilities=[GuardCapability(guard)])`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from sayso._api.guard import Guard
from sayso._frameworks.calls import Paused, Review, ToolCall, run_of
from sayso._frameworks.pydantic_model import GuardedModel
from sayso._gateway import Request, Run
from sayso._model.errors import Refused
from sayso._model.values import readable

__all__ = ["GuardCapability", "from_queue"]

_NO_ANSWER = "sayso_from_queue"


class GuardCapability(AbstractCapability[Any]):
    """Judges an agent's calls of its tools and of its model, inside all other capabilities' hooks."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._names: tuple[str | None, str | None] = None, None

    @classmethod
    def get_serialization_name(cls) -> None:
        """A guard can't be written in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> GuardCapability:
        bound = GuardCapability(self._guard)
        bound._names = ctx.conversation_id, ctx.agent.name if ctx.agent else None
        return bound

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
        call = self.capability._call(ctx.messages, name, ctx.tool_call_id)
        try:
            await call.find()
            return await call.resume(
                _answer(ctx, tool_args, call.held),
                lambda: call.run(tool_args, lambda args: self.wrapped.call_tool(name, dict(args), ctx, tool)),
            )
        except Refused as refusal:
            raise ToolFailed(str(refusal)) from None
        except Paused as paused:
            about = {"sayso_request": paused.request.id, "reason": paused.request.reason}
            raise ApprovalRequired({**about, "objection": call.objection}) from None


def _answer(ctx: RunContext[Any], args: dict[str, Any], held: Request | None) -> Review | None:
    given = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, dict) else {}
    if held is None or not ctx.tool_call_approved or given.get(_NO_ANSWER):
        return None
    # Nothing tells whether `override_args` was given. Masked arguments look edited, which is judged the same.
    edited = readable(args) != readable(held.args)
    return Review(True, ctx._answered_by, given.get("roles", ()), edited=edited)
