"""Reading Codex's sandbox and approval settings from its transcript, since its events don't give them."""

from __future__ import annotations

import mmap
import os
from typing import Any

from sayso._hosts.hook_event import nested_value
from sayso._model.errors import InputError
from sayso._text.jsontext import parse

FULL_ACCESS = "danger-full-access"
# Inside a string these quotes would be escaped, so no tool's output can pose as this line.
_TURN_SETTINGS = b'"type":"turn_context"'


def is_reviewed(payload: dict[str, Any]) -> bool:
    """Whether Codex confines or asks about a command. With full access it runs most without either."""
    entry = _latest_settings(payload)
    settings = nested_value(entry, "payload")
    return (
        nested_value(entry, "type") == "turn_context"
        and nested_value(settings, "turn_id") == payload.get("turn_id")
        and (
            nested_value(settings, "sandbox_policy", "type") in ("read-only", "workspace-write")
            or nested_value(settings, "approval_policy") == "untrusted"
        )
    )


def has_own_sandbox(payload: dict[str, Any]) -> bool:
    """Whether Codex is known to run this turn's commands in a sandbox of its own."""
    kind = nested_value(_latest_settings(payload), "payload", "sandbox_policy", "type")
    return kind not in (None, FULL_ACCESS)


def _latest_settings(payload: dict[str, Any]) -> object:
    """The transcript's last line that gives a turn's settings, or None if that can't be read."""
    transcript = str(payload.get("transcript_path") or "")
    if not os.path.isfile(transcript):
        return None
    try:
        with open(transcript, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if (at := data.rfind(_TURN_SETTINGS)) < 0:
                return None
            data.seek(data.rfind(b"\n", 0, at) + 1)
            return parse(data.readline().decode())
    except (OSError, ValueError, InputError):
        return None
