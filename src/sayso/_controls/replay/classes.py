"""Finding the class that a copy names. Nothing is imported: only classes already loaded can be found."""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from typing import Any


def name_of_class(kind: type) -> str:
    # A script's own classes have another module's name in a spawned process.
    return f"{kind.__module__.replace('__mp_main__', '__main__')}:{kind.__qualname__}"


def declared_type(function: Callable[..., Any] | None) -> Any:
    """The return annotation, or Any. Parameters are left out, whose types may exist only for checkers."""
    function = function and inspect.unwrap(function)
    if function is not None and not hasattr(function, "__annotations__"):
        function = getattr(function, "func", type(function).__call__)
    hint = getattr(function, "__annotations__", {}).get("return", Any)

    def holder() -> None: ...

    holder.__annotations__ = {"return": hint}
    try:
        nearby = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
        return typing.get_type_hints(holder, getattr(function, "__globals__", {}), nearby)["return"]
    except Exception:
        return Any


def _within(hint: Any, found: dict[type, None]) -> None:
    if isinstance(hint, type) and hint not in found:
        found[hint] = None
        try:
            fields = getattr(hint, "__pydantic_fields__", None)
            hints = (
                [it.annotation for it in fields.values()] if fields else typing.get_type_hints(hint).values()
            )
        except Exception:
            hints = []  # Those classes are sought among all that are loaded.
        for each in hints:
            _within(each, found)
    for part in (typing.get_origin(hint), *typing.get_args(hint)):
        if part is not None:
            _within(part, found)


def _loaded() -> Iterator[type]:
    """Every loaded class. Among the subclasses of one base, the latest comes first."""
    seen, waiting = {id(object)}, [object]
    while waiting:
        yield (kind := waiting.pop())
        children = [child for child in type.__subclasses__(kind) if id(child) not in seen]
        seen.update(map(id, children))
        waiting += children


class Classes:
    """Finds classes by name. The tool's declared ones come first, so one that has moved is still found."""

    def __init__(self, function: Callable[..., Any] | None) -> None:
        self._function = function
        self._declared: dict[type, None] | None = None
        self._found: dict[str, type | None] = {}

    def find(self, name: str) -> Any:
        if name not in self._found:
            self._found[name] = next(self._candidates(name), None)
        return self._found[name]

    def _candidates(self, name: str) -> Iterator[type]:
        module, _, path = name.partition(":")
        if self._declared is None:
            self._declared = {}
            _within(declared_type(self._function), self._declared)
        yield from (kind for kind in self._declared if name_of_class(kind) == name)
        found: Any = sys.modules.get(module)
        for part in path.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        if isinstance(found, type):
            yield found
        yield from (kind for kind in self._declared if kind.__name__ == path.rpartition(".")[2])
        yield from (kind for kind in _loaded() if kind.__qualname__ == path and name_of_class(kind) == name)
