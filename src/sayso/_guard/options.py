"""What `@guard.tool(...)` can declare."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypedDict

from sayso._controls.settings import Tool
from sayso._model.call import LEVELS
from sayso._model.errors import InputError


class ToolOptions(TypedDict, total=False):
    name: str
    level: str
    context: Collection[str]


def declared(kind: str, function: Callable[..., Any], options: ToolOptions) -> Tool:
    """The checked options, as the controls read them."""
    for name in options.keys() - ToolOptions.__annotations__.keys():
        raise TypeError(f"guard.tool has no option {name!r}; it has {', '.join(ToolOptions.__annotations__)}")
    tool = Tool(kind, dict)
    tool.function = function
    tool.level = options.get("level")
    if tool.level is not None and tool.level not in LEVELS:
        raise InputError(f"a level is one of {', '.join(LEVELS)}, not {tool.level!r}")
    return tool
