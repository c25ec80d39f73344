"""Turning values and errors into JSON data, and back into their own types, without pickle.

A copy can name only a class that is loaded and of a known sort: a record of fields, an enum, a
container, a path or an error. Records and errors are filled in without running their constructors.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import pathlib
import types
import typing
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from sayso._controls.replay.classes import Classes, declared_type, name_of_class
from sayso._model.errors import InputError
from sayso._model.value import Value
from sayso._model.values import Encoder, is_a, plain, unwrap, wrapper

#: Each is made again from one plain value.
_SIMPLE = (
    *(str, int, float, bytes, bytearray, list, tuple, set, frozenset, collections.deque, Mapping),
    *(enum.Enum, pathlib.PurePath, uuid.UUID),
)
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}


class Unfit(Exception):
    """An outcome can't be kept or served. The text says why, and holds none of its data."""


def _is_model(kind: type) -> bool:
    return hasattr(kind, "__pydantic_fields_set__") and hasattr(kind, "model_construct")


def _is_record(kind: type) -> bool:
    marks = ("__dataclass_fields__", "__attrs_attrs__", "__struct_fields__")
    return any(hasattr(kind, mark) for mark in marks) or issubclass(kind, Value | types.SimpleNamespace)


class _Writer(Encoder):
    """Writes a value for a copy.

    Unlike the record's form, this keeps order and all that rebuilds an object.
    """

    __slots__ = ()

    def _mapping(self, value: dict[Any, Any], depth: int) -> Any:
        if all(type(key) is str for key in value):
            return super()._mapping(value, depth)
        return {"$pairs": [[self.encode(key, depth), self.encode(it, depth)] for key, it in value.items()]}

    def _other(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, enum.Enum):
            inner = value.value
        elif _is_model(kind):
            inner = {
                "fields": {name: it for name, it in vars(value).items() if name in kind.model_fields},
                "extra": value.__pydantic_extra__,
                "set": sorted(value.__pydantic_fields_set__),
                "hidden": _writable(value.__pydantic_private__ or {}),
            }
        elif _is_record(kind):
            fields = vars(value) if isinstance(value, Value | types.SimpleNamespace) else plain(value)
            others = {name: it for name, it in getattr(value, "__dict__", {}).items() if name not in fields}
            inner = {**fields, **_writable(others)}
        elif isinstance(value, collections.defaultdict):
            if value.default_factory not in _FACTORIES.values():
                return super()._other(value.default_factory or object(), depth)
            inner = [typing.cast(type, value.default_factory).__name__, dict(value)]
        elif kind is not bytes and (
            isinstance(value, _SIMPLE) or is_a(value, "pydantic.networks", "_BaseUrl")
        ):
            inner = plain(value)
        else:
            data = super()._other(value, depth)
            if "$object" in data:
                self.opaque = name_of_class(kind)
            return data
        return {"$object": [name_of_class(kind), self.encode(inner, depth)]}


def write_value(value: Any) -> Any:
    writer = _Writer()
    try:
        data = writer.encode(value)
    except InputError as error:
        raise Unfit(str(error)) from error
    except Exception as error:
        raise Unfit(f"reading it raised {type(error).__name__}") from error
    if writer.opaque:
        raise Unfit(f"a {writer.opaque} can't be written down; return data, such as a dataclass")
    return data


def _is_writable(value: Any) -> bool:
    try:
        write_value(value)
    except Unfit:
        return False
    return True


def _writable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if _is_writable(value)}


