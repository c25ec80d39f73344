"""Result fields that code marks as secret: by path, or in the return type."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import typing
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, get_args, get_origin

from sayso._call.submission import MarkedField
from sayso._model.errors import Denied, InputError
from sayso._policy.receivers import check_tool, field_path

Path = tuple[str, ...]
_STREAMS = (
    abc.Iterator,
    abc.Iterable,
    abc.Generator,
    abc.AsyncIterator,
    abc.AsyncIterable,
    abc.AsyncGenerator,
)


class SecretField:
    """Marks a part of a tool's return type, as in `token: Annotated[str, SecretField("get_orders")]`.

    The caller gets a reference in its place, which only `tools` can be given.
    """

    def __init__(self, *tools: str) -> None:
        self.tools = tuple(map(check_tool, tools))

    def __repr__(self) -> str:
        return f"SecretField({', '.join(map(repr, self.tools))})"


def declared_marks(
    function: Callable[..., Any], streams: bool, given: Mapping[str, str | Iterable[str]]
) -> Callable[[], list[MarkedField]] | None:
    """A function that gives the tool's marked fields, or None if it surely has none."""
    if not isinstance(given, Mapping):
        raise InputError('secrets maps fields to the tools that may receive them: {"token": ["get_orders"]}')
    listed: list[MarkedField] = [
        MarkedField(field_path(path), tuple(map(check_tool, [tools] if isinstance(tools, str) else tools)))
        for path, tools in given.items()
    ]
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    local = _enclosing(function)
    early = _Search(function, streams, local)
    if not early.unknown:
        return (lambda: listed + early.marks) if listed or early.marks else None

    @functools.cache
    def late() -> list[MarkedField]:
        """A class may be defined further down than the tool that returns it."""
        search = _Search(function, streams, local)
        if search.unread_mark:
            raise Denied(f"The tool's return type has a SecretField, but {search.unknown} is not defined.")
        return listed + search.marks

    return late


class _Search:
    """The marks in a return type. `unknown` is a name in it that can't be looked up."""

    def __init__(self, function: Callable[..., Any], streams: bool, local: dict[str, Any]) -> None:
        self.unknown, self.unread_mark = "", False
        names = {**getattr(function, "__globals__", {}), **local}
        hint = self._evaluated(_annotations(function).get("return"), names)
        if streams and get_origin(hint) in _STREAMS:
            hint = next(iter(get_args(hint)), None)
        #: The recursive types, and the types that are known to have no mark.
        self._recursive: set[Any] = set()
        self._unmarked: set[Any] = set()
        # Looking at each type once shows whether there is any mark. Finding all can take more.
        self._thorough = False
        self.marks: list[MarkedField] = []
        if list(self._walk(hint, names, ())):
            self._thorough, self._unmarked = True, set()
            self.marks = [MarkedField(path, tools) for path, tools in self._walk(hint, names, ())]

    def _evaluated(self, hint: Any, names: dict[str, Any]) -> Any:
        """Evaluate an annotation.

        A missing name, such as one imported only for type checkers, counts as Any.
        """
        text = hint.__forward_arg__ if isinstance(hint, typing.ForwardRef) else hint
        missing: dict[str, Any] = {}
        while isinstance(text, str):
            try:
                found = eval(text, names, missing)
                return self._evaluated(found, names) if isinstance(found, str) and found != text else found
            except Exception as error:
                name = error.name if isinstance(error, NameError) else None
                self.unknown = name or self.unknown or text
                if name is None or name in missing or name == "SecretField":
                    self.unread_mark = self.unread_mark or "SecretField" in text
                    return None
                missing[name] = Any
        return hint

    def _walk(self, hint: Any, names: dict[str, Any], within: tuple[Any, ...]) -> Iterator[tuple[Path, Path]]:
        hint = self._evaluated(hint, names)
        origin, args = get_origin(hint), get_args(hint)
        if isinstance(hint, typing.TypeVar):
            if f"~{hint.__name__}" in names:
                given, scope = names[f"~{hint.__name__}"]
                yield from self._walk(given, scope, within)
        elif origin is Annotated:
            marks = [SecretField() if it is SecretField else it for it in args[1:]]
            if own := [it.tools for it in marks if isinstance(it, SecretField)]:
                yield (), own[-1]
            else:
                yield from self._walk(args[0], names, within)
        elif origin in (typing.Union, types.UnionType, typing.Required, typing.NotRequired, typing.Final):
            for arg in args:
                yield from self._walk(arg, names, within)
        elif origin is not typing.Literal and not _is_within(hint, within):
            yield from self._parts(hint, names, (*within, hint))
        elif isinstance(kind := origin or hint, type):
            self._recursive.add(kind)

    def _parts(
        self, hint: Any, names: dict[str, Any], within: tuple[Any, ...]
    ) -> Iterator[tuple[Path, Path]]:
        kind, args = get_origin(hint) or hint, get_args(hint)
        parts: list[tuple[Path, Any, dict[str, Any]]] = []
        if not args and isinstance(kind, type) and kind in self._unmarked:
            return
        if type(kind).__name__ in ("TypeAliasType", "NewType"):
            parts = [((), getattr(kind, "__value__", None) or kind.__supertype__, names)]
        elif not isinstance(kind, type):
            return
        elif kind is tuple and ... not in args:
            parts = [((str(index),), arg, names) for index, arg in enumerate(args)]
        elif args and issubclass(kind, Iterable) and not _has_fields(kind):
            parts = [(("*",), args[-1] if issubclass(kind, Mapping) else args[0], names)]
        elif _has_fields(kind):
            variables = zip(getattr(kind, "__parameters__", ()), args, strict=False)
            parts = _fields(kind, names | {f"~{it.__name__}": (arg, names) for it, arg in variables})
        found = [
            ((*step, *path), tools)
            for step, part, scope in parts
            for path, tools in self._walk(part, scope, within)
        ]
        if not (found or args or (self._thorough and any(it in self._recursive for it in _classes(within)))):
            self._unmarked.add(kind)
        # A recursive type has its marks at any depth.
        yield from (((("**", *path) if kind in self._recursive else path), tools) for path, tools in found)


