"""Callers' objects as data: what rules see of them, and how they are stored.

`encode` gives JSON in which two different values never look alike: what JSON has no type for is
wrapped as `{"$kind": ...}`, and a key of the caller's that starts with `$` gets a second one.
"""

from __future__ import annotations

import sys

from sayso._model.errors import InputError
from sayso._model.value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 100
#: Past this, JSON readers round integers.
MAX_EXACT_INTEGER = 2**53 - 1
_AS_THEY_ARE = frozenset({str, int, float, bool, type(None), dict, list, bytes})
_INFINITY = float("inf")


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` with no import: if the module isn't loaded, nothing is an instance of its class."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def _fields(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass, Pydantic model, msgspec struct or attrs class."""
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        names = [field.name for field in sys.modules["dataclasses"].fields(value)]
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
    """One level of a value as rules see it. Decimals, dates, bytes and foreign objects stay as they are."""
    if type(value) in _AS_THEY_ARE:
        return value
    if is_a(value, "enum", "Enum"):
        return plain(value.value)
    fields = _fields(value)
    if fields is not None:
        return plain(fields["root"]) if getattr(value, "__pydantic_root_model__", False) else fields
    if is_a(value, "_collections_abc", "Mapping"):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset) or is_a(value, "collections", "deque"):
        return list(value)
    if isinstance(value, bytearray | memoryview | bytes):
        return bytes(value)
    if hasattr(type(value), "__fspath__"):
        return value.__fspath__()
    if is_a(value, "uuid", "UUID") or is_a(value, "pydantic.networks", "_BaseUrl"):
        return str(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return value


def type_name(value: object) -> str:
    kind = type(value)
    # A script's own classes have another module's name in a spawned process.
    return f"{kind.__module__.replace('__mp_main__', '__main__')}.{kind.__qualname__}"


class Encoder:
    """Turns one value into JSON data. `opaque` is set if a part of it could only be named by its type."""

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
            # Canonical JSON writes 2.0 as 2, so whole floats are wrapped as the infinite ones are.
            return value if abs(value) < _INFINITY and not value.is_integer() else {"$float": repr(value)}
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
            encoded["$" + key if key[:1] == "$" else key] = self.encode(item, depth)
        return encoded

    def _other(self, value: Any, depth: int) -> Any:
        if type(value) is bytes:
            from binascii import b2a_base64

            return {"$bytes": b2a_base64(value, newline=False).decode()}
        if is_a(value, "decimal", "Decimal"):
            return {"$decimal": str(value)}
        for name in ("datetime", "date", "time"):
            if is_a(value, "datetime", name):
                zone = getattr(getattr(value, "tzinfo", None), "key", None)
                return {"$" + name: value.isoformat() + (f"[{zone}]" if zone else "")}
        if is_a(value, "datetime", "timedelta"):
            return {"$timedelta": [value.days, value.seconds, value.microseconds]}
        simple = plain(value)
        if simple is value:
            # Its repr could hold a credential, and says nothing sure of its state.
            self.opaque = type_name(value)
            return {"$opaque": self.opaque}
        encoded = self.encode(simple, depth)
        if isinstance(value, set | frozenset):
            encoded.sort(key=repr)
        return {"$object": [type_name(value), encoded]}


def _clock(kind: str, text: str) -> Any:
    import datetime

    text, _, zone = text.partition("[")
    value = getattr(datetime, kind).fromisoformat(text)
    if not zone:
        return value
    from zoneinfo import ZoneInfo

    named = ZoneInfo(zone[:-1])
    return value.astimezone(named) if kind == "datetime" else value.replace(tzinfo=named)


def wrapper(data: dict[str, Any]) -> str | None:
    """The `$kind` of a wrapped value, or None for a mapping of the caller's."""
    if len(data) != 1:
        return None
    (key,) = data
    return key if key[:1] == "$" and key[:2] != "$$" else None


def decode(data: Any) -> Any:
    """Encoded data as rules would have seen it: objects come back as their fields."""
    if type(data) is list:
        return [decode(item) for item in data]
    if type(data) is not dict:
        return data
    kind = wrapper(data)
    if kind is None:
        return {key.removeprefix("$"): decode(item) for key, item in data.items()}
    return unwrap(kind, data[kind])


def unwrap(kind: str, inner: Any) -> Any:
    match kind:
        case "$int":
            return int(inner, 16)
        case "$float":
            return float(inner)
        case "$bytes":
            from binascii import a2b_base64

            return a2b_base64(inner)
        case "$decimal":
            from decimal import Decimal

            return Decimal(inner)
        case "$datetime" | "$date" | "$time":
            return _clock(kind[1:], inner)
        case "$timedelta":
            from datetime import timedelta

            return timedelta(*inner)
        case "$object":
            return decode(inner[1])
        case "$pairs":
            pairs = ((decode(key), decode(item)) for key, item in inner)
            return {repr(key) if isinstance(key, list | dict) else key: item for key, item in pairs}
    return f"<{inner}>"


def readable(value: Any) -> Any:
    """A value as ordinary JSON data, for people and listings. Unlike `encode`, it loses the types."""
    value = value._fields() if isinstance(value, Value) else plain(value)
    if isinstance(value, dict):
        return {str(readable(key)): readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [readable(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, float):
        return value if abs(value) < _INFINITY else repr(value)
    if isinstance(value, int):
        return value if value.bit_length() < 4096 else hex(value)
    if value is None or isinstance(value, str):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if is_a(value, "decimal", "Decimal") or is_a(value, "datetime", "timedelta"):
        return str(value)
    return f"<{type_name(value)}>"
