"""Reading what a server sends.

A client's message is read strictly, because refusing it costs nothing. A server's is read as leniently as
clients read it, because by then its tool has run. That is safe: the client gets what was parsed and checked,
encoded anew.
"""

from __future__ import annotations

import json
import math
import re
from typing import Any

from sayso._mcp import wire
from sayso._mcp.wire import Message, ProtocolError

_ANSWER_START = re.compile(
    r"""\s*\[?\s*\{\s*(?:"jsonrpc":\s*"2.0",\s*|"id":\s*"?(\d{1,18})"?,\s*){0,2}"(?:result|error)":"""
)
_LAST_ID = re.compile(r""""id":\s*"?(\d{1,18})"?\s*(?:,\s*"jsonrpc":\s*"2.0"\s*)?\}\s*$""")


def _finite_or_null(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


_DECODER = json.JSONDecoder(parse_float=_finite_or_null, parse_constant=_finite_or_null, strict=False)


def read(data: bytes) -> Message | None:
    """Parse a line or an event. Return None if it is no message, as a line of a log isn't.

    Raises ProtocolError for an answer that can't be used. The error's `id` is None if that can't be told.
    """
    text = data.decode("utf-8-sig", "replace")
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        if '"jsonrpc"' in text and (start := _ANSWER_START.match(text)):
            last = _LAST_ID.search(text[-100:])
            id = start[1] or (last[1] if last else None)
            raise ProtocolError(wire.PARSE_ERROR, "it is not valid JSON", _own_id(id)) from None
        return None
    if type(value) is list and value and all(map(_is_answer, value)):
        id = _own_id(value[0].get("id")) if len(value) == 1 else None
        raise ProtocolError(wire.INVALID_REQUEST, "batches aren't supported", id)
    if _is_answer(value):
        return _answer(value)
    # Some languages write a field that is absent as null.
    message = {key: item for key, item in wire.part(value).items() if item is not None}
    return None if wire.fault_in(message) else message


def _is_answer(value: Any) -> bool:
    return "jsonrpc" in wire.part(value) and value.get("method") is None


def _answer(value: dict[str, Any]) -> Message | None:
    id, kind = _own_id(value.get("id")), "error" if value.get("error") else "result"
    if id is None and kind == "result":
        return None
    message = {"jsonrpc": value["jsonrpc"], "id": id, kind: value.get(kind)}
    fault = wire.fault_in(message)
    if fault and id is not None:
        raise ProtocolError(wire.INVALID_REQUEST, fault, id)
    return None if fault else message


def _own_id(id: Any) -> Any:
    """The proxy's ids are integers, which some servers send back as text."""
    return int(id) if isinstance(id, str) and id.isdecimal() and len(id) < 19 else id
