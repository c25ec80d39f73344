"""The OpenAI Agents SDK: `guard_agent(agent, guard)`."""

from __future__ import annotations

from copy import copy
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    Model,
    ModelProvider,
    ModelResponse,
    RunContextWrapper,
    RunState,
    ShellTool,
    ToolApprovalItem,
)
from agents.tool_context import ToolContext

from sayso._api.guard import Guard
from sayso._frameworks import openai_turns
from sayso._frameworks.calls import Review, ToolCall, run_of
from sayso._frameworks.conversation import ModelsCall, Position
from sayso._frameworks.openai_model import GuardedModel, charge_unwrapped, judge_unwrapped
from sayso._frameworks.openai_tools import calls_in, guarded_tool
from sayso._gateway import BLOCKING, IO, Request, Run, complete, rejection_text
from sayso._gateway.event_loop import ASYNC
from sayso._model.errors import InputError
from sayso._model.lookup import field
from sayso._model.user_input import Role, user_contents

__all__ = ["from_queue", "guard_agent", "request_of"]

A = TypeVar("A", bound=Agent[Any])


def guard_agent(agent: A, guard: Guard, *, provider: ModelProvider | None = None) -> A:
    """Judge the calls of an agent, its clones, and the agents that it hands off to or uses as tools.

    The agent is changed in place, and returned. `provider` turns a model's name into a model, which
    can then be wrapped as the tool `model`.
    """
    if isinstance(agent, _Guarded):
        if agent._guard is not guard:
            raise InputError(f"the agent {agent.name} already has another guard; make one agent for each")
        return agent
    # In the class, since a clone keeps only that and the fields.
    kind = type(agent)
    agent.__class__ = type(kind.__name__, (_Guarded, kind), {"_guard": guard, "_provider": provider})
    assert isinstance(agent, _Guarded)
    agent._secure()
    return agent


def request_of(interruption: ToolApprovalItem) -> Request | None:
    """The request in the store that a paused call waits as. Call it in the `guard.run` of that call."""
    agent = interruption.agent
    calls = agent._calls(interruption.raw_item, BLOCKING) if isinstance(agent, _Guarded) else []
    found = filter(None, (complete(call.find()) for call in calls))
    # A patch has one for each path, and is approved only once they all are.
    return min(
        found, key=lambda request: (request.status != "rejected", request.status == "approved"), default=None
    )


def from_queue(state: RunState[Any, Any]) -> None:
    """Give a paused run the answers in sayso's store. A call that has none stays paused."""
    for interruption in state.get_interruptions():
        request = request_of(interruption)
        if _has_started(interruption) if request is None else request.status == "approved":
            state.approve(interruption)
        elif request is not None and request.status == "rejected" and request.answer is not None:
            said = rejection_text(request.answer["by"], request.answer["reason"])
            state.reject(interruption, rejection_message=said)


def _has_started(interruption: ToolApprovalItem) -> bool:
    """Whether an earlier resume of this state has used the call's approval, and started it."""
    agent = interruption.agent
    if not isinstance(agent, _Guarded):
        return False
    calls = agent._calls(interruption.raw_item, BLOCKING)
    for call in calls:
        call.identify(Position(agent._run().scope.session, None))
    return any(complete(call.has_started()) for call in calls)


class _Guarded(Agent[Any]):
    _guard: Guard
    _provider: ModelProvider | None

    def _run(self) -> Run:
        return run_of(self._guard, agent=self.name)

    def _calls(self, item: Any, io: IO) -> list[ToolCall]:
        return [ToolCall(self._guard, self._run(), *call, io) for call in calls_in(item)]

    def _secure(self) -> None:
        """Done again at each turn, since a model, hooks or handoffs may have been assigned since."""
        if not isinstance(self.hooks, _Hooks):
            self.hooks = _Hooks(self.hooks)
        model = self.model.wrapped if isinstance(self.model, GuardedModel) else self.model
        if self._provider is not None and not isinstance(model, Model):
            # A copy counts as chosen, so the defaults that came with the name outlive it.
            self.model_settings = copy(self.model_settings)
            model = self._provider.get_model(model)
        if isinstance(model, Model) and getattr(self.model, "agent", None) != self.name:
            self.model = GuardedModel(model, self._guard, self.name)
        for other in (*self.handoffs, *(getattr(tool, "_agent_instance", None) for tool in self.tools)):
            self._extend_to(other)

    def _extend_to(self, other: object) -> None:
        if isinstance(other, Agent) and not isinstance(other, _Guarded):
            guard_agent(other, self._guard, provider=self._provider)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Any]:
        self._secure()
        tools = await super().get_all_tools(run_context)
        return [self._guarded(tool) for tool in tools]

    def _guarded(self, tool: Any) -> Any:
        if not isinstance(tool, ShellTool | ApplyPatchTool):
            return guarded_tool(tool, self._guard, self._run, self.name)
        # The SDK resumes these only on the very objects that paused.
        kept = vars(self).setdefault("_native_tools", {})
        made_from, made = kept.get(tool.name, (None, None))
        if made_from != tool or made is None:
            made = guarded_tool(tool, self._guard, self._run, self.name)
            kept[tool.name] = copy(tool), made
        return made


class _Hooks(AgentHooks[Any]):
    """Sees what no tool or model is told of, and passes everything on to the agent's own hooks."""

    def __init__(self, own: Any) -> None:
        self._own = own or AgentHooks()

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: Any) -> None:
        # An agent that is used as a tool has a model's prompt, even if the agent that calls it has no guard.
        if not isinstance(context, ToolContext):
            said = ((_role(item), field(item, "content")) for item in context.turn_input)
            await agent._guard._gateway.hear(agent._run(), user_contents(said), ASYNC)
        await _close_rejected(agent, input_items)
        openai_turns.begin(
            context, agent.name, [ModelsCall(*it) for item in input_items for it in calls_in(item)]
        )
        if not isinstance(agent.model, GuardedModel):
            await judge_unwrapped(agent._guard, agent._run(), agent, system_prompt, input_items)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        await charge_unwrapped(agent._guard, agent._run(), agent, response)
        await self._own.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        source._extend_to(agent)
        await self._own.on_handoff(context, agent, source)

    async def on_start(self, context: Any, agent: Any) -> None:
        await self._own.on_start(context, agent)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        await self._own.on_end(context, agent, output)

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        await self._own.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        await self._own.on_tool_end(context, agent, tool, result)


def _role(item: Any) -> Role:
    if str(field(item, "type")).endswith(("_call", "_call_output")):
        return "tool"
    return "user" if field(item, "role") == "user" else "other"


async def _close_rejected(agent: _Guarded, items: list[Any]) -> None:
    """`state.reject` reaches no tool. It leaves a call in the last turn with an output and a request."""
    outputs: dict[str, Any] = {}
    for item in reversed(items):
        label = item.get("call_id")
        if str(item.get("type")).endswith("_call_output"):
            outputs[label] = item.get("output")
        elif label in outputs:
            said = outputs.pop(label)
            for call in agent._calls(item, ASYNC):
                await call.dropped(Review(False, reason=said if isinstance(said, str) else ""))
            if not outputs:
                return
