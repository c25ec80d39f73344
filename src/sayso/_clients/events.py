"""A reply's server-sent events as the items of a guarded stream, and back.

An item is the event's JSON data. Its text is moved to the key `MOVED_TEXT`, where checks see the text of
all items as one, and the event's other lines are kept under `_LINES`.
"""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from sayso._gateway import MOVED_TEXT
from sayso._model.lookup import field, items

Item = dict[str, Any]

_LINES = "sayso.lines"
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\r?\n|\r\r")


class EventReader:
    """Turns the bytes of a reply into items, however they are cut up."""

    def __init__(self) -> None:
        self._pending = bytearray()
        #: OpenAI's last event. Its SDK closes the stream on seeing it, so it is sent after settlement.
        self.done = b""

    def feed(self, chunk: bytes) -> list[Item]:
        searched = max(0, len(self._pending) - 3)
        self._pending += chunk
        if not _BLANK_LINE.search(self._pending, searched):
            return []
        *events, rest = _BLANK_LINE.split(self._pending)
        self._pending = bytearray(rest)
        return [item for event in events if (item := self._item(event))]

    def finish(self) -> list[Item]:
        return self.feed(b"\n\n")

    def _item(self, event: bytes) -> Item | None:
        lines = [line.decode(errors="replace") for line in event.splitlines() if line]
        data = "\n".join(line[5:] for line in lines if line.startswith("data:"))
        if data.strip() == "[DONE]":
            self.done = b"data: [DONE]\n\n"
            return None
        with suppress(ValueError):
            if isinstance(item := json.loads(data), dict):
                if places := _places_of_text(item):
                    item[MOVED_TEXT] = "".join(holder[key] for holder, key in places)
                    for holder, key in places:
                        holder[key] = ""
                return {**item, _LINES: [line for line in lines if not line.startswith("data:")]}
        return {_LINES: lines} if lines else None


def event_of(item: Item) -> bytes:
    """The event that an item stands for, as checks have left it."""
    data = dict(item)
    lines = data.pop(_LINES)
    if text := data.pop(MOVED_TEXT, None):
        holder, key = _places_of_text(data)[0]
        holder[key] = text
    return "\n".join([*lines, *([f"data: {json.dumps(data)}"] if data else []), "\n"]).encode()


def states_only_usage(item: Item) -> bool:
    return item.get("choices") == [] and bool(item.get("usage"))


def _places_of_text(event: Item) -> list[tuple[Any, str]]:
    """Where an event holds new text of the first answer, as pairs of a dict and its key."""
    places: list[tuple[Any, str]] = []
    if event.get("type") == "response.output_text.delta":
        places.append((event, "delta"))
    if field(event, "delta", "type") in ("text_delta", "text"):
        places.append((event["delta"], "text"))
    for answer in (*items(event, "choices"), *items(event, "candidates")):
        if not field(answer, "index"):
            places += [(answer, "text"), (field(answer, "delta"), "content")]
            places += [(it, "text") for it in items(answer, "content", "parts") if not field(it, "thought")]
    return [(holder, key) for holder, key in places if isinstance(field(holder, key), str)]
