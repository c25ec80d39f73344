"""How a tool's errors and a stream consumer's actions travel through the stages, which are coroutines."""

from __future__ import annotations

from typing import TypeVar

E = TypeVar("E", bound=BaseException)


class Abandoned(BaseException):
    """The consumer of a stream has closed it."""


class GoesOnElsewhere(BaseException):
    """The tool has returned, but its work ends later and out of sayso's sight. The call stays open."""


class ToolStopped(Exception):
    """Carries a tool's own StopIteration, which a coroutine would turn into a RuntimeError."""

    def __init__(self, error: StopIteration) -> None:
        self.error = error


class Thrown:
    """What `CallState.emit` returns when the consumer throws an error into the stream."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def own_error(raised: E) -> E | StopIteration:
    """The error as the tool itself raised it."""
    return raised.error if isinstance(raised, ToolStopped) else raised
