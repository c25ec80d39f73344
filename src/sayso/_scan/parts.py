"""Reading and replacing the parts of a Python value, whatever its class. The original is never changed."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Mapping, Sequence
from copy import copy
from enum import Enum
from types import SimpleNamespace
from typing import Any

from msgspec import structs

from sayso._model.values import is_a, plain


def with_part(value: Any, path: Sequence[str], part: Any) -> Any:
    """Return a copy of `value` that has `part` at a path of keys, fields and indexes."""
    if not path:
        return part
    simple = opened(value)
    step = int(path[0]) if type(simple) is list else path[0]
    return with_parts(value, {step: with_part(simple[step], path[1:], part)})


def with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    """Return a copy of `value` with some of its top-level keys, fields or indexes replaced."""
    simple = opened(value)
    changed = simple.copy()
    for step, part in parts.items():
        changed[step] = part
    return changed if simple is value else rebuild(value, simple, changed)


def part_of(value: Any, path: Sequence[str]) -> Any:
    """Return what `value` has at a path, or None."""
    for step in path:
        simple = opened(value)
        if type(simple) is list and step.isdecimal() and int(step) < len(simple):
            value = simple[int(step)]
        elif type(simple) is dict:
            value = simple.get(step)
        else:
            return None
    return value


def opened(value: Any) -> Any:
    """Return a value's contents as a built-in type, or the value itself if there is no such form."""
    return vars(value) if isinstance(value, SimpleNamespace) else plain(value)


def rebuild(value: Any, simple: Any, masked: Any) -> Any:
    """Return a value of `value`'s type whose contents are `masked` instead of `simple`."""
    kind: Any = type(value)
    if isinstance(value, Enum):
        # No member has the mask as its value.
        return masked
    if getattr(value, "__pydantic_root_model__", False):
        root = value.root
        return value.model_copy(update={"root": masked if root is simple else rebuild(root, simple, masked)})
    if isinstance(value, dict):
        rebuilt = copy(value)
        rebuilt.clear()
        for key, item in masked.items():
            rebuilt[key] = item
        return rebuilt
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return kind._make(masked[name] for name in kind._fields)
    if isinstance(value, deque):
        return kind(masked, value.maxlen)
    if type(masked) is not dict or isinstance(value, Mapping):
        return kind(os.fsdecode(masked) if hasattr(kind, "__fspath__") else masked)
    changes = {name: item for name, item in masked.items() if item is not simple[name]}
    if is_a(value, "pydantic.main", "BaseModel"):
        return value.model_copy(update=changes)
    if hasattr(kind, "__struct_fields__"):
        return structs.replace(value, **changes)
    rebuilt = copy(value)
    if rebuilt is value:
        raise TypeError("it is its own copy")
    for name, item in changes.items():
        object.__setattr__(rebuilt, name, item)
    return rebuilt
