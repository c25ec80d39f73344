"""How many of the commands that coding agents really issued the presets allow, project by project.

    python benchmarks/presets.py [--list FILE] [PROJECT ...]

The commands are only judged, never run. Each project is laid out in a scratch home as empty copies of its
files, on a topic branch, with a `.venv` and a `node_modules/.bin`. `--list` saves every decision as a line
of JSON.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

from sayso._api.fixed_guard import FixedGuard
from sayso._policy.load import load_policy

PROJECTS = Path(__file__).resolve().parents[2] / "shared/data/projects"
POLICIES = {
    "coding": ["coding"],
    "as `init` writes": ["coding", "branches", "localhost"],
    "all five": ["coding", "branches", "localhost", "containers", "packages"],
}
CONFINED = "all five, with the sandbox"
POLICIES[CONFINED] = POLICIES["all five"]
TOOL_FILES = [".venv/pyvenv.cfg", ".venv/bin/activate", "node_modules/.bin/tsc", ".git/refs/heads/main"]


def lay_out(listing, project):
    for name in [*listing.read_text(encoding="utf-8").splitlines(), *TOOL_FILES]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    (project / ".git/HEAD").write_text("ref: refs/heads/topic\n")


def decisions(log):
    """Yield each command of one project with its decision under each policy."""
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, HOME=f"{scratch}/home"):
        project = Path(scratch, "home/project")
        lay_out(log.with_suffix(".files"), project)
        guards = {}
        for number, (name, presets) in enumerate(POLICIES.items()):
            policy = Path(scratch, f"{number}.toml")
            policy.write_text(
                f"extends = {json.dumps(presets)}\nsandbox.enabled = {json.dumps(name == CONFINED)}"
            )
            guards[name] = FixedGuard(load_policy(policy), f"{scratch}/store.db")
        for line in log.read_text(encoding="utf-8").replace("/home/user", str(project.parent)).split("\n"):
            if line:
                row = json.loads(line)
                where = {"cwd": row["cwd"], "workspace": project}
                decided = {name: it.decide("shell", row["args"], **where) for name, it in guards.items()}
                yield row["args"]["command"].replace(str(project.parent), "~"), decided


def print_shares(label, rows):
    shares = [sum(row[name] == "allow" for row in rows) / len(rows) for name in POLICIES]
    print(f"| {label} | {len(rows):,} |", *(f"{share:.1%} |" for share in shares))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", type=Path)
    parser.add_argument("projects", nargs="*", default=sorted(it.stem for it in PROJECTS.glob("*.jsonl")))
    args = parser.parse_args()
    print("| Project | Commands |", *(f"{name} |" for name in POLICIES))
    everything = []
    for project in args.projects:
        rows = [
            {
                "command": command,
                "reason": decided["all five"].reason,
                "confined reason": decided[CONFINED].reason,
            }
            | {name: decision.effect for name, decision in decided.items()}
            for command, decided in decisions(PROJECTS / f"{project}.jsonl")
        ]
        print_shares(project, rows)
        everything += rows
    print_shares("Together", everything)
    if args.list:
        args.list.write_text("".join(json.dumps(row) + "\n" for row in everything))


if __name__ == "__main__":
    main()
