"""GitHub Copilot CLI's own hook, and what happens when one host's input reaches another's hook."""

import json

import pytest
from hosts.copilot import Copilot
from hosts.hook import Hook

from sayso._hosts import HOSTS
from sayso._model.errors import InputError
from sayso._setup.trial import trial_event

POLICY = """
extends = ["coding"]
allow = ["shell(./act fine)", "my-shop.get_*"]
deny = ["write(/locked/**)", "fetch(evil.example)"]
"""
PATCH = "*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch"


@pytest.mark.parametrize(
    ("tool", "given", "effect"),
    [
        ("bash", '{"command": "git status"}', "allow"),
        ("view", {"path": ".env", "list": True}, "deny"),
        ("grep", {"pattern": "K"}, "allow"),
        ("grep", {"pattern": "K", "paths": ["src", ".env"]}, "deny"),
        ("rg", {"pattern": "K", "paths": "src .env"}, "deny"),
        ("grep", {"pattern": "K", "path": ".env"}, "deny"),
        ("grep", {"pattern": "K", "glob": "*.pem"}, "deny"),
        ("str_replace_editor", {"command": "insert", "path": "locked/a"}, "deny"),
        ("apply_patch", PATCH.format("locked/a"), "deny"),
        ("web_fetch", {"url": "https://evil.example"}, "deny"),
        ("create", {"path": ".github/hooks/other.json"}, "deny"),
        ("create", {"path": ".github/copilot/settings.local.json"}, "deny"),
        ("create", {"path": ".github/workflows/hooks/a.json"}, "allow"),
        ("bash", {"command": "echo {} > ~/.copilot/config.json"}, "deny"),
        ("bash", {"command": "mv mine ~/.copilot/hooks"}, "deny"),
        ("my-shop-get-price", {}, "allow"),
        ("task", {"agent_type": "explore"}, "allow"),
        ("task", {"agent_type": "hooked"}, "ask"),
    ],
    ids=str,
)
def test_each_tool_is_judged_as_what_it_does(project, tool, given, effect):
    (project / ".mcp.json").write_text('{"mcpServers": {"my-shop": {}}}')
    (project / ".github" / "agents").mkdir(parents=True)
    (project / ".github" / "agents" / "hooked.agent.md").write_text("---\nhooks:\n  preToolUse: []\n---")
    reply = Hook("copilot", project, POLICY).send({"sessionId": "s", "toolName": tool, "toolArgs": given})
    assert reply["permissionDecision"] == effect


def test_an_mcp_tool_whose_server_cannot_be_told_asks(project):
    event = {"sessionId": "s", "toolName": "my-shop-delete", "toolArgs": {}}
    assert Hook("copilot", project, 'default = "allow"').send(event)["permissionDecision"] == "ask"


@pytest.mark.parametrize("sender", HOSTS)
def test_no_host_reads_anothers_input(sender, project):
    payload = trial_event(HOSTS[sender], project, "a.txt", "") | dict.fromkeys(HOSTS[sender].marks, "1")
    for name in HOSTS.keys() - {sender}:
        with pytest.raises(InputError):
            HOSTS[name].read(payload)


@pytest.mark.parametrize("host", ["claude-code", "codex"])
@pytest.mark.parametrize("field", ["timestamp", "tool_result", "workspace_roots"])
def test_input_from_an_unknown_host_is_refused(host, field, project):
    payload = trial_event(HOSTS[host], project, "a.txt", "") | {field: "1"}
    done = Hook(host, project, 'default = "allow"').process(payload)
    assert done.returncode == 2 and field in done.stderr


def test_claude_codes_hook_turns_copilot_away_until_it_has_its_own(start):
    copilot = start(Copilot)
    (copilot.project / ".env").write_text("KEY=hunter2")
    (copilot.project / "sayso.toml").write_text(POLICY)
    copilot.sayso("install", "claude-code")
    calls = ("grep", {"pattern": "KEY", "paths": [".env"], "output_mode": "content"}), "./act fine"
    ran, shown = copilot.run(*calls)
    assert ran == [] and all("sayso install copilot" in text for text in shown)

    copilot.sayso("install", "copilot")
    ran, shown = copilot.run(*calls)
    assert ran == ["fine"] and "hunter2" not in json.dumps(shown)
    recorded = [(call["agent"], call["status"]) for call in copilot.listing("log")]
    assert recorded == [("copilot", "refused"), ("copilot", "ok")]


def test_an_allow_skips_copilots_prompt_and_the_users_hook_needs_no_trust(start):
    copilot = start(Copilot)
    copilot.flags, copilot.trusts_project, copilot.model_name = (), False, "gpt-5.5"
    copilot.govern(POLICY, "--user")
    patches = [("apply_patch", {"input": PATCH.format(name)}) for name in ("a.txt", "locked/b.txt")]
    assert copilot.run("./act fine", "./act other", *patches, ("view", {"path": "gone"})).ran == ["fine"]
    assert [path.name for path in copilot.project.rglob("*.txt")] == ["a.txt"]
    assert [call["status"] for call in copilot.listing("log")] == ["ok", "open", "ok", "refused", "failed"]
    copilot.sayso("doctor")


def test_doctor_and_copilot_agree_on_whether_the_hook_runs(start):
    copilot = start(Copilot)
    copilot.trusts_project = False
    copilot.govern('default = "deny"')
    assert copilot.run("./act unguarded").ran == ["unguarded"]
    assert "doesn't trust" in copilot.sayso("doctor", code=1)

    copilot.trusts_project = True
    (copilot.project / ".claude").mkdir()
    (copilot.project / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    assert copilot.run("./act unguarded").ran == ["unguarded"]
    assert "disableAllHooks" in copilot.sayso("doctor", code=1)
