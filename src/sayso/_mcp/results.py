"""Turning what a server says into a *view* for the checks and the record, and the checked view back again.

A view has MCP's own shape. It leaves out what must reach the client untouched and can't be read anyway:
images, sound, cursors and handles. A `blob` that holds text is shown as that text.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from typing import Any

from sayso._gateway import GuardedCall, validator
from sayso._mcp import wire
from sayso._mcp.proxy import DATA
from sayso._mcp.wire import Body
from sayso._model.errors import InputError, Refused
from sayso._model.text import visible
from sayso._model.values import MAX_DEPTH
from sayso._text.jsontext import canonical, parse

_NEEDED = ("content", "error", "resultType")
_HANDLES = frozenset({"requestState", "nextCursor", "taskId", "progressToken", wire.SUBSCRIPTION})
#: Under these keys is the server's own data, in which no key has a meaning to MCP.
_FREE = frozenset({DATA, "data", "input"})
_MEDIA = ("image", "audio")
_SHAPELESS = "The result is withheld: a check masked the names of its parts"


def _text_in(blob: Any) -> str | None:
    try:
        text = base64.b64decode(blob).decode("utf-8-sig")
    except (TypeError, ValueError):
        return None
    return None if "\0" in text else text


def _shown(node: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(f"it is nested more than {MAX_DEPTH} deep")
    if type(node) is list:
        return [_shown(item, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    view = {}
    for key, item in node.items():
        if key == "blob" and isinstance(item, str):
            if (text := _text_in(item)) is not None:
                view[key] = text
        elif key in _HANDLES or (key == "data" and node.get("type") in _MEDIA):
            continue
        else:
            view[key] = item if type(item) is str or key in _FREE else _shown(item, depth + 1)
    return view


def _restored(node: Any, view: Any, checked: Any) -> Any:
    if checked is view:
        return node
    if isinstance(node, list):
        if not isinstance(checked, list) or len(checked) != len(node):
            return checked
        return [_restored(*three) for three in zip(node, view, checked, strict=True)]
    if not (isinstance(node, dict) and isinstance(checked, dict)):
        return checked
    whole = {key: item for key, item in node.items() if key not in view}
    for key, item in checked.items():
        if key not in view or key in _FREE:
            whole[key] = item
        elif key == "blob" and isinstance(item, str):
            whole[key] = node[key] if item == view[key] else base64.b64encode(item.encode()).decode()
        else:
            whole[key] = _restored(node[key], view[key], item)
    return whole


def _data_in(block: Any) -> Any:
    """What a text block says as JSON, or else its text."""
    text = wire.part(block).get("text")
    try:
        return parse(text) if isinstance(text, str) and text.lstrip()[:1] in ("{", "[") else text
    except InputError:
        return text


class ServerResult:
    """A call's result or error. `view` goes through the pipeline, and `body` takes what comes out."""

    def __init__(self, body: Body, call: GuardedCall) -> None:
        self._body = body
        self._node = body.get("result", body)
        self.view = _shown(self._node)
        self.failed = "error" in body or self._node.get("isError") is True
        self._marked = call.has_marked_fields
        content = self._node.get("content")
        self._blocks = content if isinstance(content, list) else []
        wanted = self._marked or any(check.schema is not None for check in call.policy.checks)
        if wanted and not self.failed and self.view.get(DATA) is None:
            # Many servers send their data only as text.
            said = [_data_in(block) for block in self._blocks]
            self.view[DATA] = said[0] if len(said) == 1 else said

    def body(self, checked: Any, definition: dict[str, Any]) -> Body:
        if checked is self.view:
            return self._body
        whole = _restored(self._node, self.view, checked)
        if not isinstance(whole, dict) or any(key in self._node and key not in whole for key in _NEEDED):
            raise Refused(_SHAPELESS)
        if "error" in self._body:
            return wire.with_status(whole, wire.status_of(self._body))
        if self._marked and whole.get(DATA) != self.view.get(DATA):
            whole["content"] = self._with_references(whole)
        if self._node.get(DATA) is None:
            whole.pop(DATA, None)
        if not _fits(whole, self._node, definition.get("outputSchema")):
            # Clients raise on such a result, but take an error without it.
            data = whole.pop(DATA, None)
            note = "sayso: the call ran, but its masked result no longer fits the tool's output schema."
            whole.update(isError=True, content=[_text(note), *(whole.get("content") or [_json(data)])])
        return {"result": whole}

    def _with_references(self, whole: dict[str, Any]) -> list[Any]:
        """Most models read only the text, so a block that repeats the data is written anew from it."""
        given, taken = self.view[DATA], whole.get(DATA)
        pairs = [(given, taken)]
        if isinstance(given, list) and isinstance(taken, list) and len(given) == len(taken):
            pairs += zip(given, taken, strict=True)
        anew = {canonical(old): new for old, new in pairs if old != new}
        return [
            {**block, **_json(anew[key])} if (key := canonical(_data_in(old))) in anew else block
            for old, block in zip(self._blocks, whole.get("content", ()), strict=False)
        ]


def _json(data: Any) -> dict[str, str]:
    return _text(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))


def _fits(checked: dict[str, Any], given: dict[str, Any], schema: Any) -> bool:
    if not isinstance(schema, dict) or checked.get(DATA) == given.get(DATA):
        return True
    try:
        return validator(schema)(checked.get(DATA)) is None
    except InputError:
        return False


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def refusal(why: object, stateless: bool) -> Body:
    """A refusal as a result. Clients don't show the model a protocol error."""
    result = {"content": [_text(f"sayso: {visible(str(why), lines=True)}")], "isError": True}
    return {"result": {**result, "resultType": "complete"} if stateless else result}


async def masked(node: Any, calls: Iterable[GuardedCall]) -> Any:
    """Something other than a call's result, masked as the output of each of `calls`. Raises Refused."""
    try:
        checked = view = _shown(node)
    except InputError as error:
        raise Refused(f"What the server sent is withheld: {error}") from None
    for call in calls:
        checked = await call.mask_side_output(checked)
    return _restored(node, view, checked)
