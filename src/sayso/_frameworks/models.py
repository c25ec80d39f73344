"""A framework's call to its model, as the tool `model`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any

from sayso._api.guard import Guard
from sayso._call.async_io import LOOPING
from sayso._call.io import BLOCKING
from sayso._call.settings import Run, Tool
from sayso._call.state import Flight
from sayso._controls.limits.tally import report_usage
from sayso._frameworks.calls import settings_of
from sayso._metering.responses import whole
from sayso._model.call import MODEL, Call
from sayso._model.errors import Denied
from sayso._model.usage import Usage
from sayso._pipeline import drivers
from sayso._pipeline.order import whole_call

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


def usage_of(
    model: str | None, given: Any, made: Any, read: Any = 0, written: Any = 0, thought: Any = 0
) -> Usage | None:
    """None where a provider states nothing, so that the estimate stands. Totals include their parts."""
    given, made, read, written, thought = map(whole, (given, made, read, written, thought))
    if not (given or made):
        return None
    return Usage(
        model=model or None,
        input_tokens=max(given, read + written),
        output_tokens=max(made, thought),
        cache_read_tokens=read,
        cache_write_tokens=written,
        thinking_tokens=thought,
    )


def report(usage: Usage | None) -> None:
    if usage is not None:
        report_usage(usage)


def piece(event: Any, text: str = "", more: int = 0) -> dict[str, Any]:
    """An item of a stream. Checks see all `text` as one, so `event` must not hold it too.

    Budgets count `delta`, which stands for the text and `more` characters, such as a tool's arguments.
    """
    return {"event": event, "text": text, "delta": " " * (len(text) + more)}


class ModelCall:
    """Each method takes a function of the judged arguments that calls the model. Streams are of `piece`s."""

    def __init__(self, guard: Guard, run: Run, args: Args) -> None:
        self._guard, self._run, self._args = guard, run, args

    def _board(self, kind: str, invoke: Callable[[Args], Any]) -> Flight:
        tool = Tool(kind, invoke)
        tool.text, tool.converses = ("text",), True
        io = BLOCKING if kind in ("function", "generator") else LOOPING
        call = Call(MODEL, self._args, self._run.scope)
        return Flight(settings_of(self._guard), tool, call, self._run, io)

    def whole(self, invoke: Callable[[Args], Any]) -> Any:
        return drivers.complete(whole_call(self._board("function", invoke)))

    async def whole_async(self, invoke: Callable[[Args], Any]) -> Any:
        return await whole_call(self._board("coroutine", invoke))

    def stream(self, invoke: Callable[[Args], Any]) -> Generator[Any, Any, Any]:
        return drivers.stream(whole_call, self._board("generator", invoke))

    def stream_async(self, invoke: Callable[[Args], Any]) -> AsyncGenerator[Any, Any]:
        return drivers.stream_async(whole_call, self._board("async generator", invoke))
