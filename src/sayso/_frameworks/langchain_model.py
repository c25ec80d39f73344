"""A LangChain chat model whose calls are the tool `model`.

Middleware sees only a finished reply, while a graph streams from inside the model. So the model is wrapped.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig, ensure_config

from sayso._api.guard import Guard
from sayso._frameworks import models
from sayso._frameworks.calls import run_of
from sayso._frameworks.models import Args, ModelCall
from sayso._gateway import Reading, Run
from sayso._model.values import readable

#: The graph's listeners hear the wrapper. From the model itself they would get text before its checks.
_UNHEARD: RunnableConfig = {"callbacks": []}
_NAMES = ("model", "model_name", "model_id")
_MAXIMA = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_SENT = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs")


def current_run(guard: Guard) -> Run:
    config = ensure_config()
    return run_of(guard, config["configurable"].get("thread_id"), config["metadata"].get("lc_agent_name"))


class GuardedChat(BaseChatModel):
    #: The model with all that has been bound to it.
    inner: Any
    guard: Any
    #: So that a global cache never answers in place of the checks. The model itself still uses it.
    cache: Any = False

    @classmethod
    def around(cls, model: BaseChatModel, guard: Guard) -> GuardedChat:
        return cls(inner=model, guard=guard, name=model.get_name(), profile=getattr(model, "profile", None))

    @property
    def _llm_type(self) -> str:
        return str(getattr(self.inner, "_llm_type", "chat"))

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> GuardedChat:
        return self.model_copy(update={"inner": self.inner.bind_tools(tools, **options)})

    def _prepare(self, messages: list[BaseMessage], options: dict[str, Any]) -> tuple[ModelCall, Any]:
        """The call, and a function from its judged arguments to the messages to send."""
        bound = {**getattr(self.inner, "kwargs", {}), **options}

        def option(names: tuple[str, ...]) -> Any:
            found = [*(bound.get(name) for name in names), *(getattr(self.inner, it, None) for it in names)]
            return next((value for value in found if isinstance(value, str | int)), None)

        shown = [
            {"role": message.type, **{name: it for name in _SENT if (it := getattr(message, name, None))}}
            for message in messages
        ]
        asked = models.request(option(_NAMES), shown, readable(bound.get("tools") or []), option(_MAXIMA))

        def to_send(judged: Args) -> list[BaseMessage]:
            return [
                message.model_copy(update={name: new[name] for name in _SENT if name in new})
                for message, new in zip(messages, models.messages_to_send(asked, judged), strict=True)
            ]

        return ModelCall(self.guard, current_run(self.guard), asked), to_send

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        call, to_send = self._prepare(messages, options)
        reply = call.whole(lambda it: self.inner.invoke(to_send(it), _UNHEARD, stop=stop, **options))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        call, to_send = self._prepare(messages, options)

        async def invoke(judged: Args) -> Any:
            return await self.inner.ainvoke(to_send(judged), _UNHEARD, stop=stop, **options)

        return ChatResult(generations=[ChatGeneration(message=await call.whole_async(invoke))])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        call, to_send = self._prepare(messages, options)

        def invoke(judged: Args) -> Iterator[Any]:
            flow = _Flow()
            with closing(self.inner.stream(to_send(judged), _UNHEARD, stop=stop, **options)) as chunks:
                yield from map(flow.piece, chunks)
            flow.report()

        with closing(call.stream(invoke)) as pieces:
            yield from map(_chunk, pieces)

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        call, to_send = self._prepare(messages, options)

        async def invoke(judged: Args) -> AsyncIterator[Any]:
            flow = _Flow()
            async with aclosing(
                self.inner.astream(to_send(judged), _UNHEARD, stop=stop, **options)
            ) as chunks:
                async for chunk in chunks:
                    yield flow.piece(chunk)
            flow.report()

        async with aclosing(call.stream_async(invoke)) as pieces:
            async for piece in pieces:
                yield _chunk(piece)


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or block.get("type") == "text"


def _with_text(content: Any, text: str) -> Any:
    """Content whose first block of text holds `text`, and whose others are empty."""
    if isinstance(content, str):
        return text
    blocks = []
    for block in content:
        if _is_text(block):
            block, text = text if isinstance(block, str) else {**block, "text": text}, ""
        blocks.append(block)
    return blocks


class _Flow:
    """The chunks of one reply, whose usage adds up."""

    def __init__(self) -> None:
        self._usage: UsageMetadata | None = None
        self._reading = Reading()

    def piece(self, chunk: AIMessage) -> dict[str, Any]:
        if not isinstance(chunk, AIMessageChunk):  # The whole reply of a model that doesn't stream.
            chunk = AIMessageChunk(**{name: value for name, value in chunk if name != "type"})
        if chunk.usage_metadata:
            self._usage = add_usage(self._usage, chunk.usage_metadata)
        self._reading.add({**vars(chunk), "usage_metadata": self._usage})
        more = sum(len(call["args"] or "") for call in chunk.tool_call_chunks)
        bare = chunk.model_copy(update={"content": _with_text(chunk.content, "")})
        return models.piece(bare, str(chunk.text), more)

    def report(self) -> None:
        models.report(self._reading)


def _chunk(piece: dict[str, Any]) -> ChatGenerationChunk:
    content = _with_text(piece["event"].content, piece["text"])
    return ChatGenerationChunk(message=piece["event"].model_copy(update={"content": content}))
