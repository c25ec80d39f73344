"""A hook process against `python -c pass`, both from one fresh install of this checkout.

The hook runs the policy that `sayso init` writes, and records every call.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import in_turns

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 150
TARGET = 3.5
COMMAND = {"command": "git status --short && grep -rn TODO src | head -20"}
OUTPUT = {"stdout": "src/app.py:12:    # TODO: retry when the queue is full\n" * 20, "stderr": ""}
EVENTS = {
    "shell command": ("PreToolUse", "Bash", COMMAND, "allow"),
    "its output": ("PostToolUse", "Bash", COMMAND, None),
    "file edit": (
        "PreToolUse",
        "Edit",
        {"file_path": "app.py", "old_string": "a", "new_string": "b"},
        "allow",
    ),
    "command that asks": ("PreToolUse", "Bash", {"command": "npm install left-pad"}, "ask"),
}


def install(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    python = str(folder / "bin" / "python")
    subprocess.run([sys.executable, "-m", "pip", "-q", "--python", python, "install", ROOT], check=True)
    return python


def measure():
    with tempfile.TemporaryDirectory() as scratch:
        python, project = install(Path(scratch, "venv")), Path(scratch, "project")
        project.mkdir()
        options = {"cwd": project, "env": {"HOME": scratch}, "capture_output": True, "check": True}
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
        rivals["python -c pass"] = lambda: subprocess.run([python, "-c", "pass"], input=b"", **options)
        return in_turns(rivals, ROUNDS)


def main():
    times = measure()
    floor = times["python -c pass"]
    for name, seconds in times.items():
        print(f"{name:<20} {seconds * 1000:6.1f} ms  {seconds / floor:.2f}x")
    return max(times.values()) / floor <= TARGET


if __name__ == "__main__":
    sys.exit(0 if main() else f"slower than the target of {TARGET}x")
