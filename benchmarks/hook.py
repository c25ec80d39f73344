"""A hook process against `python -c pass`, both from one fresh install of this checkout.

The hook runs the policy that `sayso init` writes, and records every call.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from install import fresh_python
from measure import Result, in_turns, report

ROUNDS = 80
TARGET = 3.5
FLOOR = "python -c pass"
COMMAND = {"command": "git status --short && grep -rn TODO src | head -20"}
EDIT = {"file_path": "app.py", "old_string": "a", "new_string": "b"}
OUTPUT = {"stdout": "src/app.py:12:    # TODO: retry when the queue is full\n" * 20, "stderr": ""}
EVENTS = {
    "allows a command": ("PreToolUse", "Bash", COMMAND, "allow"),
    "checks its output": ("PostToolUse", "Bash", COMMAND, None),
    "allows an edit": ("PreToolUse", "Edit", EDIT, "allow"),
    "asks about a command": ("PreToolUse", "Bash", {"command": "npm install left-pad"}, "ask"),
}


def measure():
    python = fresh_python()
    with tempfile.TemporaryDirectory() as home:
        project = Path(home, "project")
        (project / "src").mkdir(parents=True)
        options = {"cwd": project, "env": {"HOME": home}, "capture_output": True, "check": True}
        subprocess.run([python, "-m", "sayso", "init"], **options)
        line = [python, "-EP", "-c", "from sayso.__main__ import main; main()", "hook", "claude-code"]

        def hook(event, tool, given, expected):
            payload = {"session_id": "s", "cwd": str(project), "hook_event_name": event, "tool_name": tool}
            payload.update(tool_input=given, tool_response=OUTPUT)
            data = json.dumps(payload).encode()

            def run():
                done = subprocess.run([*line, "--policy", "sayso.toml"], input=data, **options)
                assert not done.stderr, done.stderr
                assert f'"{expected}"'.encode() in done.stdout if expected else not done.stdout

            return run

        rivals = {name: hook(*event) for name, event in EVENTS.items()}
        rivals[FLOOR] = lambda: subprocess.run([python, "-c", "pass"], input=b"", **options)
        times = in_turns(rivals, ROUNDS)
    for name, (_, _, given, expected) in EVENTS.items():
        seconds = {"sayso": times[name], FLOOR: times[FLOOR]}
        charted = given is COMMAND and expected == "allow"
        yield Result(f"A hook process that {name}", seconds, target=TARGET, charted=charted)


if __name__ == "__main__":
    report(measure())
