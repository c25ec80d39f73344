"""Converting callers' objects to plain data, for rules to match and for the store to keep.

`Encoder.encode` returns JSON data in which two different values never look alike. A value that JSON has
no type for is wrapped as `{"$kind": ...}`. To keep that unambiguous, a caller's own key that starts
with `$` gets a second `$`.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime
import math
import sys
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from sayso._model.errors import InputError
from sayso._model.value import Value

MAX_DEPTH = 100
#: Many JSON readers round integers that are larger than this.
MAX_EXACT_INTEGER = 2**53 - 1
_AS_THEY_ARE = frozenset({str, int, float, bool, type(None), dict, list, bytes})


def is_a(value: object, module: str, name: str) -> bool:
    """Test `isinstance` against a class of an optional library, without importing the library.

    If the module isn't loaded, no instance of its class can exist.
    """
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def _fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of a dataclass, named tuple, or Pydantic, msgspec or attrs object, else None."""
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        names = [field.name for field in dataclasses.fields(value)]
    elif hasattr(kind, "__pydantic_fields__") or is_a(value, "pydantic.main", "BaseModel"):
        return dict(value)
    elif hasattr(kind, "__struct_fields__"):
        names = kind.__struct_fields__
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif isinstance(value, tuple) and hasattr(kind, "_fields"):
        names = kind._fields
    else:
        return None
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def plain(value: Any) -> Any:
    """Convert the outer level of a value to the built-in type that rules match against.

    Decimals, dates, bytes and objects of unknown classes are returned unchanged.
    """
    # sayso's own values are not opened: they have private fields, and stores name them by type alone.
    if type(value) in _AS_THEY_ARE or isinstance(value, Value):
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    fields = _fields(value)
    if fields is not None:
        return plain(fields["root"]) if getattr(value, "__pydantic_root_model__", False) else fields
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, bytearray | memoryview | bytes):
        return bytes(value)
    if hasattr(type(value), "__fspath__"):
        return value.__fspath__()
    if isinstance(value, UUID) or is_a(value, "pydantic.networks", "_BaseUrl"):
        return str(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return value


def type_name(value: object) -> str:
    kind = type(value)
    # `multiprocessing` renames a script's module in a spawned process. Give its classes the same name.
    return f"{kind.__module__.replace('__mp_main__', '__main__')}.{kind.__qualname__}"


class Encoder:
    """Converts one value to JSON data.

    If a part of the value can't be read, only its type's name is kept, and `opaque` is set to that
    name.
    """

    __slots__ = ("opaque",)

    def __init__(self) -> None:
        self.opaque: str | None = None

    def encode(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind is str or kind is bool or value is None:
            return value
        if kind is int:
            return value if abs(value) <= MAX_EXACT_INTEGER else {"$int": hex(value)}
        if kind is float:
            # Canonical JSON writes 2.0 as 2, so whole floats are wrapped to tell them from ints.
            return value if math.isfinite(value) and not value.is_integer() else {"$float": repr(value)}
        if depth >= MAX_DEPTH:
            raise InputError(f"a value is nested more than {MAX_DEPTH} deep, or contains itself")
        if kind is list:
            return [self.encode(item, depth + 1) for item in value]
        if kind is dict:
            return self._mapping(value, depth + 1)
        return self._other(value, depth)

    def _mapping(self, value: dict[Any, Any], depth: int) -> Any:
        encoded = {}
        for key, item in value.items():
            if type(key) is not str:
                pairs = [[self.encode(k, depth), self.encode(v, depth)] for k, v in value.items()]
                return {"$pairs": sorted(pairs, key=lambda pair: repr(pair[0]))}
            encoded["$" + key if key[:1] == "$" else key] = (
                item if type(item) is str else self.encode(item, depth)
            )
        return encoded

    def _other(self, value: Any, depth: int) -> Any:
        if type(value) is bytes:
            return {"$bytes": base64.b64encode(value).decode()}
        if isinstance(value, Decimal):
            return {"$decimal": str(value)}
        for kind in (datetime.datetime, datetime.date, datetime.time):
            if isinstance(value, kind):
                zone = getattr(getattr(value, "tzinfo", None), "key", None)
                return {"$" + kind.__name__: value.isoformat() + (f"[{zone}]" if zone else "")}
        if isinstance(value, datetime.timedelta):
            return {"$timedelta": [value.days, value.seconds, value.microseconds]}
        simple = plain(value)
        if simple is value:
            # Keep only the type. A repr could contain a credential, and may not reflect the state.
            self.opaque = type_name(value)
            return {"$opaque": self.opaque}
        encoded = self.encode(simple, depth)
        if isinstance(value, set | frozenset):
            encoded.sort(key=repr)
        return {"$object": [type_name(value), encoded]}


def _parse_time(kind: str, text: str) -> Any:
    """Parse an encoded datetime, date or time, which may end in a time zone's name in brackets."""
    text, _, zone = text.partition("[")
    value = getattr(datetime, kind).fromisoformat(text)
    if not zone:
        return value
    # Imported late, because it is slow to load and few values name a time zone.
    from zoneinfo import ZoneInfo  # noqa: PLC0415

    named = ZoneInfo(zone[:-1])
    return value.astimezone(named) if kind == "datetime" else value.replace(tzinfo=named)


def wrapper(data: dict[str, Any]) -> str | None:
    """Return the `$kind` of a wrapped value, or None if `data` is one of the caller's own mappings."""
    if len(data) != 1:
        return None
    (key,) = data
    return key if key[:1] == "$" and key[:2] != "$$" else None


def decode(data: Any) -> Any:
    """Convert encoded data back to what rules would have seen. Objects come back as their fields."""
    if type(data) is list:
        return [decode(item) for item in data]
    if type(data) is not dict:
        return data
    kind = wrapper(data)
    if kind is None:
        return {key.removeprefix("$"): decode(item) for key, item in data.items()}
    return unwrap(kind, data[kind])


def unwrap(kind: str, inner: Any) -> Any:
    """Decode the value that was wrapped as `{kind: inner}`."""
    match kind:
        case "$int":
            return int(inner, 16)
        case "$float":
            return float(inner)
        case "$bytes":
            return base64.b64decode(inner)
        case "$decimal":
            return Decimal(inner)
        case "$datetime" | "$date" | "$time":
            return _parse_time(kind[1:], inner)
        case "$timedelta":
            return datetime.timedelta(*inner)
        case "$object":
            return decode(inner[1])
        case "$pairs":
            pairs = ((decode(key), decode(item)) for key, item in inner)
            return {repr(key) if isinstance(key, list | dict) else key: item for key, item in pairs}
    return f"<{inner}>"


def readable(value: Any) -> Any:
    """Convert a value to ordinary JSON data for people to read. Unlike `encode`, this loses types."""
    value = value._fields() if isinstance(value, Value) else plain(value)
    if isinstance(value, dict):
        return {str(readable(key)): readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [readable(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, int):
        return value if value.bit_length() < 4096 else hex(value)
    if value is None or isinstance(value, str):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, Decimal | datetime.timedelta):
        return str(value)
    return f"<{type_name(value)}>"
