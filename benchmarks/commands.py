"""Commands that a coding agent really issued: sayso parses and decides them, and bashlex only parses.

    python benchmarks/commands.py [FILE]

FILE has a line of {"tool", "args", "cwd"} for each command. None is run. They are judged under the
`coding` preset, in a project that exists on disk, and each verdict must be that of `sayso check`.
Those that bashlex can't parse are left out. Times are the mean CPU time of a command, with a store.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import bashlex
from measure import Result, in_turns, report

from sayso import Guard

CORPUS = Path(__file__).resolve().parents[2] / "shared/data/agent-commands.jsonl"
ROUNDS, BATCH = 3, 50


def parses(command):
    try:
        return bool(bashlex.parse(command))
    except Exception:
        return False


def expected_effects(commands, project):
    lines = [json.dumps({"tool": "shell", "args": {"command": c}, "cwd": str(project)}) for c in commands]
    (project.parent / "calls.jsonl").write_text("\n".join(lines))
    check = [sys.executable, "-m", "sayso", "check", "--json", "--file", "../calls.jsonl"]
    said = subprocess.run(check, cwd=project, capture_output=True, text=True).stdout
    return [json.loads(line)["effect"] for line in said.splitlines()]


def compare(guard, cases, project):
    def decide():
        for command, effect in cases:
            assert guard.decide("shell", {"command": command}, cwd=project).effect == effect, command

    def parse():
        for command, _ in cases:
            assert bashlex.parse(command)

    return in_turns({"sayso": decide, "bashlex, parsing only": parse}, ROUNDS, time.process_time)


def measure(corpus=CORPUS):
    if not corpus.exists():
        print(f"No real commands are timed: {corpus} is missing.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home):
        project = Path(home, "project")
        (project / ".git").mkdir(parents=True)
        (project / ".git/HEAD").write_text("ref: refs/heads/work\n")
        (project / "sayso.toml").write_text('extends = ["coding"]')
        rows = map(json.loads, corpus.read_text(encoding="utf-8").splitlines())
        issued = [row["args"]["command"].replace(row["cwd"], str(project)) for row in rows]
        commands = list(filter(parses, issued))
        cases = list(zip(commands, expected_effects(commands, project), strict=True))
        guard = Guard(project / "sayso.toml", Path(home, "store.db"))
        guard.store.pending()  # Once a store exists, each decision reads it.
        times = [compare(guard, cases[at : at + BATCH], str(project)) for at in range(0, len(cases), BATCH)]
    seconds = {name: sum(batch[name] for batch in times) / len(cases) for name in times[0]}
    yield Result("A real agent command, parsed and decided", seconds)


if __name__ == "__main__":
    report(measure(*map(Path, sys.argv[1:2])))
