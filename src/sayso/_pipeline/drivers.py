"""Running the one chain of stages for a sync call, a sync stream and an async stream.

A stream's chain suspends at each item by yielding an `_Item`, which only its driver understands.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Coroutine, Generator
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from sayso._call.signals import Abandoned, Thrown, ToolStopped
from sayso._call.state import CallState, Next

Chain = Coroutine[Any, Any, Any]

_FOREIGN_AWAIT = (
    "middleware awaited something other than next() while guarding a sync tool;"
    " make the tool async, or block in place of the await"
)


class _Item:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __await__(self) -> Generator[_Item, Any, Any]:
        return (yield self)


class _End:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def _step(chain: Chain, sent: Any = None, error: BaseException | None = None) -> _Item | _End:
    """Run a chain that never waits on a loop, to its next item or its end."""
    try:
        got = chain.send(sent) if error is None else chain.throw(error)
        while type(got) is not _Item:
            got = chain.throw(RuntimeError(_FOREIGN_AWAIT))
    except StopIteration as end:
        return _End(end.value)
    except ToolStopped as stopped:
        error = stopped.error
    else:
        return got
    raise error


def complete(chain: Any) -> Any:
    """Run a chain for a sync caller. Unlike `io.result_of`, it copes with middleware and StopIteration."""
    return _step(chain).value


def stream(pipeline: Next, state: CallState) -> Generator[Any, Any, Any]:
    state.emit = _Item
    chain: Any = pipeline(state)
    got = _step(chain)
    while type(got) is _Item:
        try:
            sent = yield got.value
        except GeneratorExit:
            # The collector may close a stream at any moment, even while a context variable is being set.
            context = copy_context()
            with suppress(Abandoned):
                while chain.cr_frame and type(context.run(_step, chain, None, Abandoned())) is _Item:
                    pass
            raise
        except BaseException as error:
            sent = Thrown(error)
        got = _step(chain, sent)
    return got.value


class _Advance:
    """Runs a chain to its next item or its end, passing all its other waits to the event loop."""

    def __init__(self, chain: Chain, sent: Any = None, error: BaseException | None = None) -> None:
        self._start = chain, sent, error

    def __await__(self) -> Generator[Any, Any, _Item | None]:
        chain, sent, error = self._start
        while True:
            try:
                got = chain.send(sent) if error is None else chain.throw(error)
            except StopIteration:
                return None
            if type(got) is _Item:
                return got
            try:
                sent, error = (yield got), None
            except BaseException as raised:
                error = raised


async def stream_async(pipeline: Next, state: CallState) -> AsyncGenerator[Any, Any]:
    state.emit = _Item
    chain: Any = pipeline(state)
    got = await _Advance(chain)
    while got is not None:
        try:
            sent = yield got.value
        except GeneratorExit:
            with suppress(Abandoned):
                # In a cycle, the collector may have closed the chain already.
                while chain.cr_frame and await _Advance(chain, error=Abandoned()) is not None:
                    pass
            raise
        except BaseException as error:
            sent = Thrown(error)
        got = await _Advance(chain, sent)
