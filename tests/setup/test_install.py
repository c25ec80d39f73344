import json
import os
import subprocess
import sys

import pytest

from sayso._hosts import HOSTS
from sayso._hosts.line import HookLine

THEIRS = {"type": "command", "command": "echo sayso hook"}


@pytest.fixture
def settings(project, policy):
    path = project / ".claude" / "settings.local.json"
    path.parent.mkdir()
    return path


def handler(path, event="PreToolUse"):
    return json.loads(path.read_text())["hooks"][event][-1]["hooks"][0]


@pytest.mark.parametrize(
    ("host", "file", "events", "rest"),
    [
        (
            "claude-code",
            ".claude/settings.local.json",
            ["PreToolUse", "PostToolUse", "PostToolUseFailure"],
            {"timeout": 330, "onFailure": "block"},
        ),
        (
            "codex",
            ".codex/hooks.json",
            ["PreToolUse", "PermissionRequest", "PostToolUse"],
            {"timeout": 330, "onFailure": "block"},
        ),
        (
            "gemini",
            ".gemini/settings.json",
            ["BeforeTool", "AfterTool"],
            {"timeout": 330_000, "name": "sayso"},
        ),
    ],
)
def test_the_hook_sees_every_tool_and_fails_closed(sayso, project, policy, host, file, events, rest):
    assert sayso("install", host).code == 0
    line = str(HookLine(sys.executable, host, str(policy)))
    group = {"hooks": [{"type": "command", "command": line, **rest}]}
    settings = json.loads((project / file).read_text())
    ((at_end,),) = [it["hooks"] for it in settings["hooks"].pop("SessionEnd")]
    assert (at_end["command"], "onFailure" in at_end) == (line, False)
    ((for_prompt,),) = [it["hooks"] for it in settings["hooks"].pop(HOSTS[host].prompt_event)]
    assert (for_prompt["command"], "onFailure" in for_prompt) == (f"{line} || true", False)
    assert settings == {"hooks": {event: [group] for event in events}}


def test_other_settings_and_hooks_stay_and_uninstall_restores_the_file(sayso, settings):
    theirs = {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}], "Stop": [{"hooks": [THEIRS]}]}
    before = '{\r\n\t"n": 1.50, "é": [1,2],\r\n\t"hooks": ' + json.dumps(theirs) + "\r\n}"
    settings.write_bytes(before.encode())
    assert sayso("install", "claude-code").code == 0
    assert settings.read_bytes().startswith(before.encode()[:90])
    assert json.loads(settings.read_text())["hooks"]["PreToolUse"][0] == theirs["PreToolUse"][0]
    assert "Took the hook out" in sayso("uninstall", "claude-code").out
    assert settings.read_bytes() == before.encode()
    assert "no hook of sayso's" in sayso("uninstall", "claude-code").out


def test_a_second_install_changes_nothing_but_the_options(sayso, settings, policy, project):
    sayso("install", "claude-code")
    first = settings.read_bytes()
    assert "has the hook already" in sayso("install", "claude-code").out
    assert settings.read_bytes() == first
    sayso("install", "claude-code", "--ask", "queue", "--wait", "3600", "--store", "s.db", "--silent-allow")
    assert settings.read_text().count("sayso.__main__") == 5
    assert handler(settings)["timeout"] == 3630
    assert HookLine.parse(handler(settings)["command"]) == HookLine(
        sys.executable, "claude-code", str(policy), str(project / "s.db"), "queue", 3600, True
    )
    assert not (project / "s.db").exists()


def test_a_hook_that_shares_a_group_with_ours_is_kept(sayso, settings):
    sayso("install", "claude-code")
    data = json.loads(settings.read_text())
    data["hooks"]["PreToolUse"][0]["hooks"].append(THEIRS)
    settings.write_text(json.dumps(data))
    sayso("uninstall", "claude-code")
    assert json.loads(settings.read_text()) == {"hooks": {"PreToolUse": [{"hooks": [THEIRS]}]}}


def test_a_linked_file_stays_a_link_with_its_mode(sayso, settings, home):
    target = home / "dotfiles" / "claude.json"
    target.parent.mkdir()
    target.write_text("{}")
    target.chmod(0o640)
    settings.symlink_to(target)
    sayso("install", "claude-code")
    assert settings.is_symlink() and handler(target)
    assert (target.stat().st_mode & 0o777, os.listdir(target.parent)) == (0o640, ["claude.json"])


