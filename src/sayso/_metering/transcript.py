"""Reading a model's usage from Claude Code's transcript.

Hook input has no usage. The transcript is not a promised format and lags the model a little, so
what is read from it is marked approximate. It has a line for each block of a message, each with
the message's usage so far; sub-agents write files of their own beside it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from sayso._metering.responses import Reading
from sayso._model.digest import digest
from sayso._text.jsontext import parse

#: A longer line is a pasted file or a tool's result: no model writes that much in one message.
LONGEST_LINE = 8 * 1024 * 1024


class Message:
    """One message of the model: its usage so far, and when it was written."""

    def __init__(self, written: Any) -> None:
        self.reading = Reading()
        self.written = written

    def time(self) -> float | None:
        try:
            return datetime.fromisoformat(self.written).timestamp()
        except (TypeError, ValueError):
            return None


def _files(path: str) -> Iterator[str]:
    yield path
    for folder, _, names in os.walk(os.path.join(path.removesuffix(".jsonl"), "subagents")):
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(".jsonl"))


def read(path: str, offsets: Mapping[str, int]) -> tuple[dict[str, Message], dict[str, int]]:
    """The messages, by id, in the whole lines past `offsets`, and the offsets to go on from."""
    messages: dict[str, Message] = {}
    reached = {}
    for each in _files(path):
        name = each[len(os.path.dirname(path)) :]
        try:
            size = os.stat(each).st_size
        except FileNotFoundError:
            continue  # The first call of a session can come before its first line.
        offset = offsets.get(name, 0)
        # A file that has shrunk was written anew. Its messages' ids keep them from counting twice.
        reached[name] = offset if size == offset else _read_on(each, offset if size > offset else 0, messages)
    return messages, reached


def _read_on(path: str, offset: int, messages: dict[str, Message]) -> int:
    with open(path, "rb") as file:
        file.seek(offset)
        while line := file.readline(LONGEST_LINE):
            whole = len(line) < LONGEST_LINE and b'"usage"' in line and _take(line, messages)
            if not (whole or line.endswith(b"\n") or len(line) == LONGEST_LINE):
                break  # Still being written.
            offset += len(line)
    return offset


def _take(line: bytes, messages: dict[str, Message]) -> bool:
    try:
        entry = parse(line.decode("utf-8", "replace").removeprefix("\ufeff"))
    except ValueError:
        return False
    body = entry.get("message") if isinstance(entry, dict) else None
    if isinstance(body, dict) and isinstance(body.get("usage"), dict):
        name = str(body.get("id") or entry.get("uuid") or digest(line.strip()))
        messages.setdefault(name, Message(entry.get("timestamp"))).reading.add(body)
    return True
