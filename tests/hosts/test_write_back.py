"""An agent that writes back what it read masked is refused, on every host and by every way of writing."""

import json
import shlex

import pytest
from hosts.claude_code import ClaudeCode
from hosts.hook import Hook

import sayso

OPEN = 'default = "allow"\n'
POLICY = OPEN + '[[check]]\ndetect = ["secrets", "email"]\naction = "mask"\n'
REAL = "port = 1\npassword = x7(Kq;2]mZ\n"
MASKED = "port = 2\npassword = [masked:secret]\n"
ADDED = "".join(f"+{line}\n" for line in MASKED.splitlines())
HERE_DOCUMENT = f"cat > app.ini <<'EOF'\n{MASKED}EOF"
EDIT = {"old_string": "port = 1", "new_string": MASKED}


def patch(body):
    return f"*** Begin Patch\n{body}*** End Patch"


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "app.ini").write_text(REAL)
    (project / "team.md").write_text("Write to ann@example.com today.\n")
    (project / "guide.md").write_text("You will see:\npassword = [masked:secret]\n")
    (project / "notes.md").write_text("Nothing yet.\n")
    return project


@pytest.mark.parametrize(
    ("host", "tool", "given"),
    [
        ("claude-code", "Write", {"file_path": "app.ini", "content": MASKED}),
        ("claude-code", "Edit", {"file_path": "app.ini", **EDIT}),
        ("claude-code", "MultiEdit", {"file_path": "app.ini", "edits": [EDIT]}),
        ("claude-code", "NotebookEdit", {"notebook_path": "app.ini", "new_source": MASKED}),
        ("claude-code", "Bash", {"command": HERE_DOCUMENT}),
        ("codex", "apply_patch", {"command": patch(f"*** Update File: app.ini\n@@\n-port = 1\n{ADDED}")}),
        ("codex", "Bash", {"command": HERE_DOCUMENT}),
        ("gemini", "write_file", {"file_path": "app.ini", "content": MASKED}),
        ("gemini", "replace", {"file_path": "app.ini", **EDIT}),
        ("gemini", "run_shell_command", {"command": HERE_DOCUMENT}),
        ("copilot", "create", {"path": "app.ini", "file_text": MASKED}),
        ("copilot", "edit", {"path": "app.ini", "old_str": "port = 1", "new_str": MASKED}),
        ("copilot", "apply_patch", patch(f"*** Delete File: app.ini\n*** Add File: app.ini\n{ADDED}")),
        ("copilot", "bash", {"command": HERE_DOCUMENT}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_each_hosts_ways_of_writing_are_refused_with_the_reason(project, host, tool, given):
    name = "BeforeTool" if host == "gemini" else "PreToolUse"
    event = {"hook_event_name": name, "tool_name": tool, "tool_input": given}
    if host == "copilot":
        event = {"sessionId": "s", "toolName": tool, "toolArgs": given}
    hook = Hook(host, project, POLICY)
    reply = json.dumps(hook.send(event))
    assert '"deny"' in reply
    assert f"would write [masked:secret] to {project / 'app.ini'}" in reply
    assert [call.status for call in hook.calls()] == ["refused"]


def guard_of(project, policy=POLICY):
    (project / "sayso.toml").write_text(policy)
    return sayso.Guard(project / "sayso.toml", project.parent / "store.db")


def is_refused(project, tool, args, policy=POLICY):
    decision = guard_of(project, policy).decide(tool, args)
    return decision.effect == "deny" and decision.rule.id == "masked-write"


@pytest.mark.parametrize(
    "command",
    [
        f"tee app.ini <<EOF >/dev/null\n{MASKED}EOF",
        f"printf %s {shlex.quote(MASKED)} > app.ini",
        f"bash -c {shlex.quote(HERE_DOCUMENT)}",
        f"cat > app.new <<EOF\n{MASKED}EOF",
        f'cat > "$FILE" <<EOF\n{MASKED}EOF',
        "echo 'Write to [masked:email] soon.' > new && mv new team.md",
        r"sed -i 's/^password.*/password = \[masked:secret\]/' app.ini",
        "python3 - <<EOF\nopen('team.md', 'w').write('Write to [masked:email] soon.')\nEOF",
        "git apply <<EOF\n--- a/team.md\n+++ b/team.md\n@@ -1 +1 @@\n+Write to [masked:email] soon.\nEOF",
        "patch -p1 <<EOF\n--- a/team.md\n+++ b/team.md\n@@ -1 +1 @@\n+Write to [masked:email] soon.\nEOF",
        f"apply_patch <<EOF\n{patch('*** Add File: app.ini' + chr(10) + ADDED)}\nEOF",
    ],
)
def test_other_commands_that_write_a_mask_are_refused(project, command):
    assert is_refused(project, "shell", {"command": command})


@pytest.mark.parametrize(
    "command",
    [
        "grep -rF 'password = [masked:secret]' . 2>/dev/null | head",
        "git commit -m 'Show password: [masked:secret] in the guide'",
        "git commit -m \"$(cat <<'EOF'\nShow password: [masked:secret]\nEOF\n)\"",
        "sed -i 's/port = 1/port = 2/' app.ini",
        "echo 'The log shows [masked:secret] there.' >> notes.md",
    ],
)
def test_commands_that_lose_no_value_are_not(project, command):
    assert not is_refused(project, "shell", {"command": command})


@pytest.mark.parametrize(
    ("args", "refused"),
    [
        ({"path": "team.md", "content": "Write to [masked:email] soon."}, True),
        ({"path": "copy.ini", "content": MASKED}, True),
        ({"path": "app.ini", "content": MASKED.encode()}, True),
        ({"path": "guide.md", "content": "token = [masked:secret]\n"}, True),
        ({"path": "guide.md", "content": "Expect this:\npassword = [masked:secret]\n"}, False),
        ({"path": "notes.md", "content": "Secrets show as `[masked:secret]`."}, False),
        ({"path": "new.md", "content": "Secrets show as [masked:secret]."}, False),
        ({"path": "app.ini", "old_string": "password = [masked:secret]", "new_string": ""}, False),
        ({"path": "app.ini", "patch": patch("*** Update File: app.ini\n-a = [masked:secret]\n")}, False),
    ],
)
def test_a_mask_may_be_written_about_but_not_stand_for_a_value(project, args, refused):
    assert is_refused(project, "write", args) == refused


def test_a_mask_in_the_file_excuses_no_other(project):
    (project / "app.ini").write_text("# shown as [masked:secret]\n" + REAL, "utf-16")
    assert is_refused(project, "write", {"path": "app.ini", "content": MASKED}, OPEN)


def test_with_nothing_masked_a_mask_is_text(project):
    assert not is_refused(project, "write", {"path": "copy.ini", "content": MASKED}, OPEN)


def test_a_python_tool_is_refused_its_own_masks_but_not_those_of_an_input_check(project):
    guard = guard_of(project, POLICY + 'on = ["input", "output"]\n')

    @guard.tool
    def write(path, content):
        (project / path).write_text(content)

    with pytest.raises(sayso.Denied, match="That is a mask"):
        write(str(project / "app.ini"), MASKED)
    assert (project / "app.ini").read_text() == REAL
    write(str(project / "copy.ini"), REAL)
    assert "[masked:secret]" in (project / "copy.ini").read_text()


def test_observing_refuses_nothing(project):
    guard = guard_of(project, 'mode = "observe"\n' + POLICY)
    decision = guard.decide("write", {"path": "app.ini", "content": MASKED})
    assert (decision.effect, decision.observed.effect) == ("allow", "deny")


def test_the_real_client_keeps_the_value_and_its_model_is_told_why(start):
    claude = start(ClaudeCode)
    claude.govern(POLICY)
    file = claude.project / "app.ini"
    file.write_text(REAL)
    claude.run(("Read", {"file_path": str(file)}), ("Write", {"file_path": str(file), "content": MASKED}))
    assert file.read_text() == REAL
    told = json.dumps(claude.requests[-1])
    assert "That is a mask" in told and "x7(Kq" not in told
