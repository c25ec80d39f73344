"""Which key says what a value in a list or a mapping is. It is not always the value's own."""

from __future__ import annotations

from typing import Any

#: The keys under which a setting such as `{"name": …, "value": …}` has its value.
VALUE_KEYS = ("value", "Value")


def item_key(items: list[Any], index: int) -> str:
    """Return the flag or header that a list's item is the value of, as in `["--password", "…"]`, or ""."""
    name = items[index - 1] if index else None
    if type(name) is not str or len(name) > 40:
        return ""
    if name[:2] == "--":
        return name if name.replace("-", "_").isidentifier() else ""
    return name if len(items) == 2 and name.lower() in ("authorization", "cookie", "x-api-key") else ""


def has_item_keys(items: list[Any]) -> bool:
    """Say whether any item of a list takes its meaning from the one before it."""
    return str in map(type, items) and any(item_key(items, index) for index in range(len(items)))


def entry_key(mapping: dict[Any, Any], key: str) -> str:
    """Return the name of a setting such as `{"name": "DB_PASSWORD", "value": "…"}`, or else `key`."""
    for label in ("name", "Name", "key", "Key"):
        if type(name := mapping.get(label)) is str and len(name) <= 80:
            return name
    return key


def holds_secrets(mapping: dict[Any, Any], key: Any) -> bool:
    """Say whether every value below `key` is a secret, as in the data of a Kubernetes Secret."""
    kind = mapping.get("kind") if key in ("data", "stringData") else None
    return type(kind) is str and kind == "Secret" and type(mapping[key]) is dict


def with_unique_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Build a dict, numbering repeated keys. Two keys may have the same mask, and both must be kept."""
    mapping: dict[Any, Any] = {}
    for index, (key, item) in enumerate(pairs):
        while key in mapping:
            key = f"{key}#{index}"
        mapping[key] = item
    return mapping
