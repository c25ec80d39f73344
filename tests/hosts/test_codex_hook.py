import pytest
from hosts.hook import Hook

POLICY = """
extends = ["coding"]
allow = ["demo.get-sum"]
deny = ["write(/locked/**)", "read(private.txt)", "shell(rm *)"]
"""


@pytest.fixture
def hook(project):
    return Hook("codex", project, POLICY)


def event(tool, given, name="PreToolUse", **more):
    return {"hook_event_name": name, "tool_name": tool, "tool_input": given, **more}


def bash(command, name="PreToolUse", **more):
    return event("Bash", {"command": command}, name, **more)


def patch(*lines, **more):
    return event("apply_patch", {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}, **more)


def effect(hook, payload, **variables):
    reply = hook.send(payload, **variables)
    recorded = hook.calls()[-1].effect
    assert (reply is None) == (recorded == "allow")
    return recorded


def test_each_captured_call_is_recorded_once_with_its_result(project, shared_data):
    hook, folder = Hook("codex", project, 'default = "allow"'), shared_data / "hook-payloads/codex-0.177.3"
    for before in sorted(folder.glob("PreToolUse.*")):
        assert hook.replay(before) is None
        assert hook.replay(folder / before.name.replace("Pre", "Post")) is None
    assert [hook.replay(file) for file in folder.glob("Session*")] == [None, None]
    calls = hook.calls()
    assert [call.tool for call in calls] == ["shell", "shell", "shell", "write", "write", "demo.echo"]
    assert {(call.status, call.agent) for call in calls} == {("ok", "codex")}
    assert (calls[4].args["path"], calls[2].cwd) == (["b.txt", "a.txt"], str(project.parent / "tmp"))
    assert hook.replay(folder / "PermissionRequest.Bash.json") == {
        "hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
    }


def test_a_denial_has_a_reason_and_no_key_that_codex_would_choke_on(hook):
    reply = hook.send(bash("rm x"))
    assert "shell(rm *)" in reply["hookSpecificOutput"].pop("permissionDecisionReason")
    assert reply == {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}}


def test_ask_is_never_sent_but_goes_to_the_queue(hook):
    said = hook.send(bash("git push"), "--ask", "host")["hookSpecificOutput"]
    assert said["permissionDecision"] == "deny" and "sayso approve" in said["permissionDecisionReason"]


def test_its_own_prompt_is_answered_unless_allows_are_to_be_silent(hook):
    def decision(command, *flags):
        reply = hook.send(bash(command, "PermissionRequest"), *flags)
        return reply and reply["hookSpecificOutput"]["decision"]

    assert decision("ls") == {"behavior": "allow"}
    assert decision("ls", "--silent-allow") is None
    assert decision("rm x").keys() == {"behavior", "message"} and decision("rm x")["behavior"] == "deny"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["*** Add File: a", "+*** Add File: locked/a", "*** Delete File: b"], "allow"),
        (["*** Add File: ~/a", "+x"], "allow"),
        (["*** Add File: a", "+x", "*** Update File: locked/a", "@@", "-x"], "deny"),
        (["*** Add File: a", "+x", "\t *** Delete File: locked/a \r"], "deny"),
        (["*** Update File: a", "*** Move to: locked/a", "@@", "-x"], "deny"),
        (["*** Add File: src/../sayso.toml", "+x"], "deny"),
        (["*** Add File: .codex/hooks.json", "+x"], "deny"),
        (["*** Update File: private.txt", "*** Move to: public.txt", "@@", "+x"], "ask"),
        (["*** Add File: /etc/a", "+x"], "ask"),
        (["*** Copy File: a", "*** Add File: b", "+x"], "ask"),
        ([], "ask"),
    ],
)
def test_each_path_of_a_patch_is_judged(hook, lines, expected):
    assert effect(hook, patch(*lines)) == expected


def test_a_patch_on_another_machine_is_not_allowed_unasked(hook):
    assert effect(hook, patch("*** Add File: a", "+x", tool_target_is_remote=True)) == "ask"


def test_the_commands_own_folder_starts_paths_but_is_not_the_workspace(hook, project):
    assert effect(hook, bash("touch a", cwd=str(project / "locked"))) == "deny"
    assert effect(hook, bash("touch a", cwd="/opt/other")) == "ask"
    assert effect(hook, bash("touch a", cwd="/opt/other"), SAYSO_PROJECT_DIR="/opt/other") == "allow"


def test_an_image_is_a_read_and_an_mcp_name_may_have_lost_its_hyphens(hook):
    assert effect(hook, event("view_image", {"path": "private.txt"})) == "deny"
    assert effect(hook, event("mcp__demo__get_sum", {})) == "allow"


@pytest.mark.parametrize(
    "payload", [event("Bash", {"command": ["ls"]}), event("apply_patch", {}), bash("ls", "BeforeTool")]
)
def test_input_that_is_not_understood_blocks_with_a_message(hook, payload):
    done = hook.process(payload)
    assert (done.returncode, done.stdout) == (2, "") and "sayso blocked this call" in done.stderr
