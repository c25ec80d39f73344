"""Turning a user's function into a guarded one of the same kind and signature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from types import MethodType
from typing import Any

from sayso._call.io import async_io
from sayso._gateway import BLOCKING, IO, GuardedCall, ToolKind, complete
from sayso._model.errors import Denied, InputError
from sayso._pipeline import drivers

_P = inspect.Parameter


class Parameters:
    """Maps a Python call to the flat arguments that rules see, and back.

    Defaults are filled in, `*args` is a list under its name, and `**kwargs` are arguments like any
    other. `context` parameters, and a method's `self` or `cls`, pass by unjudged and unrecorded.
    """

    def __init__(self, function: Callable[..., Any], context: Collection[str]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        for name in set(context) - set(parameters):
            raise InputError(f"context names {name!r}, which is not a parameter of {function!r}")
        self._context = {*context, *({"self", "cls"} & set(list(parameters)[:1]))}
        kinds = {parameter.kind: name for name, parameter in parameters.items()}
        self._keywords = kinds.get(_P.VAR_KEYWORD)
        self._rest = kinds.get(_P.VAR_POSITIONAL)
        # Positional arguments are passed on by position, since a decorator below may care how they arrive.
        self._ordered = [name for name, p in parameters.items() if p.kind <= _P.POSITIONAL_OR_KEYWORD]
        self._only = sum(p.kind == _P.POSITIONAL_ONLY for p in parameters.values())
        self._simple = not (self._context or self._keywords or self._rest or self._only)
        self._defaults = {name: parameter.default for name, parameter in parameters.items()}
        #: The names of the arguments that rules see, or None if it takes any.
        self.names = None if self._keywords else [name for name in parameters if name not in self._context]
        self._required = {name for name, default in self._defaults.items() if default is _P.empty}

    def split(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], Callable[[Mapping[str, Any]], Any]]:
        """The arguments, and a function that runs the tool with them or with others."""
        if self._simple and len(args) <= len(self._ordered):
            # `Signature.bind` would be a tenth of a call's time, so only unusual and wrong calls use it.
            flat = dict(zip(self._ordered, args, strict=False), **kwargs)
            if (
                len(flat) == len(args) + len(kwargs)
                and self._required <= flat.keys() <= self._defaults.keys()
            ):
                return {**self._defaults, **flat}, lambda judged: self._call(judged, len(args))
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        flat = bound.arguments
        if self._keywords is not None and self._keywords not in self._context:
            extra = flat.pop(self._keywords)
            for name in extra.keys() & flat.keys():
                raise Denied(
                    f"The call can't be judged: {name!r} names both a parameter and an extra keyword"
                )
            flat.update(extra)
        if self._rest is not None:
            flat[self._rest] = list(flat[self._rest])
        passing = {name: flat.pop(name) for name in self._context}
        if self._keywords in passing:
            passing.update(passing.pop(self._keywords))
        return flat, lambda judged: self._call({**judged, **passing}, max(len(args), self._only))

    def _call(self, arguments: Mapping[str, Any], positional: int) -> Any:
        named = dict(arguments)
        rest = named.pop(self._rest, ()) if self._rest else ()
        leading = []
        for name in self._ordered if rest else self._ordered[:positional]:
            if name not in named:
                break
            leading.append(named.pop(name))
        return self._function(*leading, *rest, **named)


def kind_of(function: Callable[..., Any]) -> ToolKind:
    """What calling it gives. A plain decorator over an async function is taken to pass its result on."""
    if inspect.isgeneratorfunction(function) or inspect.isgeneratorfunction(type(function).__call__):
        return "generator"
    for candidate in (function, type(function).__call__, inspect.unwrap(function)):
        if inspect.isasyncgenfunction(candidate):
            return "async generator"
        if inspect.iscoroutinefunction(candidate):
            return "coroutine"
    return "function"


def wrap(
    function: Callable[..., Any],
    kind: ToolKind,
    submit: Callable[[tuple[Any, ...], dict[str, Any], IO], GuardedCall],
) -> Any:
    """The guarded function. `submit` hands one call's arguments to the gateway."""
    io = async_io() if kind in ("coroutine", "async generator") else BLOCKING

    def guarded(*args: Any, **kwargs: Any) -> Any:
        return complete(submit(args, kwargs, io).run()).unwrap()

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        return (await submit(args, kwargs, io).run()).unwrap()

    if kind == "generator":
        return _StreamFunction(function, drivers.stream, lambda args, named: submit(args, named, io).stream())
    if kind == "async generator":
        return _StreamFunction(
            function, drivers.stream_async, lambda args, named: submit(args, named, io).stream_async()
        )
    return functools.wraps(function)(guarded if kind == "function" else guarded_async)


class _StreamFunction:
    """A generator function that takes its scope when it is called.

    A real one would run nothing until its first item is asked for, perhaps after `guard.run` has
    been left. The code attributes are what `inspect` looks at to call it a generator function.
    """

    def __init__(self, function: Callable[..., Any], driver: Any, start: Callable[..., Any]) -> None:
        self.__name__ = "stream"
        functools.update_wrapper(self, function)
        self.__code__, self.__defaults__, self.__kwdefaults__ = driver.__code__, None, None
        self.__signature__ = inspect.signature(function)
        self.__globals__ = getattr(inspect.unwrap(function), "__globals__", {})
        self.__annotations__ = getattr(function, "__annotations__", {})
        self._start = start

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._start(args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)
