"""What `@guard.tool(...)` can declare."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypedDict

from sayso._call.settings import Tool
from sayso._controls.retry import Retry, checked_retry, checked_timeout
from sayso._controls.secrets.result_fields import declared_marks
from sayso._model.billable import Billable
from sayso._model.call import level_named
from sayso._model.errors import InputError


class ToolOptions(TypedDict, total=False):
    name: str
    level: str
    billable: str | Billable
    idempotent: bool
    retry: bool | int | Retry
    timeout: float
    context: Collection[str]
    text: str
    secrets: Mapping[str, Collection[str]]
    preview: bool


def declared(kind: str, function: Callable[..., Any], options: ToolOptions) -> Tool:
    """The checked options, as the controls read them."""
    for name in options.keys() - ToolOptions.__annotations__.keys():
        raise TypeError(f"guard.tool has no option {name!r}; it has {', '.join(ToolOptions.__annotations__)}")
    tool = Tool(kind, dict)
    tool.function = function
    tool.level = level_named(options.get("level"), "a level")
    billable = options.get("billable")
    tool.billable = billable if isinstance(billable, Billable | None) else Billable(billable)
    if "text" in options:
        text = options["text"]
        if not tool.streams or not isinstance(text, str) or "" in text.split("."):
            raise InputError('text is for a generator, and names a field of its items, such as "delta.text"')
        tool.text = tuple(text.split("."))
    tool.secrets = declared_marks(function, tool.streams, options.get("secrets", {}))
    tool.preview = options.get("preview", False)
    if tool.preview and tool.streams:
        raise InputError("preview is for a tool that returns its result; a stream is read piece by piece")
    tool.idempotent = options.get("idempotent", False)
    name = options.get("name") or getattr(function, "__name__", "the tool")
    tool.retry = checked_retry(options.get("retry"), tool.idempotent, name)
    tool.timeout = checked_timeout(options.get("timeout"))
    return tool
