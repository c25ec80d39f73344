"""The cases in cases/*.txt, each an effect and a command (⏎ is a line break), under `coding`."""

import json
import tomllib
from pathlib import Path

import pytest

from sayso._model.call import Call
from sayso._policy.load import load_policy
from sayso._policy.sources import PRESETS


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


def test_the_shared_preset_cases(shared_data, tmp_path):
    wrong = []
    for number, line in enumerate((shared_data / "preset-cases.jsonl").read_text().splitlines()):
        case, root = json.loads(line), tmp_path / str(number)
        files = {
            ".git/HEAD": "ref: refs/heads/topic\n",
            "sayso.toml": case.get("policy", 'extends = ["coding"]'),
        }
        for name, text in {**files, **case.get("files", {})}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        decision = load_policy(str(root / "sayso.toml")).decide(
            Call(case["tool"], case["args"], cwd=str(root))
        )
        if (decision.effect == "allow") != (case["expect"] == "allow"):
            wrong.append(f"{case['args']}: {decision.reason}")
    assert not wrong, "\n".join(wrong)


def test_changing_a_file_that_often_holds_tokens_asks_until_the_user_allows_it(policy, coding, project):
    assert coding("echo {} > terraform.tfstate").effect == "allow"
    (project / "terraform.tfstate").touch()
    assert "may not be read" in coding("rm terraform.tfstate").reason
    assert coding(tool="write", path="terraform.tfstate").effect == "ask"
    for rule in ("shell(rm *)", "write", "read(*.tfstate)"):
        assert policy(f'extends = ["coding"]\nallow = ["{rule}"]')("rm terraform.tfstate").effect == "allow"


def pem(label):
    return f"-----BEGIN {label}-----\nTUlJQg==\n-----END {label}-----\n"


@pytest.mark.parametrize(
    ("text", "effect"),
    [
        (pem("PUBLIC KEY"), "allow"),
        ("\ufeff# Issuer: A\r\n" + pem("CERTIFICATE").replace("\n", "\r\n") * 2, "allow"),
        (pem("PRIVATE KEY"), "deny"),
        (pem("CERTIFICATE") + pem("EC PRIVATE KEY"), "deny"),
        (pem("CERTIFICATE") + "c2VjcmV0\n", "deny"),
        (pem("CERTIFICATE") * 20_000 + pem("PRIVATE KEY"), "deny"),
        ("", "deny"),
    ],
    ids=range(7),
)
def test_a_key_file_is_judged_by_what_it_holds(coding, project, text, effect):
    (project / "public.pem").write_bytes(text.encode())
    assert coding("cat public.pem").effect == coding(tool="read", path="public.pem").effect == effect


@pytest.mark.parametrize(("start", "effect"), [(".", "ask"), (".tool/worktrees/app", "allow")])
def test_working_in_home_does_not_open_its_hidden_files(tmp_path, home, start, effect):
    (tmp_path / "sayso.toml").write_text('extends = ["coding"]')
    policy, folder = load_policy(str(tmp_path / "sayso.toml")), str(home / start)
    for tool in ("read", "write"):
        for path, expected in ((".other/state", effect), ("notes.txt", "allow")):
            assert policy.decide(Call(tool, {"path": path}, cwd=folder, workspace=folder)).effect == expected


def test_what_asks_in_the_workspace_asks_everywhere():
    rules = tomllib.loads((Path(PRESETS) / "read-only.toml").read_text())["rule"]
    excepts = {rule["id"]: set(rule.get("except", ())) for rule in rules}
    assert excepts["read-workspace"] < excepts["read-elsewhere"]
