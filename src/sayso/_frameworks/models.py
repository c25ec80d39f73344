"""A framework's call to its model, as the tool `model`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any

from sayso._api.guard import Guard
from sayso._gateway import (
    BLOCKING,
    GuardedCall,
    Options,
    Reading,
    Run,
    Tool,
    ToolKind,
    complete,
    report_usage,
)
from sayso._gateway.event_loop import ASYNC
from sayso._model.call import MODEL, Call
from sayso._model.errors import Denied

Args = Mapping[str, Any]


def request(model: object, messages: list[Any], tools: list[Any], max_tokens: object) -> dict[str, Any]:
    """The arguments of `model`, the same in every framework."""
    return {
        "model": model if isinstance(model, str) else None,
        "messages": messages,
        "tools": tools,
        "max_tokens": max_tokens if isinstance(max_tokens, int) else None,
    }


def messages_to_send(asked: Args, judged: Args) -> list[Any]:
    """The messages as checks and rewrites left them, to be put back into the framework's own."""
    same = all(judged.get(name) == asked[name] for name in ("model", "max_tokens"))
    if not same or len(judged.get("messages", ())) != len(asked["messages"]):
        raise Denied("Policy error: a rewrite of a framework's `model` can change only its messages' content")
    return list(judged["messages"])


def report(reading: Reading) -> None:
    """Count what was read. If the provider stated no usage, the estimate stands."""
    if reading.stated:
        report_usage(reading)


def read(reply: Any, options: Args) -> Reading:
    """The usage of a whole reply. `options` give what the framework leaves out of it, such as the tier."""
    reading = Reading(options)
    reading.add_reply(reply)
    return reading


def piece(event: Any, text: str = "", more: int = 0) -> dict[str, Any]:
    """An item of a stream. Checks see all `text` as one, so `event` must not hold it too.

    Budgets count `delta`, which stands for the text and `more` characters, such as a tool's arguments.
    """
    return {"event": event, "text": text, "delta": " " * (len(text) + more)}


class ModelCall:
    """Each method takes a function of the judged arguments that calls the model. Streams are of `piece`s."""

    def __init__(self, guard: Guard, run: Run, args: Args) -> None:
        self._guard, self._run, self._args = guard, run, args

    def _submit(self, kind: ToolKind, invoke: Callable[[Args], Any]) -> GuardedCall:
        return self._guard._gateway.submit(
            Call(MODEL, self._args, self._run.scope),
            Tool(kind, text=("text",), takes_conversation=True),
            invoke,
            run=self._run,
            io=BLOCKING if kind in ("function", "generator") else ASYNC,
            options=Options(terminal=False),
        )

    def whole(self, invoke: Callable[[Args], Any]) -> Any:
        return complete(self._submit("function", invoke).run()).unwrap()

    async def whole_async(self, invoke: Callable[[Args], Any]) -> Any:
        return (await self._submit("coroutine", invoke).run()).unwrap()

    def stream(self, invoke: Callable[[Args], Any]) -> Generator[Any, Any, Any]:
        return self._submit("generator", invoke).stream()

    def stream_async(self, invoke: Callable[[Args], Any]) -> AsyncGenerator[Any, Any]:
        return self._submit("async generator", invoke).stream_async()
