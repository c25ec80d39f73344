"""The innermost stage: running each kind of tool."""

from __future__ import annotations

from sayso._call.io import BLOCKING
from sayso._call.state import HandedOver, Thrown, ToolStopped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Generator
    from typing import Any

    from sayso._call.state import Flight


async def run_tool(flight: Flight) -> Any:
    kind = flight.tool.kind
    if kind == "host":
        raise HandedOver
    try:
        made = flight.tool.invoke(flight.call.args)
    except StopIteration as error:
        raise ToolStopped(error) from None
    if kind == "function":
        if type(made).__name__ == "coroutine":
            # It would run after its call had been settled, past every check.
            made.close()
            raise TypeError(f"the tool {flight.call.tool} returned a coroutine; define it with `async def`")
        return made
    if kind == "coroutine":
        return await made
    return await (_pump(flight, made) if kind == "generator" else _pump_async(flight, made))


async def _pump(flight: Flight, stream: Generator[Any, Any, Any]) -> Any:
    sent = None
    try:
        while True:
            try:
                item = stream.throw(sent.error) if type(sent) is Thrown else stream.send(sent)
            except StopIteration as end:
                return end.value
            sent = await flight.emit(item)
    finally:
        stream.close()


async def _pump_async(flight: Flight, stream: AsyncGenerator[Any, Any]) -> None:
    from sayso._call.async_io import Watch

    sent: Any = None
    watch = Watch(flight)
    try:
        while True:
            try:
                item = await watch.during(
                    stream.athrow(sent.error) if type(sent) is Thrown else stream.asend(sent)
                )
            except StopAsyncIteration:
                return
            sent = await flight.emit(item)
    except GeneratorExit:
        # The collector is closing a lost stream. Nothing may suspend now, and the loop closes the tool.
        flight.io = BLOCKING
        raise
    finally:
        watch.stop()
        if flight.io.looping:
            await stream.aclose()
