"""The HTTP headers that repeat parts of a stateless request, so that gateways can route it."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from sayso._mcp import wire
from sayso._mcp.wire import Message

VERSION = "mcp-protocol-version"
SESSION = "mcp-session-id"
_NAMED_BY = {
    wire.CALL: "name",
    "prompts/get": "name",
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}
_OPEN, _CLOSE = "=?base64?", "?="


def _wrapped(text: str) -> bool:
    return text.startswith(_OPEN) and text.endswith(_CLOSE)


def _encode(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not _wrapped(text):
        return text
    return _OPEN + base64.b64encode(text.encode("utf-8", "surrogatepass")).decode() + _CLOSE


def _decode(header: str | None) -> str | None:
    if header is None or not _wrapped(header):
        return header
    try:
        return base64.b64decode(header[len(_OPEN) : -len(_CLOSE)], validate=True).decode()
    except ValueError:
        return None


def _routing(message: Message) -> Iterator[tuple[str, str]]:
    yield VERSION, str(wire.meta(message).get(wire.VERSION))
    yield "mcp-method", message["method"]
    name = wire.part(message, "params").get(_NAMED_BY.get(message["method"], ""))
    if isinstance(name, str):
        yield "mcp-name", name


def _arguments(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    for key, field in wire.part(schema, "properties").items():
        item, name = wire.part(value).get(key), wire.part(field).get("x-mcp-header")
        if isinstance(item, dict):
            yield from _arguments(field, item)
        elif isinstance(name, str) and isinstance(item, str | int | float):
            yield f"mcp-param-{name.lower()}", str(item).lower() if isinstance(item, bool) else str(item)


def headers_for(message: Message, schema: Any) -> dict[str, str]:
    """The headers for a request to the server. `schema` is the called tool's input schema.

    They are made anew from the body, because the proxy may have changed the client's arguments.
    """
    pairs = (*_routing(message), *_arguments(schema, wire.part(message, "params", "arguments")))
    return {name: _encode(text) for name, text in pairs}


def mismatch(message: Message, headers: Mapping[str, str], schema: Any) -> str | None:
    """The name of a header that disagrees with the request's body, or None if all agree."""
    for name, text in _routing(message):
        optional = name == "mcp-name" and message["method"].startswith("tasks/") and name not in headers
        if not optional and _decode(headers.get(name)) != text:
            return name
    for name, text in _arguments(schema, wire.part(message, "params", "arguments")):
        if _decode(headers.get(name)) not in (text, text.removesuffix(".0"), f"{text}.0"):
            return name
    return None
