"""A Pydantic AI model whose calls are the tool `model`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.usage import RequestUsage

from sayso._api.guard import Guard
from sayso._frameworks import models
from sayso._frameworks.models import Args, ModelCall
from sayso._gateway import Run


def _sent(holder: Any, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(holder, name, None))}


def _restored(holder: Any, old: dict[str, Any], new: dict[str, Any]) -> Any:
    changes = {name: new[name] for name in old if name != "role" and new[name] is not old[name]}
    return replace(holder, **changes) if changes else holder


class GuardedModel(WrapperModel):
    def __init__(self, model: Model, guard: Guard, run: Callable[[], Run]) -> None:
        super().__init__(model)
        self._guard, self._run = guard, run

    def _prepare(
        self, messages: list[Any], settings: Any, parameters: ModelRequestParameters
    ) -> tuple[ModelCall, Callable[[Args], Any]]:
        """The call, and a function from its judged arguments to those of the model's methods."""
        instructions = parameters.instruction_parts or []
        holders = [*instructions, *(part for message in messages for part in message.parts)]
        shown = [{"role": part.part_kind, **_sent(part, "content", "args")} for part in holders]
        tools = [
            _sent(tool, "name", "description", "parameters_json_schema")
            for tool in (*parameters.function_tools, *parameters.output_tools)
        ]
        most = {**(self.settings or {}), **(settings or {})}.get("max_tokens")
        asked = models.request(self.model_name, shown, tools, most)

        def to_send(judged: Args) -> tuple[Any, ...]:
            if judged["messages"] is shown:
                models.messages_to_send(asked, judged)
                return messages, settings, parameters
            parts = map(_restored, holders, shown, models.messages_to_send(asked, judged))
            told = [next(parts) for _ in instructions]
            sent = [replace(it, parts=[next(parts) for _ in it.parts]) for it in messages]
            if told:
                # Each request also keeps its instructions as text, which a model may read in their place.
                text = "\n\n".join(part.content for part in told)
                sent = [replace(it, instructions=text) if _sent(it, "instructions") else it for it in sent]
            return sent, settings, replace(parameters, instruction_parts=told or None)

        return ModelCall(self._guard, self._run(), asked), to_send

    async def request(
        self, messages: list[ModelMessage], model_settings: Any, model_request_parameters: Any
    ) -> ModelResponse:
        call, to_send = self._prepare(messages, model_settings, model_request_parameters)

        async def invoke(judged: Args) -> ModelResponse:
            return _counted(await self.wrapped.request(*to_send(judged)), model_request_parameters)

        response: ModelResponse = await call.whole_async(invoke)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: Any,
        model_request_parameters: Any,
        run_context: Any = None,
    ) -> AsyncGenerator[StreamedResponse]:
        call, to_send = self._prepare(messages, model_settings, model_request_parameters)
        opened: list[StreamedResponse] = []

        async def invoke(judged: Args) -> AsyncIterator[Any]:
            async with self.wrapped.request_stream(*to_send(judged), run_context) as stream:  # type: ignore[call-arg]
                opened.append(stream)
                yield models.piece(None)
                async for event in stream:
                    # The other events are made from these, and are made again from the checked ones.
                    if isinstance(event, PartStartEvent | PartDeltaEvent):
                        yield _piece(event)
                yield models.piece(_counted(stream.get(), model_request_parameters))

        async with aclosing(call.stream_async(invoke)) as pieces:
            await anext(pieces)
            yield _Stream(opened[0].model_request_parameters, opened[0], pieces)


def _counted(response: ModelResponse, parameters: ModelRequestParameters) -> ModelResponse:
    # The reply has an advisor's tokens, but only the request has its model.
    advisor = next((tool for tool in parameters.native_tools if tool.kind == "advisor"), None)
    models.report(models.read(response, {"advisor": advisor}))
    return response


def _with_text(event: Any, text: str) -> Any:
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return replace(event, part=replace(event.part, content=text))
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return replace(event, delta=replace(event.delta, content_delta=text))
    return event


def _piece(event: PartStartEvent | PartDeltaEvent) -> dict[str, Any]:
    body = event.part if isinstance(event, PartStartEvent) else event.delta
    news = _sent(body, "content", "content_delta", "args", "args_delta").values()
    text = "".join(new for new in news if isinstance(new, str))
    bare = _with_text(event, "")
    return models.piece(event, more=len(text)) if bare is event else models.piece(bare, text)


@dataclass
class _Stream(StreamedResponse):
    _source: StreamedResponse
    _pieces: AsyncIterator[Any]
    _whole: ModelResponse | None = None

    async def _get_event_iterator(self) -> AsyncIterator[Any]:
        async for piece in self._pieces:
            if isinstance(piece["event"], ModelResponse):
                self._whole = piece["event"]
            else:
                event = _with_text(piece["event"], piece["text"])
                self._parts_manager.apply_event(event)
                yield event

    def get(self) -> ModelResponse:
        return self._whole or super().get()

    async def close_stream(self) -> None:
        await self._source.cancel()

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        return self._source.get_stream_cancel_errors()

    @property
    def usage(self) -> RequestUsage:
        return self._source.usage

    @property
    def model_name(self) -> str:
        return self._source.model_name

    @property
    def provider_name(self) -> str | None:
        return self._source.provider_name

    @property
    def provider_url(self) -> str | None:
        return self._source.provider_url

    @property
    def timestamp(self) -> datetime:
        return self._source.timestamp
