"""The cases in cases.txt, under all five presets, and what rules can do with routines."""

import tomllib
from pathlib import Path

import pytest

from sayso import PolicyError
from sayso._analysis.shell import catalog
from sayso._analysis.shell.routines.handlers import HANDLERS
from sayso._model.call import Call
from sayso._policy.host_default import may_be_left_to_host
from sayso._policy.load import load_policy

SECTIONS = ("\n" + Path(__file__).with_name("cases.txt").read_text()).split("\n## ")[1:]
TOPICS = {
    title: [line.split(maxsplit=1) for line in lines]
    for title, *lines in (section.strip().split("\n") for section in SECTIONS)
}


@pytest.mark.parametrize("topic", TOPICS)
def test_commands_get_their_effect(ordinary, topic):
    decisions = [(command, expected, ordinary(command)) for expected, command in TOPICS[topic]]
    wrong = [
        f"{command!r}: {decision.effect}, not {expected}: {decision.reason}"
        for command, expected, decision in decisions
        if decision.effect != expected or "could not be analysed" in decision.reason
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("preset", catalog.ROUTINES)
def test_no_other_preset_allows_a_presets_work(policy, preset):
    others = policy(f"extends = {['coding', *(name for name in catalog.ROUTINES if name != preset)]}")
    cases = [case for topic in TOPICS if topic.startswith(preset) for case in TOPICS[topic]]
    assert [command for _, command in cases if others(command).effect == "allow"] == []


def test_a_routine_keeps_its_kind_for_the_users_own_rules(policy):
    rule = '[[rule]]\nmatch = "shell"\nwhen = { kind = ["install", "network"] }\neffect = "deny"'
    decide = policy(f'extends = ["coding", "branches", "localhost", "packages"]\n{rule}')
    assert {decide(it).effect for it in ("npm ci", "git fetch", "curl localhost:3000")} == {"deny"}


def test_a_rule_can_test_the_routine(policy):
    rule = '[[rule]]\nmatch = "shell(npm *)"\nwhen = { routine = %s }\neffect = "deny"'
    decide = policy('default = "allow"\n' + rule % "{ exists = false }")
    assert [decide(it).effect for it in ("npm ci", "npm i left-pad")] == ["allow", "deny"]
    with pytest.raises(PolicyError, match='did you mean "packages"'):
        policy(rule % '"package"')


def test_the_fetch_tool_may_reach_loopback_alone(ordinary):
    expected = {
        "http://localhost:3000/a": "allow",
        "http://localhost:7297": "ask",
        "http://localhost:2375": "ask",
        "http://example.com/localhost": "ask",
        "file:///etc/passwd": "ask",
    }
    assert {url: ordinary(tool="fetch", url=url).effect for url in expected} == expected


def test_a_danger_is_never_left_to_the_host(project):
    (project / "compose.yaml").write_text("services: {web: {privileged: true}}")
    (project / "sayso.toml").write_text('extends = ["coding", "containers", "localhost"]\ndefault = "host"')
    policy = load_policy(str(project / "sayso.toml"))
    expected = {
        "docker compose up": False,
        "docker compose down -v": False,
        "curl localhost:7297": False,
        "curl example.com": True,
        "npm ci": True,
    }
    calls = {it: Call("shell", {"command": it}, cwd=str(project)) for it in expected}
    assert {it: may_be_left_to_host(policy.decide(call)) for it, call in calls.items()} == expected
    assert policy.routines == {"containers", "localhost"}


def test_the_forms_name_exactly_the_handlers_that_exist():
    files = [Path(it) for it in catalog.files() if Path(it).stem in catalog.ROUTINES]
    tables = [table for file in files for table in tomllib.loads(file.read_text()).values()]
    assert {table["special"] for table in tables if "special" in table} == set(HANDLERS)
