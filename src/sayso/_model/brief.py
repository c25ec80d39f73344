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


def on_one_line(tool: str, args: Mapping[str, Any], length: int = 140) -> str:
    """Like `in_brief`, but `length` is for the whole. The middle is cut, so a file keeps its name."""
    main = args.get(ARGUMENTS.get(tool, ""))
    if isinstance(main, str):
        return _cut(main, length)
    each = max(length // max(len(args), 1), 48)
    values = (f"{name}={_shown(readable(value), each)}" for name, value in args.items())
    return _cut(", ".join(values), length)


def _shown(value: Any, length: int) -> str:
    return f"'{_cut(value, length)}'" if isinstance(value, str) else _cut(repr(value), length)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: (length - 1) // 2]}…{text[-(length // 2) :]}"