def _builtin(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def write_error(error: Exception) -> dict[str, Any]:
    """An error as data. A part that can't be written down, such as an HTTP response, becomes None."""
    # This is where an OSError keeps its file's name.
    args = _builtin(type(error)).__reduce__(error)[1]
    within = error.exceptions if isinstance(error, ExceptionGroup) else ()
    return {
        "group": [write_error(each) for each in within],
        "classes": [name_of_class(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)],
        "text": _text(error),
        "args": write_value([it if _is_writable(it) else None for it in args]),
        "attributes": write_value({**dict.fromkeys(vars(error)), **_writable(vars(error))}),
    }


class Reviver:
    """Rebuilds the values and errors in one tool's copy."""

    def __init__(self, function: Callable[..., Any] | None) -> None:
        self._function = function
        self._classes = Classes(function)

    def value(self, data: Any) -> Any:
        if type(data) is list:
            return [self.value(item) for item in data]
        if type(data) is not dict:
            return data
        kind = wrapper(data)
        if kind is None:
            return {key.removeprefix("$"): self.value(item) for key, item in data.items()}
        if kind == "$pairs":
            return {self.value(key): self.value(item) for key, item in data[kind]}
        if kind != "$object":
            return unwrap(kind, data[kind])
        name, inner = data[kind][0], self.value(data[kind][1])
        found = self._classes.find(name)
        if found is None:
            raise Unfit(f"the class {name} is not loaded; import it, or name it in the tool's return type")
        try:
            return _made(found, inner)
        except Exception as error:
            raise Unfit(f"it no longer fits the class {name}") from error

    def error(self, data: dict[str, Any]) -> Exception:
        """Rebuild an error with its own text, in its own class or else the nearest base that can be made."""
        try:
            args, attributes = self.value(data["args"]), self.value(data["attributes"])
        except Unfit:
            args, attributes = [data["text"]], {}
        if data["group"]:
            args = [args[0], [self.error(each) for each in data["group"]]]
        for kind in map(self._classes.find, data["classes"]):
            if kind is not None and issubclass(kind, Exception):
                with suppress(Exception):
                    if _text(error := _raised(kind, args, attributes)) == data["text"]:
                        return error
                with suppress(Exception):
                    members = {"__str__": lambda _: data["text"], "__module__": kind.__module__}
                    return _raised(type(kind.__name__, (kind,), members), args, attributes)
        return Exception(data["text"])

    def as_declared(self, given: Any, streams: bool) -> Any:
        """Convert a result that a person gave to the tool's return type.

        For a stream it is a list of items.
        """
        hint = declared_type(self._function)
        if streams:
            hint = types.GenericAlias(list, (*typing.get_args(hint), Any)[:1])
        unions = (typing.Union, types.UnionType)
        for each in (hint, *(typing.get_args(hint) if typing.get_origin(hint) in unions else ())):
            with suppress(Exception):
                return msgspec.convert(given, each, from_attributes=True, dec_hook=_converted)
        raise Unfit(f"the result that it was settled with is not a {getattr(hint, '__name__', hint)}")


def _converted(kind: type, given: Any) -> Any:
    if isinstance(given, kind):
        return given
    return kind(given) if issubclass(kind, pathlib.PurePath) else typing.cast(Any, kind).model_validate(given)


def _raised(kind: type, args: list[Any], attributes: dict[str, Any]) -> Exception:
    base = _builtin(kind)
    error: Exception = base.__new__(kind, *args)
    base.__init__(error, *args)
    vars(error).update(attributes)
    return error


def _made(kind: Any, inner: Any) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(inner)
    if _is_model(kind):
        return _model(kind, inner)
    if hasattr(kind, "__struct_fields__") or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return kind(**inner)
    if _is_record(kind):
        return _record(kind, inner)
    if issubclass(kind, collections.defaultdict):
        return kind(_FACTORIES[inner[0]], inner[1])
    if issubclass(kind, _SIMPLE) or kind.__module__ == "pydantic.networks":
        return kind(inner)
    raise TypeError("not a sort of class that a copy may name")


def _model(kind: Any, inner: dict[str, Any]) -> Any:
    """Rebuild a Pydantic model without validating it, since a validator may change a value each time."""
    fields = {
        name: inner["fields"][name]
        if name in inner["fields"] or field.is_required()
        else field.get_default(call_default_factory=True)
        for name, field in kind.model_fields.items()
    }
    hidden = {name: it.get_default() for name, it in kind.__private_attributes__.items()} | inner["hidden"]
    model = kind.__new__(kind)
    object.__setattr__(model, "__dict__", fields)
    object.__setattr__(model, "__pydantic_fields_set__", set(inner["set"]))
    if not kind.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", inner["extra"])
        object.__setattr__(model, "__pydantic_private__", hidden or None)
    return model


def _record(kind: Any, inner: dict[str, Any]) -> Any:
    made = kind.__new__(kind)
    # A field that was added since takes its default, and one that has none is a misfit.
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        if field.name not in inner and field.default_factory is not dataclasses.MISSING:
            inner[field.name] = field.default_factory()
        elif field.name not in inner and field.default is not dataclasses.MISSING:
            inner[field.name] = field.default
        elif field.name not in inner and field.init:
            raise KeyError(field.name)
    for name, value in inner.items():
        object.__setattr__(made, name, value)
    return made
