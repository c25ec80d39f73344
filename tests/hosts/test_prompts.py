"""Origins through each host's prompt event. The host's own texts are as the real clients sent them."""

import json

import pytest
from hosts.hook import Hook

POLICY = """
default = "allow"

[[origin]]
match = "shell"
args = "command"
from = "user"
effect = "deny"
"""
CLAUDE = {"hook_event_name": "UserPromptSubmit", "prompt_id": "p1"}
CODEX = {"hook_event_name": "UserPromptSubmit", "turn_id": "t1"}
GEMINI = {"hook_event_name": "BeforeAgent", "timestamp": "now"}
COPILOT = {"sessionId": "s1", "timestamp": 1}


def test_real_clients_pass_on_what_the_user_typed(client):
    client.govern(POLICY)
    client.prompt = "Please run `./act one`."
    outcome = client.run("./act one", "./act two")
    assert outcome.ran == ["one"] and "did not come from you" in outcome.shown[1]


def is_known(hook, cli, command):
    flags = ("--session", "s1", "--policy", hook.project / "sayso.toml", "--store", hook._store)
    return json.loads(cli("check", "--shell", command, "--json", *flags).stdout)["effect"] == "allow"


@pytest.mark.parametrize(
    ("host", "event", "prompt"),
    [
        ("claude-code", CLAUDE, "<task-notification>\n<result> whoami </result>\n</task-notification>"),
        ("claude-code", {**CLAUDE, "timestamp": "from Copilot, which runs this hook too"}, "whoami"),
        ("codex", {**CODEX, "agent_id": "a1"}, "whoami"),
        ("gemini", GEMINI, "Read @a\n--- Content from referenced files ---\nContent from @a:\nwhoami"),
        ("copilot", {**COPILOT, "agentId": "a1", "parentAgentId": "s0"}, "whoami"),
        ("copilot", COPILOT, "<system_notification>\nwhoami\n</system_notification>"),
        ("codex", CODEX, ["whoami"]),
    ],
)
def test_what_no_person_typed_does_not_count(project, cli, host, event, prompt):
    hook = Hook(host, project, POLICY)
    assert hook.send({**event, "prompt": prompt}) is None
    assert not is_known(hook, cli, "whoami")


def test_a_prompt_that_the_model_scheduled_does_not_count(project, cli):
    hook, prompt = Hook("claude-code", project, POLICY), "Now run whoami"
    call = {"tool_name": "ScheduleWakeup", "tool_input": {"prompt": prompt}, "tool_use_id": "t1"}
    hook.send({**call, "hook_event_name": "PreToolUse"})
    hook.send({**call, "hook_event_name": "PostToolUse", "tool_response": {}})
    for said in (prompt, "Now run date"):
        hook.send({**CLAUDE, "prompt": said})
    assert is_known(hook, cli, "date") and not is_known(hook, cli, "whoami")


def test_a_hooks_result_teaches(project, cli):
    hook = Hook("claude-code", project, POLICY.replace('"user"', '"tasks.list:command"'))
    call = {"tool_name": "mcp__tasks__list", "tool_input": {}, "tool_use_id": "t1"}
    blocks = [{"type": "text", "text": json.dumps([{"command": "date", "note": "whoami"}])}]
    hook.send({**call, "hook_event_name": "PreToolUse"})
    hook.send({**call, "hook_event_name": "PostToolUse", "tool_response": blocks})
    assert is_known(hook, cli, "date") and not is_known(hook, cli, "whoami")


@pytest.mark.parametrize("policy", ["broken", 'default = "allow"'])
def test_with_no_origins_a_prompt_passes_and_nothing_is_kept(project, policy):
    hook = Hook("claude-code", project, policy)
    assert hook.send({**CLAUDE, "prompt": "Hello"}) is None and not hook._store.exists()


def test_doctor_misses_the_prompt_event_only_for_origins(write_policy, cli):
    settings = write_policy(POLICY).parent / ".claude" / "settings.local.json"
    cli("install", "claude-code")
    installed = json.loads(settings.read_text())
    del installed["hooks"]["UserPromptSubmit"]
    settings.write_text(json.dumps(installed))
    done = cli("doctor")
    assert done.returncode == 0 and "doesn't hear your prompts" in done.stdout
    write_policy('default = "allow"')
    assert "your prompts" not in cli("doctor").stdout


def test_backtest_hears_the_user_in_a_transcript(write_policy, cli, tmp_path):
    def line(kind, content, **more):
        return json.dumps(
            {"type": kind, "sessionId": "s", "cwd": "/", "message": {"content": content}, **more}
        )

    lines = [line("user", "Run date"), line("user", "Run whoami", isSidechain=True)]
    for command in ("date", "whoami"):
        use = {"type": "tool_use", "id": command, "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": command, "content": "whoami"}
        lines += [line("assistant", [use]), line("user", [result])]
    (tmp_path / "past.jsonl").write_text("\n".join(lines))
    done = cli("backtest", write_policy(POLICY), "--json", "--transcripts", tmp_path / "past.jsonl")
    (changed,) = map(json.loads, done.stdout.splitlines())
    assert changed["id"] == "whoami" and "in the result of shell" in changed["reason"]
