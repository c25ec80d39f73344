"""The [[check]] table."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import msgspec

from sayso._model.errors import InputError
from sayso._policy.document import Fault, show, suggest
from sayso._policy.patterns import check_pattern
from sayso._policy.schema import Mode, Strings, listed
from sayso._scan.detectors import NAMES
from sayso._scan.scanner import HOLD_BACK, Scanner
from sayso._scan.schemas import validator

Phase = Literal["input", "output", "record"]


class CheckTable(msgspec.Struct):
    id: str | None = None
    category: str | None = None
    match: Strings = "*"
    detect: Strings | None = None
    patterns: Strings | None = None
    schema: dict[str, Any] | str | None = None
    on: Phase | list[Phase] = "output"
    action: Literal["block", "mask"] = "block"
    mode: Mode = "enforce"
    # Below this, a built-in detector would take ordinary long words for outgrown candidates.
    hold_back: Annotated[int, msgspec.Meta(ge=128, le=65_536)] = HOLD_BACK


@dataclass(frozen=True, eq=False)
class CompiledCheck:
    """A content check, from a policy or from Python."""

    id: str
    category: str | None
    match: tuple[str, ...]
    on: tuple[str, ...]
    action: str
    observe: bool
    hold_back: int
    detect: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    #: A JSON Schema or, from Python, a type.
    schema: Any = None
    #: A user's function that finds matches in a string.
    find: Callable[[str], Any] | None = None


def compile_common(table: CheckTable, origin: str) -> CompiledCheck:
    """The check with the keys that every check has. It looks for nothing yet."""
    match = listed(table.match)
    on = [table.on] if isinstance(table.on, str) else table.on
    for key, given in (("match", match), ("on", on)):
        if not given:
            raise Fault(f'"{key}" is empty, so the check would never run', key)
    for number, pattern in enumerate(match):
        try:
            check_pattern(pattern)
        except InputError as error:
            raise Fault(str(error), "match", number) from None
    return CompiledCheck(
        id=table.id or origin,
        category=table.category,
        match=tuple(match),
        on=tuple(on),
        action=table.action,
        observe=table.mode == "observe",
        hold_back=table.hold_back,
    )


def compile_check(table: CheckTable, origin: str) -> CompiledCheck:
    detect, patterns = _detect(table), _patterns(table)
    if table.schema is None and not (detect or patterns):
        raise ValueError('a [[check]] needs "detect", "patterns" or "schema"')
    if table.schema is not None and table.action == "mask":
        raise Fault("a schema can only block; give it a [[check]] of its own", "action")
    common = compile_common(table, origin)
    if table.schema is not None and "record" in common.on:
        raise Fault("a schema can't mask the record; give it a [[check]] of its own", "on")
    schema = None if table.schema is None else _schema(table.schema)
    return replace(common, detect=detect, patterns=patterns, schema=schema)


def _detect(table: CheckTable) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for name in listed(table.detect))
    for number, name in enumerate(names):
        if name not in NAMES:
            raise Fault(f"there is no detector {show(name)}; {suggest(name, NAMES)}", "detect", number)
    return names


def _patterns(table: CheckTable) -> tuple[str, ...]:
    patterns = tuple(listed(table.patterns))
    if not patterns:
        return ()
    from sayso._scan.patterns import user_pattern  # It imports re2, which most hooks never need.  # noqa: PLC0415

    detectors = []
    for number, pattern in enumerate(patterns):
        try:
            if "\b" in pattern:
                raise InputError(r"in double quotes TOML reads \b as a backspace; use single quotes")
            detectors.append(user_pattern(pattern))
        except InputError as error:
            raise Fault(f"bad pattern {show(pattern)}: {error}", "patterns", number) from None
    try:
        Scanner(detectors).compile()
    except InputError as error:
        raise Fault(str(error), "patterns") from None
    return patterns


def _schema(schema: dict[str, Any] | str) -> dict[str, Any]:
    try:
        # Through JSON, since TOML has dates and JSON Schema hasn't.
        data = json.loads(schema if isinstance(schema, str) else json.dumps(schema, allow_nan=False))
    except (ValueError, TypeError, RecursionError) as error:
        raise Fault(f"bad schema: write it as a table, or as JSON in a string ({error})", "schema") from None
    try:
        if not isinstance(data, dict):
            raise InputError("it must be an object")
        validator(data)
    except InputError as error:
        raise Fault(f"bad schema: {error}", "schema") from None
    return data
