"""All that a coding agent waits for around a one-line shell script that writes a file.

A fresh install of this checkout runs `sayso setup` in a scratch home. This then does what Claude Code does
with those settings, in a repository of 5,000 files: the hook before the tool, the script through the shell
prefix and so in the sandbox, and the hook after it. Each hook takes a snapshot.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from install import fresh_python
from measure import Result, in_turns, report
from sandbox import FILES, lay_out

ROUNDS, TARGET = 20, 10
FLOOR, COMMAND = "python -c pass", "./write.sh"


def commit_files(project, run):
    lay_out(project)
    (project / "sayso.toml").unlink()
    # The second word is "hidden" only in the sandbox.
    (project / COMMAND).write_text(
        '#!/bin/sh\necho $$ "$(test -r .env -a -s .env || echo hidden)" >out.txt\n'
    )
    (project / COMMAND).chmod(0o755)
    run("git", "add", "src", COMMAND)
    run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "Start")


def measure(python=None):
    python = python or fresh_python()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        project, numbers = Path(home, "project"), itertools.count()
        environment = {"HOME": home, "PATH": os.environ["PATH"]}

        def run(*command, **options):
            done = subprocess.run(command, cwd=project, env=environment, capture_output=True, **options)
            assert done.returncode == 0, done.stderr
            return done.stdout

        commit_files(project, run)
        run(python, "-m", "sayso", "setup", "--host", "claude-code", "--yes")
        settings = json.loads(Path(home, ".claude/settings.json").read_text())
        environment.update(settings["env"], CLAUDE_CODE_SESSION_ID="s", CLAUDE_PROJECT_DIR=str(project))
        prefix, call = environment["CLAUDE_CODE_SHELL_PREFIX"], {}

        def hook(name, **fields):
            event = {"hook_event_name": name, "session_id": "s", "cwd": str(project), **call, **fields}
            (handler,) = settings["hooks"][name][0]["hooks"]
            words = (
                [handler["command"], *handler["args"]] if "args" in handler else [prefix, handler["command"]]
            )
            return run(*words, input=json.dumps(event).encode())

        def before():
            call.update(tool_name="Bash", tool_input={"command": COMMAND}, tool_use_id=f"t{next(numbers)}")
            assert b'"allow"' in hook("PreToolUse")

        def script():
            # The host learns the command's last folder from a file in the temp folder, and then deletes it.
            last_folder = Path(tempfile.gettempdir(), f"{Path(home).name}-{call['tool_use_id']}-cwd")
            run(prefix, f"true && eval '{COMMAND}' < /dev/null && pwd -P >| {last_folder}")
            last_folder.unlink()
            assert (project / "out.txt").read_text().endswith(" hidden\n")

        def after():
            assert not hook("PostToolUse", tool_response={"stdout": "", "stderr": ""})

        parts = {"the hook before": before, "the confined script": script, "the hook after": after}
        try:
            in_turns(parts, 3)  # These start the daemon and the sandbox, and take the first snapshot.
            times = in_turns({**parts, FLOOR: lambda: run(python, "-c", "pass")}, ROUNDS)
            assert b"out.txt" in run(python, "-m", "sayso", "review", "s")
        finally:
            call.clear()
            hook("SessionEnd")
            run(python, "-m", "sayso", "daemon", "stop")
    whole = {"sayso": sum(times[name] for name in parts), FLOOR: times[FLOOR]}
    work = f"A script among {FILES:,} files, with both hooks, snapshots and the sandbox"
    yield Result(work, whole, target=TARGET, charted=True)
    for name in parts:
        yield Result(f"Of that, {name}", {"sayso": times[name], FLOOR: times[FLOOR]})


if __name__ == "__main__":
    report(measure(*sys.argv[1:2]))
