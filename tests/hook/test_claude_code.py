import json
import threading
import time

import pytest

from sayso import Store

POLICY = """
default = "ask"
allow = ["shell(ls *)", "read(**)", "demo.get_*", "AskUserQuestion"]
deny = ["shell(rm *)", "read(.env)", "write(locked/**)", "fetch(evil.example)"]
"""


@pytest.fixture
def hook(cli, write_policy):
    policy = write_policy(POLICY)

    def send(tool, given, *flags, event="PreToolUse", **more):
        payload = {
            "session_id": "s1",
            "cwd": str(policy.parent),
            "hook_event_name": event,
            "tool_name": tool,
            "tool_input": given,
            "tool_use_id": "toolu_1",
            **more,
        }
        return send.raw(json.dumps(payload), *flags)

    send.raw = lambda text, *flags: cli("hook", "claude-code", "--policy", policy, *flags, input=text)
    send.policy = policy
    return send


def verdict(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["hookSpecificOutput"]["permissionDecision"] if result.stdout else None


def blocked(result):
    """The message of a reply that stops the tool."""
    if result.returncode == 2 and not result.stdout:
        return result.stderr
    assert verdict(result) == "deny"
    return result.stdout


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("Bash", {"command": "ls -l", "description": "List"}, "allow"),
        ("Bash", {"command": "ls; rm x"}, "deny"),
        ("Bash", {"command": "make"}, "ask"),
        ("Bash", {"command": "ls", "dangerouslyDisableSandbox": True}, None),
        ("Monitor", {"command": "rm x"}, "deny"),
        ("PowerShell", {"command": "ls"}, "ask"),
        ("Read", {"file_path": "a.txt"}, "allow"),
        ("Read", {"file_path": ".env", "list": True, "path": "a.txt"}, "deny"),
        ("Grep", {"pattern": "KEY", "path": ".env"}, "deny"),
        ("Glob", {"pattern": "*.py"}, "allow"),
        ("Edit", {"file_path": "locked/a", "old_string": "a", "new_string": "b"}, "deny"),
        ("NotebookEdit", {"notebook_path": "locked/a.ipynb"}, "deny"),
        ("Write", {"file_path": "sayso.toml", "content": ""}, "deny"),
        ("WebFetch", {"url": "https://evil.example/x", "prompt": ""}, "deny"),
        ("mcp__demo__get-sum", {"a": 1}, "allow"),
        ("AskUserQuestion", {}, None),
    ],
)
def test_each_tool_is_judged_as_what_it_does(hook, tool, given, expected):
    assert verdict(hook(tool, given)) == expected


def test_an_allow_never_lifts_plan_mode_and_can_be_silent(hook):
    assert verdict(hook("Bash", {"command": "ls"}, permission_mode="plan")) is None
    assert verdict(hook("Bash", {"command": "ls"}, "--silent-allow")) is None
    assert verdict(hook("Bash", {"command": "rm x"}, "--silent-allow")) == "deny"


def test_an_observing_policy_says_nothing(hook):
    hook.policy.write_text('mode = "observe"' + POLICY)
    assert [verdict(hook("Bash", {"command": command})) for command in ("ls", "rm x")] == [None, None]


def test_the_two_halves_are_one_call_and_the_host_is_its_approver(hook, store_url):
    hook("Bash", {"command": "make"})
    assert [call.status for call in Store(store_url).calls()] == ["open"]
    assert (
        hook("Bash", {"command": "make"}, event="PostToolUse", tool_response={"stdout": "built"}).stdout == ""
    )
    (call,) = Store(store_url).calls()
    assert (call.tool, call.effect, call.status, call.result) == ("shell", "ask", "ok", {"stdout": "built"})
    assert call.approver.endswith("(in claude-code)") and call.session == "s1"


def test_a_repeated_id_pairs_only_with_the_same_arguments_and_only_once(hook, store_url):
    hook("Bash", {"command": "ls a"})
    hook("Bash", {"command": "ls b"})
    hook("Bash", {"command": "ls a"}, event="PostToolUseFailure", error="Exit code 2")
    again = hook("Bash", {"command": "ls a"}, event="PostToolUse", tool_response={})
    assert [call.status for call in Store(store_url).calls()] == ["failed", "open", "orphan"]
    assert "orphan" in again.stderr


def test_unattended_an_ask_is_a_denial_that_says_so(hook):
    assert "nobody to ask" in blocked(hook("Bash", {"command": "make"}, "--ask", "deny"))


def test_a_queued_ask_waits_for_its_approval(hook, store_url):
    store = Store(store_url)
    assert "sayso approve" in blocked(hook("Bash", {"command": "make"}, "--ask", "queue", "--wait", "0"))

    def approve():
        time.sleep(0.5)
        store.approve(store.pending()[0].id)

    threading.Thread(target=approve).start()
    assert verdict(hook("Bash", {"command": "make"}, "--ask", "queue", "--wait", "60")) == "allow"


def test_the_hosts_prompt_does_not_stand_in_for_a_named_approver(hook, store_url):
    hook.policy.write_text('[[rule]]\nmatch = "shell"\neffect = "ask"\napprovers = ["role:release"]')
    assert "sayso approve" in blocked(hook("Bash", {"command": "make"}, "--wait", "0"))
    assert len(Store(store_url).pending()) == 1


def test_a_halt_ends_the_turn(hook, store_url):
    Store(store_url).halt("enough")
    result = hook("Bash", {"command": "ls"})
    assert "enough" in blocked(result) and json.loads(result.stdout)["continue"] is False


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"hook_event_name": "PreToolUse", "tool_na',
        '{"hook_event_name": "PreToolUse"}',
        '{"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Bash",'
        ' "tool_input": {}}',
        '{"hook_event_name": "preToolUse", "cursor_version": "2", "tool_name": "Shell", "tool_input": {}}',
        '{"hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "tool_input": {}}',
        pytest.param("[" * 100_000, id="deep"),
        b"\xff\x00",
    ],
)
def test_malformed_input_blocks(hook, text):
    result = hook.raw(text)
    assert result.returncode == 2 and b"sayso blocked this call" in str(result.stderr).encode()


def test_a_broken_or_missing_policy_blocks_despite_the_cache(hook):
    assert verdict(hook("Bash", {"command": "ls"})) == "allow"
    hook.policy.write_text(POLICY + 'alow = ["x"]')
    assert "sayso.toml:5" in blocked(hook("Bash", {"command": "ls"}))
    hook.policy.unlink()
    assert "sayso.toml" in blocked(hook("Bash", {"command": "ls"}))


def test_a_broken_store_blocks(hook, tmp_path):
    (tmp_path / "bad.db").write_bytes(b"junk" * 100)
    assert "corrupt" in blocked(hook("Bash", {"command": "ls"}, "--store", tmp_path / "bad.db"))


def test_a_hook_never_adopts_a_nearby_policy(hook, cli):
    assert "--policy" in blocked(cli("hook", "claude-code", input="{}"))


def test_the_workspace_does_not_follow_the_agent(hook, tmp_path):
    assert verdict(hook("Read", {"file_path": str(tmp_path / "a.txt")}, cwd=str(tmp_path))) == "ask"


def test_every_captured_payload_is_understood(hook, shared_data):
    files = sorted(next((shared_data / "hook-payloads").glob("claude-code-*")).glob("*.json"), reverse=True)
    assert len(files) > 15
    for file in files:
        assert (verdict(hook.raw(file.read_text())) is not None) == file.name.startswith("PreToolUse"), file
