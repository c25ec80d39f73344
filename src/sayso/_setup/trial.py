"""Testing a hook by running its line as the host would, on a call that must be denied."""

from __future__ import annotations

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from sayso._api.store import Store
from sayso._hosts.host import Host
from sayso._hosts.line import HookLine
from sayso._model.errors import InputError
from sayso._model.text import shorten
from sayso._policy.layers import user_policy
from sayso._text import jsontext

#: The session and the label of a trial call.
_TRIAL_ID = "sayso-doctor"


def trial_event(host: Host, project: Path, target: str, transcript: str) -> dict[str, Any]:
    """Build the event that the host would send before it changes the file at `target`."""
    return {**host.write_request(target, _TRIAL_ID, transcript), "cwd": str(project)}


def try_hook(host: Host, line: HookLine, project: Path) -> None:
    """Ask the hook about a write to its own policy. Every policy denies that, even one that only observes.

    The call is recorded in a scratch store, and starts no daemon. Raises InputError unless the hook judges
    the call and denies it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        trial = replace(line, store=os.path.join(scratch, "store.db"), wait=0)
        transcript = Path(scratch, "transcript.jsonl")
        transcript.touch()
        if line.policy is None:
            # In the real project, this hook may leave calls to one that the project has.
            (project := Path(scratch, "project")).mkdir()
        target = line.policy or user_policy()
        event = {**trial_event(host, project, target, str(transcript)), "tool_use_id": _TRIAL_ID}
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", str(trial)],
                input=jsontext.dump(event),
                cwd=project,
                env={**os.environ, host.project_variable: str(project), "SAYSO_DAEMON": "0"},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=trial.deadline + 5,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InputError(f"the hook gave no answer: {error}") from None
        if done.returncode:
            # Skip the last line of stderr, which is the fixed message that the hook's line adds.
            cause = (done.stderr.strip().splitlines()[:-1] or ["no message"])[-1]
            raise InputError(f"the hook fails, so it blocks every call: {shorten(cause, 300)}")
        reply = jsontext.parse(done.stdout.strip() or "{}")
        reason = host.denial_reason(reply) if isinstance(reply, dict) else None
        if not reason:
            raise InputError("the hook let through a call that it must deny")
        # A hook that can't load its policy also denies, but it records no call.
        with Store(trial.store) as store:
            judged = bool(list(store.calls()))
        if not judged:
            raise InputError(f"the hook can't judge calls, so it denies them all: {shorten(reason, 300)}")
