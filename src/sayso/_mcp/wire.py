"""JSON-RPC messages. The proxy never forwards raw bytes: it encodes anew what it parsed and judged."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Any

from sayso._model.errors import InputError, SaysoError
from sayso._text.jsontext import dump, parse

Message = dict[str, Any]
#: A response without its envelope: {"result": …} or {"error": …}.
Body = dict[str, Any]
Deliver = Callable[[Message], Awaitable[None]]

LONGEST_FROM_CLIENT = 16 << 20
LONGEST_FROM_SERVER = 64 << 20

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
METHOD_NOT_FOUND, HEADER_MISMATCH = -32601, -32020

CALL, LIST, CANCELLED, PROGRESS = (
    "tools/call",
    "tools/list",
    "notifications/cancelled",
    "notifications/progress",
)
VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT = "io.modelcontextprotocol/clientInfo"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_ENVELOPE = frozenset({"jsonrpc", "id", "method", "params", "result", "error"})
_HEAD = re.compile(
    rb'\s*\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(-?\d+|"[^"\\]*"),\s*"(method|result|error)"'
)


class ProtocolError(SaysoError):
    """An error that is answered with a JSON-RPC error. `id` is the request's, if that is known."""

    def __init__(self, code: int, message: str, id: Any = None) -> None:
        super().__init__(message)
        self.code, self.id = code, id

    def body(self) -> Body:
        return failure(self.code, str(self))


class WithStatus(dict[str, Any]):
    """A body or response that came, or is to go, with an HTTP status of its own."""

    status: int


def with_status(body: Body, status: int | None) -> Body:
    if status is None:
        return body
    kept = WithStatus(body)
    kept.status = status
    return kept


def status_of(body: Body) -> int | None:
    return body.status if isinstance(body, WithStatus) else None


def failure(code: int, text: str) -> Body:
    return {"error": {"code": code, "message": f"sayso: {text}"}}


def response(id: Any, body: Body) -> Message:
    return with_status({"jsonrpc": "2.0", "id": id, **body}, status_of(body))


def body_of(message: Message) -> Body:
    return {key: message[key] for key in ("result", "error") if key in message}


def notification(method: str, params: dict[str, Any]) -> Message:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def part(data: Any, *path: str) -> dict[str, Any]:
    """The object at a path, or an empty one."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def meta(message: Message) -> dict[str, Any]:
    return part(message, "params", "_meta")


def is_stateless(message: Message) -> bool:
    return VERSION in meta(message)


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_id(value: object) -> bool:
    return type(value) in (str, int)


def encode(message: Message) -> bytes:
    return dump(message).encode()


def decode(data: bytes) -> Message:
    """Parse and check a client's message. Raises ProtocolError if it is malformed or ambiguous."""
    try:
        message = parse(data.decode("utf-8").removeprefix("\ufeff"))
    except (InputError, UnicodeDecodeError) as error:
        cause = str(error) if isinstance(error, InputError) else "not UTF-8"
        raise ProtocolError(PARSE_ERROR, f"the message is {cause}", _likely_id(data)) from None
    if type(message) is not dict:
        what = "batches aren't supported; send each message alone" if type(message) is list else None
        raise ProtocolError(INVALID_REQUEST, what or "a message is a JSON object")
    if fault := fault_in(message):
        raise ProtocolError(INVALID_REQUEST, fault, message["id"] if is_id(message.get("id")) else None)
    return message


def _likely_id(data: bytes) -> Any:
    """The id of a message that only a lenient parser accepts, so that its sender gets the error."""
    try:
        id = part(json.loads(data.decode("utf-8", "replace"))).get("id")
    except (ValueError, RecursionError):
        return None
    return id if is_id(id) else None


def fault_in(message: Message) -> str | None:
    """What is wrong with a message's envelope, or None."""
    if message.get("jsonrpc") != "2.0":
        return 'a message needs "jsonrpc": "2.0"'
    kinds = [key for key in ("method", "result", "error") if key in message]
    if len(kinds) != 1:
        return "a message has exactly one of method, result and error"
    if not (is_id(message.get("id")) or (message.get("id") is None and kinds == ["error"])) and (
        "id" in message or kinds != ["method"]
    ):
        return "an id is a string or an integer"
    if kinds == ["method"]:
        method = message["method"]
        if type(method) is not str or type(message.get("params") or {}) is not dict:
            return "a method is a string, and its params an object"
        if method != CALL and method.strip().strip("\0").casefold() == CALL:
            return f"the method is spelt {CALL}"
    elif type(message[kinds[0]]) is not dict:
        return f"{kinds[0]} is an object"
    return ambiguity(message, _ENVELOPE)


def ambiguity(data: dict[str, Any], known: Collection[str] = ()) -> str | None:
    """Describe a key that differs only in case from another, or from one in `known`.

    Some servers' JSON parsers ignore case in keys, and could act on a value that was not judged.
    """
    if (names := "".join((*data, *known))).isascii() and names.islower():
        return None
    spellings = {key.casefold(): key for key in known}
    for key in data:
        if (other := spellings.setdefault(key.casefold(), key)) != key:
            return f"the key {key[:60]!r} could be taken for {other[:60]!r}"
    return None


class Overlong:
    """A line that is past the size limit.

    If its start shows an id, that is in `request` for a request, or in `answers` for a response.
    """

    def __init__(self, start: bytes) -> None:
        found = _HEAD.match(start)
        id = _likely_id(b'{"id":%b}' % found[1]) if found else None
        asks = found is not None and found[2] == b"method"
        self.request: Any = id if asks else None
        self.answers: Any = None if asks else id


async def lines(reader: asyncio.StreamReader) -> AsyncIterator[bytes | Overlong]:
    """Each line that isn't blank. One past the reader's limit is reported at once, and skipped."""
    # Read 64 KiB at a time. At asyncio's default of 256 KiB, the allocator maps and unmaps memory for each
    # read, at ten times the cost.
    pipe: Any = getattr(reader, "_transport", None)
    if hasattr(pipe, "max_size"):
        pipe.max_size = 64 << 10
    skipping = False
    while not reader.at_eof():
        try:
            line = await reader.readuntil(b"\n")
        except asyncio.IncompleteReadError as end:
            line = end.partial
        except asyncio.LimitOverrunError as overrun:
            start = (await reader.readexactly(overrun.consumed))[:512]
            if not skipping:
                yield Overlong(start)
            skipping = True
            continue
        except OSError:
            return
        if not skipping and line.strip():
            yield line
        skipping = False
