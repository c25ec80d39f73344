"""A call's arguments on one line, for listings."""

from collections.abc import Mapping
from typing import Any

from sayso._model.call import ARGUMENTS
from sayso._model.values import readable


def in_brief(tool: str, args: Mapping[str, Any], length: int) -> str:
    """Show a built-in tool's main argument, or all of another tool's. Each value is cut to `length`."""
    main = args.get(ARGUMENTS.get(tool, ""))
    if isinstance(main, str):
        return main[:length]
    return ", ".join(f"{name}={readable(value)!r:.{length}}" for name, value in args.items())
