"""Starting a confined command, beside `codex sandbox`.

    python benchmarks/sandbox.py CLIENTS

CLIENTS is the folder that `.ci/clients` fills. Each rival runs an empty script in a repository of 5,000 files
with a secret in it, from its start until it has ended. sayso's is the launcher that a host runs for a
command that the hook has admitted, so its time includes the searches before and after the command.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Result, in_turns, report

ROUNDS, FILES = 30, 5000
TARGET = 0.5


def lay_out(project):
    for number in range(FILES):
        (folder := project / f"src/{number // 500}/{number // 20}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.py").touch()
    (project / ".env").write_text("KEY=secret")
    (project / "sayso.toml").write_text('extends = ["coding", "localhost"]\n[sandbox]\nrequired = true')
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)


def measure(clients):
    packages = Path(clients).resolve() / "node_modules"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        lay_out(project := Path(home, "project"))
        environment = {"HOME": home, "PATH": os.environ["PATH"]}

        def run(*command, **options):
            done = subprocess.run(command, cwd=project, env=environment, capture_output=True, **options)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def hook(name, session, **fields):
            event = {"hook_event_name": name, "session_id": session, "cwd": str(project), **fields}
            command = [sys.executable, "-m", "sayso", "hook", "codex", "--policy", "sayso.toml"]
            return run(*command, input=json.dumps(event).encode())

        def admitted(session, command="./nothing"):
            reply = hook("PreToolUse", session, tool_name="Bash", tool_input={"command": command})
            wrapped = json.loads(reply)["hookSpecificOutput"]["updatedInput"]["command"]
            return shlex.split(wrapped.partition("; exit\n")[0])

        (project / "nothing").write_text("#!/bin/sh\n:")
        (project / "nothing").chmod(0o755)
        assert run(*admitted("warm", "./nothing; cat $(echo .env | cat) || echo hidden")) == b"hidden\n"
        launchers = [admitted("warm") for _ in range(ROUNDS)]
        codex = next(packages.glob("@openai/codex-*/vendor/*/*/codex"))
        rivals = {
            "sayso": lambda: run(*launchers.pop()),
            "codex sandbox, the binary alone": lambda: run(codex, "sandbox", "--", "./nothing"),
            "codex sandbox": lambda: run(packages / ".bin/codex", "sandbox", "--", "./nothing"),
            "python -c pass": lambda: run(sys.executable, "-c", "pass"),
        }
        seconds = in_turns(rivals, ROUNDS)
        for peer in ("codex sandbox", "codex sandbox, the binary alone"):
            yield Result("A confined command", seconds, peer, TARGET)
        sessions = [f"new-{number}" for number in range(3)]
        launchers += map(admitted, sessions)
        del rivals["codex sandbox, the binary alone"]
        yield Result("A session's first confined command", in_turns(rivals, len(sessions)), "codex sandbox")
        for session in ("warm", *sessions):
            hook("SessionEnd", session)
        run(sys.executable, "-m", "sayso", "daemon", "stop")


if __name__ == "__main__":
    report(measure(sys.argv[1]))
