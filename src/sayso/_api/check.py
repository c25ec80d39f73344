"""Content checks that are written in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec

from sayso._model.errors import InputError
from sayso._policy.tables.checks import CheckTable, CompiledCheck, compile_common
from sayso._scan.schemas import validator


class Check:
    """A check for `Guard(checks=[...])`. Give it `find` or `schema`.

    find    A function, sync or async, of each string. It returns what matches: pairs of start and end,
            `re` matches, or objects with `start` and `end` such as Presidio's results. True means the
            whole string, and False or None nothing.
    schema  A type, or a JSON Schema as a dict, that the arguments or the result must fit.

    The rest are as in a policy's [[check]]. Both kinds need the whole result, so a stream buffers.
    """

    def __init__(
        self,
        *,
        find: Callable[[str], Any] | None = None,
        schema: Any = None,
        id: str | None = None,
        category: str | None = None,
        match: str | Sequence[str] = "*",
        on: Literal["input", "output"] | Sequence[Literal["input", "output"]] = "output",
        action: Literal["block", "mask"] = "block",
        mode: Literal["enforce", "observe"] = "enforce",
    ) -> None:
        if (find is None) == (schema is None):
            raise InputError("a Check takes either find or schema")
        if find is not None and not callable(find):
            raise InputError(f"find is a function of a string, not {find!r}")
        if schema is not None:
            if action == "mask":
                raise InputError("a schema can only block")
            validator(schema)
        given = {"id": id, "category": category, "match": match, "on": on, "action": action, "mode": mode}
        name = getattr(find or schema, "__name__", "schema" if find is None else type(find).__name__)
        try:
            common = compile_common(msgspec.convert(given, CheckTable), name)
        except ValueError as error:
            raise InputError(f"the Check {id or name} is malformed: {error}") from None
        if "record" in common.on:
            raise InputError('only a policy\'s [[check]] can have on = "record"')
        self._compiled = replace(common, schema=schema, find=find)


def compiled_checks(checks: Iterable[Check]) -> tuple[CompiledCheck, ...]:
    listed = tuple(checks) if isinstance(checks, Iterable) else (None,)
    compiled = tuple(check._compiled for check in listed if isinstance(check, Check))
    if len(compiled) < len(listed):
        raise InputError("checks is a list of Check objects, such as [Check(find=function)]")
    return compiled