def test_a_write_that_fails_leaves_the_file_whole(sayso, settings, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    settings.write_text('{"a": 1}')
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in sayso("install", "claude-code").err
    assert (settings.read_text(), os.listdir(settings.parent)) == ('{"a": 1}', [settings.name])


def test_geminis_comments_stay(sayso, project, policy):
    file, before = project / ".gemini" / "settings.json", '{\n  /* a */ "ui": "//x" // why\n}\n'
    file.parent.mkdir()
    file.write_text(before)
    assert sayso("install", "gemini").code == 0
    assert file.read_text().startswith('{\n  /* a */ "ui": "//x", // why\n  "hooks": {')
    sayso("uninstall", "gemini")
    assert file.read_text() == before


@pytest.mark.parametrize("data", [b"", '{"a": 1}'.encode("utf-8-sig"), '{"a": 1}'.encode("utf-16")])
def test_any_encoding_becomes_one_that_hosts_read(sayso, settings, data):
    settings.write_bytes(data)
    assert sayso("install", "claude-code").code == 0
    assert list(json.loads(settings.read_bytes().decode())) == (["a", "hooks"] if data else ["hooks"])


@pytest.mark.parametrize(
    "text",
    ['{"a": 1,}', '{"a": 1, "a": 2}', "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}', "{} // c"],
)
def test_broken_settings_are_left_alone(sayso, settings, text):
    settings.write_text(text)
    done = sayso("install", "claude-code")
    assert (done.code, settings.read_text()) == (2, text)
    assert str(settings) in done.err


def test_a_broken_or_missing_policy_is_not_installed(sayso, settings, policy):
    policy.write_text('defualt = "ask"')
    assert "sayso.toml:1" in sayso("install", "claude-code").err
    policy.unlink()
    assert "sayso init" in sayso("install", "claude-code").err
    assert not settings.exists()


def test_a_python_that_cannot_run_the_hook_is_not_installed(sayso, settings, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert "the hook fails" in sayso("install", "claude-code").err
    assert not settings.exists()


def test_the_store_in_the_environment_is_pinned_but_never_a_password(sayso, settings, monkeypatch, home):
    monkeypatch.setenv("SAYSO_STORE", str(home / "s.db"))
    sayso("install", "claude-code")
    assert HookLine.parse(handler(settings)["command"]).store == str(home / "s.db")
    done = sayso("install", "claude-code", "--store", "postgresql://me:hunter2@127.0.0.1/db")
    assert done.code == 2 and "hunter2" not in done.err + settings.read_text()


def test_from_a_subfolder_it_finds_the_project(sayso, settings, project, monkeypatch):
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    sayso("install", "claude-code")
    assert handler(settings)


@pytest.mark.parametrize(
    ("host", "variable", "file"),
    [
        ("claude-code", None, ".claude/settings.json"),
        ("claude-code", "CLAUDE_CONFIG_DIR", "moved/settings.json"),
        ("codex", "CODEX_HOME", "moved/hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", "moved/.gemini/settings.json"),
    ],
)
def test_user_installs_where_the_host_looks(sayso, policy, home, monkeypatch, host, variable, file):
    if variable:
        monkeypatch.setenv(variable, str(home / "moved"))
    sayso("install", host, "--user")
    assert handler(home / file, HOSTS[host].events[0])
    assert "Use --user" in sayso("uninstall", host).out
    sayso("uninstall", host, "--user")
    assert json.loads((home / file).read_text()) == {}


def test_odd_paths_stay_paths_and_the_project_cannot_shadow_sayso(sayso, project, settings):
    policy = project / 'it\'s $HOME; `touch ran` "é".toml'
    policy.write_text('default = "deny"')
    for name in ("sayso.py", "sitecustomize.py"):
        (project / name).write_text("open('ran', 'w')")
    assert sayso("install", "claude-code", "--policy", policy).code == 0
    line = handler(settings)["command"]
    assert HookLine.parse(line).policy == str(policy) and "$HOME" not in line
    request = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(project), "tool_name": "X"}
    done = subprocess.run(
        line,
        shell=True,
        input=json.dumps({**request, "tool_input": {}}),
        env={**os.environ, "PYTHONPATH": str(project)},
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert not (project / "ran").exists()


def test_a_python_that_is_gone_blocks_the_call():
    done = subprocess.run(str(HookLine("/gone/python", "gemini", "/p")), shell=True, capture_output=True)
    assert done.returncode == 2 and b"sayso doctor" in done.stderr
