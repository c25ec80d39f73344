"""Checking a value against a schema. A complaint points into the schema, and never quotes the value."""

from __future__ import annotations

import typing
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
import msgspec.inspect

from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._model.values import Encoder, decode, readable
from sayso._text.jsontext import parse

#: Gives a complaint about a value, or None if it fits.
Validator = Callable[[Any], str | None]


def validator(schema: Any) -> Validator:
    """Make a validator from a JSON Schema (a dict) or a Python type. Text also fits if it is JSON that
    does.
    """
    if isinstance(schema, dict):
        complaint = _json_schema(schema)
    else:
        complaint = _pydantic(schema) if _needs_pydantic(schema) else _msgspec(schema)

    def validate(value: Any) -> str | None:
        said = complaint(value)
        if said is None or not isinstance(value, str | bytes):
            return said
        try:
            data = parse(value if isinstance(value, str) else value.decode())
        except ValueError:
            return said
        return complaint(data)

    return validate


def _data(value: Any) -> Any:
    encoder = Encoder()
    data = decode(encoder.encode(value))
    if encoder.opaque:
        raise InputError(f"a {encoder.opaque} can't be compared with a schema")
    return data


def _json(data: Any) -> Any:
    if type(data) is dict:
        return {str(readable(key)): _json(item) for key, item in data.items()}
    if type(data) is list:
        return [_json(item) for item in data]
    return data if isinstance(data, Decimal) and data.is_finite() else readable(data)


def _json_schema(schema: dict[str, Any]) -> Validator:
    import jsonschema_rs  # Slow to import, and few policies have a schema.  # noqa: PLC0415

    try:
        # No $ref is fetched, and `pattern` runs in linear time.
        compiled = jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=True, pattern_options=jsonschema_rs.RegexOptions()
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InputError(visible(shorten(str(error).partition("\n")[0], 200))) from None

    def complaint(value: Any) -> str | None:
        try:
            compiled.validate(_json(_data(value)))
        except jsonschema_rs.ValidationError as error:
            place = "/".join(map(str, error.schema_path))
            lacking = getattr(error.kind, "property", None) if place.endswith("required") else None
            return f"it doesn't fit the schema at #/{place}" + (f' ("{lacking}")' if lacking else "")
        return None

    return complaint


def _needs_pydantic(kind: Any) -> bool:
    return hasattr(kind, "__pydantic_validator__") or any(map(_needs_pydantic, typing.get_args(kind)))


def _name(kind: Any) -> str:
    return kind.__name__ if isinstance(kind, type) else str(kind)


def _pydantic(kind: Any) -> Validator:
    import pydantic  # Not a dependency: the user's own type brings it.  # noqa: PLC0415

    adapter = pydantic.TypeAdapter(kind)

    def complaint(value: Any) -> str | None:
        try:
            adapter.validate_python(value, from_attributes=True)
        except pydantic.ValidationError as error:
            # The rest of the location can be a key of the value's.
            first = error.errors()[0]
            field = next(iter(first["loc"]), None)
            known = field in getattr(kind, "model_fields", ())
            return f"it doesn't fit {_name(kind)}{f' at {field}' if known else ''} ({first['type']})"
        return None

    return complaint


def _msgspec(kind: Any) -> Validator:
    if not isinstance(kind, type) and typing.get_origin(kind) is None:
        raise InputError(f"a schema is a type, or a JSON Schema as a dict, not a {type(kind).__name__}")
    try:
        custom = isinstance(msgspec.inspect.type_info(kind), msgspec.inspect.CustomType)
    except TypeError as error:
        raise InputError(f"{_name(kind)} can't be a schema: {error}") from None

    def complaint(value: Any) -> str | None:
        try:
            msgspec.convert(value if custom else _data(value), kind)
        except msgspec.ValidationError as error:
            _, found, place = str(error).rpartition(" - at `$")
            return f"it doesn't fit {_name(kind)}" + (f" at ${place.rstrip('`')}" if found else "")
        return None

    return complaint
