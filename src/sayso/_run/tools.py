"""The innermost stage, which runs the tool."""

from __future__ import annotations

import inspect
from collections.abc import Generator
from typing import Any

from sayso._call.signals import Thrown, ToolStopped
from sayso._call.state import CallState


async def run_tool(state: CallState) -> Any:
    kind = state.tool.kind
    try:
        made = state.invoke(state.call.args)
    except StopIteration as error:
        raise ToolStopped(error) from None
    if kind == "coroutine":
        return await made
    if kind == "generator":
        return await _pump(state, made)
    if kind == "async generator":
        from sayso._run import async_stream  # It imports asyncio, which a hook can't afford.  # noqa: PLC0415

        return await async_stream.pump(state, made)
    if inspect.iscoroutine(made):
        # The caller would run it after the call had been settled, and so past every check.
        made.close()
        raise TypeError(f"the tool {state.call.tool} returned a coroutine; define it with `async def`")
    return made


async def _pump(state: CallState, stream: Generator[Any, Any, Any]) -> Any:
    """Pass each item to the consumer, and what the consumer sends or throws back to the stream."""
    sent = None
    try:
        while True:
            try:
                item = stream.throw(sent.error) if type(sent) is Thrown else stream.send(sent)
            except StopIteration as end:
                return end.value
            sent = await state.emit(item)
    finally:
        stream.close()
