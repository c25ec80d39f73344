"""The cases in cases/*.txt, each an effect and a command (⏎ is a line break), under `coding`."""

import json
from pathlib import Path

import pytest

from sayso._model.call import Call
from sayso._policy.load import load_policy


def topics():
    for file in sorted((Path(__file__).parent / "cases").glob("*.txt")):
        for section in ("\n" + file.read_text(encoding="utf-8")).split("\n## ")[1:]:
            title, *lines = section.strip().split("\n")
            yield pytest.param([line.replace("⏎", "\n").split(maxsplit=1) for line in lines], id=title)


@pytest.mark.parametrize("cases", list(topics()))
def test_commands_get_their_effect(coding, cases):
    decisions = [(command, expected, coding(command)) for expected, command in cases]
    wrong = [
        f"{command!r}: {decision.effect}, not {expected}: {decision.reason}"
        for command, expected, decision in decisions
        if decision.effect != expected or "could not be analysed" in decision.reason
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("tool", "path", "effect"),
    [
        ("read", "src/app.py", "allow"),
        ("read", "../app-old/main.py", "allow"),
        ("read", ".env.example", "allow"),
        ("read", "~/.npmrc", "ask"),
        ("read", ".env", "deny"),
        ("read", "links/settings", "deny"),
        ("read", "~/.aws/credentials", "deny"),
        ("write", "src/new.py", "allow"),
        ("write", ".github/workflows/ci.yml", "allow"),
        ("write", "/tmp/sayso-scratch.txt", "allow"),
        ("write", "~/.claude/plans/plan.md", "allow"),
        ("write", "~/.claude/projects/app/memory/MEMORY.md", "allow"),
        ("write", ".git/hooks/pre-commit", "ask"),
        ("write", "../app-old/main.py", "ask"),
        ("write", "links/dangling", "ask"),
        ("write", "~/.claude/settings.json", "deny"),
    ],
)
def test_file_tools_get_their_effect(coding, tool, path, effect):
    assert coding(tool=tool, path=path).effect == effect


def test_a_search_of_home_with_the_read_tool_asks(coding):
    assert coding(tool="read", path="~", search=True).effect == "ask"
    assert coding(tool="read", path=".", search=True).effect == "allow"


def test_bookkeeping_tools_are_allowed_and_others_ask(coding):
    for tool in ("model", "TodoWrite", "TaskCreate", "ExitPlanMode", "update_plan", "write_todos"):
        assert coding(tool=tool).effect == "allow"
    assert coding(tool="tracker.TaskCreate").effect == "ask"
    assert coding(tool="fetch", url="https://example.com").effect == "ask"


def test_printing_a_large_file_whole_asks(coding, project):
    with open(project / "big.log", "wb") as file:
        file.truncate(5 * 2**20 + 1)
    for command in ("cat big.log", "cat < big.log", "cat b*.log | cat", "sed s/a/b/ big.log"):
        assert coding(command).effect == "ask", command
    for command in (
        "head big.log",
        "cat big.log | tail",
        "grep x big.log",
        "wc -l < big.log",
        "cp big.log b",
    ):
        assert coding(command).effect == "allow", command


def test_a_folder_laid_out_as_a_bare_repository_is_not_trusted(coding, project):
    (project / "src/HEAD").write_text("ref: refs/heads/main\n")
    assert coding("git -C src status").effect == "ask"
    assert coding("git -C src/build status").effect == "ask"


def test_a_file_named_as_a_flag_counts_as_that_flag(coding, project):
    (project / "src/--pre=sh").touch()
    assert coding("cd src && rg x *").effect == "ask"


def test_three_quarters_of_real_agent_commands_are_allowed(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    (tmp_path / "sayso.toml").write_text('extends = ["coding"]')
    policy = load_policy(str(tmp_path / "sayso.toml"))
    rows = map(json.loads, (shared_data / "agent-commands.jsonl").read_text(encoding="utf-8").splitlines())
    decisions = [policy.decide(Call("shell", r["args"], cwd=r["cwd"], workspace=r["cwd"])) for r in rows]
    assert sum(decision.effect == "allow" for decision in decisions) >= 0.75 * len(decisions)
    assert not [decision.reason for decision in decisions if "could not be analysed" in decision.reason]


def test_a_policy_in_the_workspace_stops_only_what_would_change_it(project):
    (project / "sayso.toml").write_text('extends = ["coding"]')
    policy = load_policy(str(project / "sayso.toml"))
    expected = {
        "ruff format . && gofmt -w . && cp src/app.py . && mv src/util.py . && cat sayso.toml": "allow",
        "find . -name '*.pyc' -delete": "ask",
        "cp /tmp/sayso.toml .": "deny",
        "sed -i s/a/b/ *.toml": "deny",
        "ln -s . here && echo x > here/sayso.toml": "deny",
        "git checkout HEAD~1 -- sayso.toml": "deny",
    }
    calls = {c: Call("shell", {"command": c}, cwd=str(project), workspace=str(project)) for c in expected}
    assert {command: policy.decide(call).effect for command, call in calls.items()} == expected
