"""Reading values from other libraries' objects, which may also come as dicts."""

from __future__ import annotations

from typing import Any

_PLAIN = (str, bytes, int, float, list, tuple)


def field(value: Any, *path: str) -> Any:
    """A nested key or attribute, or None. Google's JSON spells the names in camel case."""
    for name in path:
        if value is None or isinstance(value, _PLAIN):
            return None
        if not isinstance(value, dict):
            try:
                value = getattr(value, name, None)
            except Exception:
                return None  # A result's own property must not fail a call that has run.
        elif name in value or "_" not in name:
            value = value.get(name)
        else:
            value = value.get(camel_case(name))
    return value


def items(value: Any, *path: str) -> list[Any] | tuple[Any, ...]:
    """A nested list, or an empty one."""
    found = field(value, *path)
    return found if isinstance(found, list | tuple) else ()


def camel_case(name: str) -> str:
    return name[0] + name.title().replace("_", "")[1:] if "_" in name else name


def text_in(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    texts = [field(part, "text") for part in content] if isinstance(content, list) else [content]
    return "\n".join(text for text in texts if isinstance(text, str))


def whole(value: Any) -> int:
    """A count, or 0 for anything else."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 < value < 2**63 else 0
