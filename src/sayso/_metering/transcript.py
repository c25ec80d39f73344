"""Reading a model's usage from Claude Code's transcript.

Hook input has no usage. The transcript is not a promised format and lags the model a little, so
what is read from it is marked approximate. It has a line for each block of a message, each with
the message's usage so far; sub-agents write files of their own beside it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, BinaryIO

from sayso._metering.responses import Reading
from sayso._model.digest import digest
from sayso._model.lookup import field
from sayso._text.jsontext import parse

#: A longer line is a pasted file or a tool's result: no model writes that much in one message.
LONGEST_LINE = 8 * 1024 * 1024
#: This many bytes at each end of what has been read show whether a file was only appended to.
_SAMPLE = 64 * 1024


class Message:
    """One message of the model: its usage so far, and when it was written."""

    def __init__(self, written: Any, *, reread: bool) -> None:
        self.reading = Reading()
        self.written = written
        #: Whether it is from a file that was written anew, and so may have been counted before.
        self.reread = reread

    def time(self) -> float | None:
        try:
            return datetime.fromisoformat(self.written).timestamp()
        except (TypeError, ValueError):
            return None


def _files(path: str) -> Iterator[str]:
    yield path
    for folder, _, names in os.walk(os.path.join(path.removesuffix(".jsonl"), "subagents")):
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(".jsonl"))


def read(path: str, places: Mapping[str, Any]) -> tuple[dict[str, Message], dict[str, Any]]:
    """The messages, by id, in the whole lines past `places`, and the places to go on from.

    For each file, `places` has an offset, a fingerprint of what lies before it, and the file's state.
    """
    messages: dict[str, Message] = {}
    reached = dict(places)
    for each in _files(path):
        name = each[len(os.path.dirname(path)) :]
        try:
            status = os.stat(each)
        except FileNotFoundError:
            continue  # The first call of a session can come before its first line.
        state = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
        if places.get(f"{name} state") == state:
            continue
        with open(each, "rb") as file:
            offset, before = places.get(name, 0), places.get(f"{name} fingerprint")
            # A file that was written anew is read again. Its messages' ids keep them from counting twice.
            reread = status.st_size < offset or before not in (None, _fingerprint(file, offset))
            offset = _read_on(file, 0 if reread else offset, messages, reread)
            reached |= {
                name: offset,
                f"{name} fingerprint": _fingerprint(file, offset),
                f"{name} state": state,
            }
    return messages, reached


def _fingerprint(file: BinaryIO, offset: int) -> str:
    size = min(offset, _SAMPLE)
    file.seek(0)
    start = file.read(size)
    file.seek(offset - size)
    return digest(start + file.read(size))[:16]


def _read_on(file: BinaryIO, offset: int, messages: dict[str, Message], reread: bool) -> int:
    file.seek(offset)
    while line := file.readline(LONGEST_LINE):
        whole = len(line) < LONGEST_LINE and b'"usage"' in line and _take(line, messages, reread)
        if not (whole or line.endswith(b"\n") or len(line) == LONGEST_LINE):
            break  # Still being written.
        offset += len(line)
    return offset


def _take(line: bytes, messages: dict[str, Message], reread: bool) -> bool:
    try:
        entry = parse(line.decode("utf-8", "replace").removeprefix("\ufeff"))
    except ValueError:
        return False
    body = field(entry, "message")
    if isinstance(field(body, "usage"), dict):
        name = str(body.get("id") or entry.get("uuid") or digest(line.strip()))
        message = messages.setdefault(name, Message(entry.get("timestamp"), reread=reread))
        message.reading.add({"model": body.get("model"), "usage": body["usage"]})
    return True
