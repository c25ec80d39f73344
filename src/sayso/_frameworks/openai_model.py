"""A model of the OpenAI Agents SDK as the tool `model`, and the usage of one that can't be wrapped."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any
from weakref import WeakValueDictionary

from agents import Agent, FunctionTool, Model, ModelResponse
from agents.models import get_default_model

from sayso._api.guard import Guard
from sayso._frameworks import models
from sayso._frameworks.calls import ToolCall, run_of
from sayso._frameworks.models import Args, ModelCall
from sayso._gateway import Run
from sayso._gateway.event_loop import ASYNC
from sayso._model.call import MODEL
from sayso._model.errors import Denied
from sayso._model.lookup import field

_TEXT = "response.output_text.delta"
#: The output of calls that have been charged, by identity. A run's config can swap the model.
_charged: WeakValueDictionary[int, Any] = WeakValueDictionary()


def _request(name: object, instructions: Any, items: Any, settings: Any, tools: list[Any]) -> dict[str, Any]:
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    schemas = [
        {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        for tool in tools
        if isinstance(tool, FunctionTool)
    ]
    messages = [{"role": "system", "content": instructions}, *items]
    return models.request(name, messages, schemas, settings.max_tokens)


def _options(settings: Any) -> dict[str, Any]:
    """Where a request's service tier is. The SDK leaves it out of a whole reply."""
    return {"args": settings.extra_args, "body": settings.extra_body}


def _note_charged(*items: Any) -> None:
    for item in items:
        if not isinstance(item, dict | None):
            _charged[id(item)] = item


class GuardedModel(Model):
    def __init__(self, wrapped: Model, guard: Guard, agent: str) -> None:
        self.wrapped, self._guard, self.agent = wrapped, guard, agent
        # What else the SDK asks of a model, such as advice on a retry, is for the model itself to answer.
        for name, member in vars(Model).items():
            if callable(member) and not name.startswith("__") and name not in Model.__abstractmethods__:
                setattr(self, name, getattr(wrapped, name))

    def __getattr__(self, name: str) -> Any:
        if name == "wrapped":  # Not yet set, in a copy.
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def _prepare(
        self, args: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[ModelCall, Callable[..., Any], Args]:
        """The call, a function that calls a method of the model with judged arguments, and the options."""
        leading = ("system_instructions", "input", "model_settings", "tools")
        given = [*args[:4], *(named.pop(name) for name in leading[len(args) :])]
        asked = _request(getattr(self.wrapped, "model", None), *given)

        def send(method: Callable[..., Any], judged: Args) -> Any:
            system, *items = models.messages_to_send(asked, judged)
            return method(system["content"], items, *given[2:], *args[4:], **named)

        return ModelCall(self._guard, run_of(self._guard, agent=self.agent), asked), send, _options(given[2])

    async def get_response(self, *args: Any, **named: Any) -> ModelResponse:
        call, send, options = self._prepare(args, named)

        async def invoke(judged: Args) -> Any:
            response = await send(self.wrapped.get_response, judged)
            models.report(models.read(response, options))
            return response

        response: ModelResponse = await call.whole_async(invoke)
        _note_charged(*response.output)
        return response

    async def stream_response(self, *args: Any, **named: Any) -> AsyncIterator[Any]:
        call, send, options = self._prepare(args, named)

        async def invoke(judged: Args) -> AsyncIterator[Any]:
            async with aclosing(send(self.wrapped.stream_response, judged)) as events:
                async for event in events:
                    if event.type == _TEXT:
                        yield models.piece(
                            event.model_copy(update={"delta": "", "logprobs": []}), event.delta
                        )
                        continue
                    if event.type in ("response.completed", "response.incomplete", "response.failed"):
                        models.report(models.read(event, options))
                    delta = getattr(event, "delta", None)
                    yield models.piece(event, more=len(delta) if isinstance(delta, str) else 0)

        async with aclosing(call.stream_async(invoke)) as pieces:
            async for piece in pieces:
                event = piece["event"]
                _note_charged(field(event, "item"), *(field(event, "response", "output") or ()))
                yield event.model_copy(update={"delta": piece["text"]}) if event.type == _TEXT else event


def _name(agent: Agent[Any]) -> str | None:
    name = getattr(agent.model, "model", agent.model or get_default_model())
    return name if isinstance(name, str) else None


async def judge_unwrapped(guard: Guard, run: Run, agent: Agent[Any], instructions: Any, items: Any) -> None:
    """Judge a call to a model that is only a name. It can be stopped, but not reserved for or changed."""
    asked = _request(_name(agent), instructions, items, agent.model_settings, agent.tools)
    call = ToolCall(guard, run, MODEL, asked, None)
    await call.trial(asked)
    await call.guarded.look_for_halt()
    if call.guarded.call.args != asked or call.guarded.used_a_request:
        raise Denied(
            f"The messages of {agent.name} can't be masked, rewritten or approved, since its model is only"
            " a name. Give guard_agent a provider, such as provider=MultiProvider()."
        )


async def charge_unwrapped(guard: Guard, run: Run, agent: Agent[Any], response: ModelResponse) -> None:
    reading = models.read(response, _options(agent.model_settings))
    marks = [_charged.get(id(item)) is item for item in response.output if not isinstance(item, dict)]
    if not reading.stated or (any(marks) if marks else isinstance(agent.model, GuardedModel)):
        return
    if refusal := await ASYNC.finish(guard._gateway.charge, run, reading, _name(agent)):
        raise refusal
