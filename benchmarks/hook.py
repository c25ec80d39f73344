"""The installed hook line against `python -c pass`, both from one fresh install of this checkout.

    python benchmarks/hook.py                     times, and the daemon's memory
    python benchmarks/hook.py --replies [FILE]    whether replies are the same with and without the daemon

The hook runs the policy that `sayso init` writes, and records every call. PostgreSQL is measured if it is
installed, on a throwaway server that doesn't wait for the disk. FILE has a line of {"args": {"command"}}
for each shell command. The commands are only judged, and none is run.
"""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from install import ROOT, fresh_python
from measure import Result, in_turns, report

sys.path.insert(0, str(ROOT / "tests"))

import servers

CORPUS = ROOT.parent / "shared/data/agent-commands.jsonl"
ROUNDS = 40
TARGET, TARGET_WITHOUT_DAEMON = 2, 6.5
FLOOR = "python -c pass"
NO_DAEMON = {"SAYSO_DAEMON": "0"}
COMMAND = {"command": "git status --short && grep -rn TODO src | head -20"}
EDIT = {"file_path": "app.py", "old_string": "a", "new_string": "b"}
OUTPUT = {"stdout": "src/app.py:12:    # TODO: retry when the queue is full\n" * 20, "stderr": ""}
EVENTS = {
    "allows a command": ("PreToolUse", "Bash", COMMAND, "allow"),
    "checks its output": ("PostToolUse", "Bash", COMMAND, None),
    "allows an edit": ("PreToolUse", "Edit", EDIT, "allow"),
    "asks about a command": ("PreToolUse", "Bash", {"command": "npm install left-pad"}, "ask"),
}


class Project:
    def __init__(self, python, home):
        self.python, self.home, self.folder = python, home, Path(home, "project")
        (self.folder / "src").mkdir(parents=True)

    def run(self, *arguments, input=b"", env=(), check=True):
        options = {"cwd": self.folder, "env": {"HOME": self.home, **dict(env)}, "capture_output": True}
        return subprocess.run([self.python, *arguments], input=input, check=check, **options)

    def hook(self, event, tool, given, env=()):
        payload = {"session_id": "s", "cwd": str(self.folder), "hook_event_name": event, "tool_name": tool}
        payload.update(tool_input=given, tool_response=OUTPUT)
        line = ["-EP", "-c", "from sayso.__main__ import main; main()", "hook", "claude-code"]
        done = self.run(
            *line, "--policy", "sayso.toml", input=json.dumps(payload).encode(), env=env, check=False
        )
        return done.returncode, done.stdout, done.stderr

    def daemon(self):
        """The one daemon's status. This waits for one that is starting, and fails if there is none."""
        return json.loads(self.run("-m", "sayso", "daemon", "status", "--json").stdout)


@contextlib.contextmanager
def project_with_daemon(python):
    with tempfile.TemporaryDirectory() as home:
        project = Project(python, home)
        project.run("-m", "sayso", "init")
        try:
            project.hook("PreToolUse", "Edit", EDIT)
            project.daemon()
            yield project
        finally:
            project.run("-m", "sayso", "daemon", "stop")


def timed(project, event, environments):
    """A function that sends the event, in the next of the environments, and checks the reply."""
    *call, expected = event

    def run():
        status, output, errors = project.hook(*call, next(environments))
        assert (status, errors) == (0, b""), errors
        assert f'"{expected}"'.encode() in output if expected else not output

    return run


def measure():
    with contextlib.ExitStack() as stack:
        project = stack.enter_context(project_with_daemon(fresh_python("postgres")))
        alone = project.daemon()["memory"]
        ways = {"A hook": {}, "With no daemon, a hook": NO_DAEMON}
        if servers.POSTGRES:
            ways["On PostgreSQL, a hook"] = {
                "SAYSO_STORE": stack.enter_context(servers.Postgres()).new_store()
            }
        rivals, targets = {}, {}
        for (way, env), (name, event) in itertools.product(ways.items(), EVENTS.items()):
            work = f"{way} that {name}"
            rivals[work] = timed(project, event, itertools.repeat(env))
            targets[work] = TARGET_WITHOUT_DAEMON if env is NO_DAEMON else TARGET
            rivals[work]()
            if way == "A hook":
                with_worker = project.daemon()["memory"]
        new = ({"TURN": str(turn), "SAYSO_STORE": f"{project.home}/other.db"} for turn in itertools.count())
        first = {"The first hook of a new environment": timed(project, EVENTS["allows a command"], new)}
        # These are timed apart, because each new worker would push out one of the others.
        for group in (rivals, first):
            times = in_turns({**group, FLOOR: lambda: project.run("-c", "pass")}, ROUNDS)
            for work in group:
                seconds = {"sayso": times[work], FLOOR: times[FLOOR]}
                charted = work == "A hook that allows a command"
                yield Result(work, seconds, target=targets.get(work), charted=charted)
    print(f"The daemon's memory: {alone / 1e6:.0f} MB alone, {with_worker / 1e6:.0f} MB with one worker")


def compare_replies(file):
    commands = [json.loads(line)["args"]["command"] for line in file.read_text("utf-8").splitlines()]
    differing = 0
    with project_with_daemon(fresh_python()) as project:
        pid = project.daemon()["pid"]
        for command in commands:
            replies = [
                project.hook("PreToolUse", "Bash", {"command": command}, env) for env in ({}, NO_DAEMON)
            ]
            if replies[0] != replies[1] or replies[0][0] != 0:
                differing += 1
                print(ascii(command), *replies, sep="\n    ")
        status = project.daemon()
    assert status["pid"] == pid and status["workers"], "the daemon was not in use"
    print(f"{len(commands) - differing} of {len(commands)} replies are the same.")
    print(f"The daemon and its worker then take {status['memory'] / 1e6:.0f} MB.")
    sys.exit(bool(differing))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--replies"]:
        compare_replies(Path(sys.argv[2]) if sys.argv[2:] else CORPUS)
    report(measure())
