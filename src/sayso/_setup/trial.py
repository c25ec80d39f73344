"""Running a hook's line as its host would, on a call that must be denied."""

from __future__ import annotations

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from sayso._api.store import Store
from sayso._hosts.host import Host
from sayso._hosts.line import HookLine
from sayso._model.errors import InputError
from sayso._model.text import shorten
from sayso._text import jsontext


def try_hook(host: Host, line: HookLine, project: Path) -> None:
    """Asks the hook about a write to its own policy, which every policy denies, even one that observes.

    The record goes to a scratch store. Raises InputError unless the hook judges the call and denies it.
    """
    request = {
        "hook_event_name": host.events[0],
        "session_id": "sayso-doctor",
        "tool_use_id": "sayso-doctor",
        "cwd": str(project),
        **host.write_request(line.policy),
    }
    with tempfile.TemporaryDirectory() as scratch:
        trial = replace(line, store=os.path.join(scratch, "store.db"), wait=0)
        transcript = Path(scratch, "transcript.jsonl")
        transcript.touch()
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", str(trial)],
                input=jsontext.dump({**request, "transcript_path": str(transcript)}),
                cwd=project,
                env={**os.environ, host.project_variable: str(project)},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=trial.deadline + 5,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InputError(f"the hook gave no answer: {error}") from None
        if done.returncode:
            # The last line is the one that the line's own ending adds.
            cause = (done.stderr.strip().splitlines()[:-1] or ["no message"])[-1]
            raise InputError(f"the hook fails, so it blocks every call: {shorten(cause, 300)}")
        reply = jsontext.parse(done.stdout.strip() or "{}")
        reason = host.denial_reason(reply) if isinstance(reply, dict) else None
        if not reason:
            raise InputError("the hook let through a call that it must deny")
        with Store(trial.store) as store:
            judged = bool(list(store.calls()))
        if not judged:
            raise InputError(f"the hook can't judge calls, so it denies them all: {shorten(reason, 300)}")
