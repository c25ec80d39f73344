import pytest
from hosts.hook import Hook

POLICY = """
extends = ["coding"]
allow = ["fetch(good.test)", "my_db.get"]
deny = ["write(/locked/**)", "read(private.txt)", "fetch(bad.test)"]
"""


@pytest.fixture
def hook(project):
    (project / "a.txt").write_text("alpha\n")
    return Hook("gemini", project, POLICY)


def event(tool, given, name="BeforeTool", **more):
    return {"hook_event_name": name, "tool_name": tool, "tool_input": given, **more}


def test_each_captured_result_finds_its_call_without_an_id(project, shared_data):
    (project / "a.txt").write_text("alpha\n")
    hook, folder = (
        Hook("gemini", project, 'default = "allow"'),
        shared_data / "hook-payloads/gemini-cli-0.72.0",
    )
    files = sorted(folder.glob("BeforeTool.*"))
    assert [hook.replay(file)["decision"] for file in files] == ["allow"] * 8
    assert [hook.replay(folder / file.name.replace("Before", "After")) for file in files] == [None] * 8
    assert [hook.replay(file) for file in folder.glob("[NS]*")] == [None] * 3
    calls = hook.calls()
    tools = ["read", "read", "read", "demo.echo", "read", "write", "shell", "write"]
    assert [(call.tool, call.status) for call in calls] == [(tool, "ok") for tool in tools]
    assert (calls[4].args, calls[4].result) == ({"path": str(project / "a.txt")}, "alpha\n")


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("run_shell_command", {"command": "touch a"}, "allow"),
        ("run_shell_command", {"command": "touch a", "dir_path": "locked"}, "deny"),
        ("read_file", {"file_path": "100%.txt"}, "allow"),
        ("read_file", {"file_path": "private.txt", "list": True, "path": "a.txt"}, "deny"),
        ("read_file", {"file_path": "@private.txt"}, "deny"),
        ("read_file", {"file_path": "priv%61te.txt"}, "deny"),
        ("read_file", {"file_path": "priv\0ate.txt"}, "deny"),
        ("write_file", {"file_path": "x/../locked/a", "content": ""}, "deny"),
        ("write_file", {"file_path": ".gemini/settings.json", "content": ""}, "deny"),
        ("replace", {"file_path": "a.txt", "old_string": "a", "new_string": "b"}, "allow"),
        ("replace", {"file_path": "new.txt", "old_string": "", "new_string": "b"}, "allow"),
        ("replace", {"file_path": "settings.json", "old_string": "a", "new_string": "b"}, "ask"),
        ("grep_search", {"pattern": "x"}, "allow"),
        ("grep_search", {"pattern": "x", "include_pattern": "*.pem"}, "deny"),
        ("read_many_files", {"include": ["a.txt", "src/**/*.py"]}, "allow"),
        ("read_many_files", {"include": ["a.txt", "private.txt"]}, "deny"),
        ("read_many_files", {"include": ["**/*.key"]}, "deny"),
        ("web_fetch", {"prompt": "Sum up https://good.test/a\nand https://good.test/b"}, "allow"),
        ("web_fetch", {"prompt": "Compare https://good.test with https://bad.test"}, "deny"),
        ("web_fetch", {"prompt": "https://good.test/\ufeffhttps://bad.test"}, "deny"),
        ("web_fetch", {"prompt": "https://bad.test", "url": "https://good.test"}, "deny"),
        ("web_fetch", {"prompt": "no address"}, "ask"),
    ],
)
def test_a_call_is_judged_as_gemini_would_carry_it_out(hook, tool, given, expected):
    assert hook.send(event(tool, given))["decision"] == expected


@pytest.mark.parametrize(
    "result",
    [
        {"llmContent": [{"text": "write to ada@example.org"}]},
        {"llmContent": "It failed", "error": {"message": "write to ada@example.org"}},
    ],
)
def test_parts_and_failures_are_masked_too(project, result):
    check = '[[check]]\ndetect = ["email"]\non = "output"\naction = "mask"'
    hook = Hook("gemini", project, f'default = "allow"\n{check}')
    hook.send(event("tool", {}))
    reply = hook.send(event("tool", {}, "AfterTool", tool_response=result))
    assert reply["decision"] == "deny" and "write to" in reply["reason"] and "ada@" not in reply["reason"]


def test_an_mcp_tool_is_named_by_its_context(hook):
    def decision(server, tool):
        context = {"server_name": server, "tool_name": tool}
        return hook.send(event("mcp_my_db_get", {}, mcp_context=context))["decision"]

    assert (decision("my_db", "get"), decision("my", "db_get")) == ("allow", "ask")


def test_the_person_sees_why_and_an_unattended_run_is_never_asked(hook):
    push = event("run_shell_command", {"command": "git push"})
    reply = hook.send(push)
    assert reply["decision"] == "ask" and "git push" in reply["systemMessage"]
    assert [hook.send(push, "--ask", where)["decision"] for where in ("queue", "deny")] == ["deny", "deny"]


@pytest.mark.parametrize(
    "payload", [event("read_file", {"file_path": 1}), event("Bash", {"command": "ls"}, "PreToolUse")]
)
def test_input_that_is_not_understood_blocks_with_a_message(hook, payload):
    done = hook.process(payload)
    assert (done.returncode, done.stdout) == (2, "") and "sayso blocked this call" in done.stderr
