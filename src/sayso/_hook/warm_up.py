"""Answering a few made-up events before the daemon forks, so that its workers start with less to do.

This loads whatever a typical call imports late, without naming those modules. The events are judged in a
scratch folder, which also stands in for the home folder. Nothing is run.
"""

import json
import os
import tempfile
from pathlib import Path

from sayso._hook.process import Flags, Hook, Response

_POLICY = """
extends = ["coding"]

[[check]]
on = "output"
detect = ["secrets"]
action = "mask"

[undo]
enabled = true
"""
_CALLS = (
    ("Bash", {"command": "git status && grep -rn TODO . | head -5 > found.txt"}),
    ("Write", {"file_path": "found.txt", "content": ""}),
    ("WebFetch", {"url": "https://example.org/"}),
)


def warm_up(folder: str) -> list[Response]:
    """Answer the events in a scratch folder inside `folder`. This changes $HOME."""
    responses = []
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        os.environ["HOME"] = scratch
        policy = Path(scratch, "project", "sayso.toml")
        policy.parent.mkdir()
        policy.write_text(_POLICY)
        policy.with_name(".gitignore").write_text(".gitignore")
        hook = Hook(Flags.parse(["claude-code", "--policy", str(policy), "--store", f"{scratch}/store.db"]))
        for tool, given in _CALLS:
            for name in ("PreToolUse", "PostToolUse"):
                event = {
                    "hook_event_name": name,
                    "session_id": "warm-up",
                    "cwd": str(policy.parent),
                    "tool_name": tool,
                    "tool_input": given,
                    "tool_response": "token = none",
                }
                responses.append(hook.respond(json.dumps(event).encode(), lambda seconds: None))
        hook.close()
    return responses