def _classes(hints: tuple[Any, ...]) -> list[type]:
    return [kind for hint in hints if isinstance(kind := get_origin(hint) or hint, type)]


def _is_within(hint: Any, within: tuple[Any, ...]) -> bool:
    """Whether a class, or an alias, is met again inside itself."""
    kind = get_origin(hint) or hint
    if isinstance(kind, type) and _has_fields(kind):
        return kind in _classes(within)
    return any(hint is it for it in within)


def _has_fields(kind: type) -> bool:
    signs = ("__dataclass_fields__", "__pydantic_fields__", "__struct_fields__", "__attrs_attrs__", "_fields")
    return any(hasattr(kind, sign) for sign in (*signs, "__required_keys__"))


def _fields(kind: type, outer: dict[str, Any]) -> list[tuple[Path, Any, dict[str, Any]]]:
    if fields := getattr(kind, "__pydantic_fields__", None):
        # Pydantic has looked the names up already, and put a generic model's arguments in.
        root = getattr(kind, "__pydantic_root_model__", False)
        return [
            (() if root else (name,), field.rebuild_annotation(), outer) for name, field in fields.items()
        ]
    found = {}
    for base in reversed(kind.__mro__):
        names = {**outer, **getattr(sys.modules.get(base.__module__), "__dict__", {}), base.__name__: base}
        found.update({name: ((name,), hint, names) for name, hint in _annotations(base).items()})
    return list(found.values())


def _annotations(thing: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib  # Older Pythons don't have it.  # noqa: PLC0415

        return annotationlib.get_annotations(thing, format=annotationlib.Format.FORWARDREF)
    return dict(inspect.get_annotations(thing))


def _enclosing(function: Any) -> dict[str, Any]:
    """The local names where a function is being defined, such as a class beside it."""
    outer = getattr(function, "__qualname__", "").rpartition(".<locals>")[0]
    frame = inspect.currentframe()
    while outer and frame is not None:
        if frame.f_code.co_qualname == outer and frame.f_globals is getattr(function, "__globals__", None):
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}
