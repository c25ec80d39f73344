import json
import re
import sqlite3
import sys

import pytest

from sayso import Store
from sayso._hosts import HOSTS
from sayso._hosts.line import HookLine


@pytest.fixture
def put(project, policy):
    """Writes a host's settings as `install` would, after `change` has had the first event's group."""

    def write(name="claude-code", change=lambda group: None, python=sys.executable, user=False, **options):
        host = HOSTS[name]
        line = HookLine(str(python), name, str(policy), **options)
        hooks = {event: [{"hooks": [host.handler(str(line), line.deadline)]}] for event in host.events}
        change(hooks[host.events[0]][0])
        path = host.user_file() if user else host.project_file(project)
        save(path, {"hooks": hooks})
        return path

    return write


def save(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(data))


@pytest.fixture
def problems(sayso):
    def run(*args):
        done = sayso("doctor", *args)
        found = "\n".join(line for line in done.out.splitlines() if line.startswith("problem"))
        assert done.code == (1 if found else 0), done
        return found

    return run


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_a_sound_set_up_passes_and_the_trial_leaves_no_record(sayso, home):
    sayso("init")
    sayso("install", "claude-code")
    done = sayso("doctor")
    # Whether `init` turns the sandbox on depends on the machine.
    lines = [line for line in done.out.splitlines() if line.split()[:2] != ["ok", "sandbox:"]]
    assert [line.split()[:2] for line in lines] == [
        ["ok", "policy:"],
        ["ok", "store:"],
        ["ok", "claude-code:"],
    ]
    assert done.code == 0 and not list(home.rglob("store.db"))


def test_no_policy_is_a_problem_and_no_hook_a_warning(sayso, problems):
    assert "sayso init" in problems()
    sayso("init")
    assert problems() == "" and "sayso install" in sayso("doctor").out


def test_a_broken_policy_and_a_failing_test_are_named_by_line(put, policy, problems):
    put()
    policy.write_text('\nalow = ["x"]')
    assert "sayso.toml:2" in problems() and "blocks every call" in problems()
    policy.write_text('[[test]]\ntool = "x"\nexpect = "allow"')
    assert "sayso.toml:1: the test expects allow, but gets deny" in problems()


def test_a_policy_that_only_observes_is_warned_of(put, policy, sayso):
    put()
    policy.write_text('mode = "observe"')
    done = sayso("doctor")
    assert done.code == 0 and "stop nothing" in done.out


def test_a_store_that_is_open_damaged_or_corrupt_is_a_problem(policy, problems, home):
    file = home / "s.db"
    with Store(file) as store:
        store.halt("why")
    assert problems("--store", file) == ""
    file.chmod(0o644)
    assert "chmod go=" in problems("--store", file)
    file.chmod(0o600)
    connection = sqlite3.connect(file, isolation_level=None)
    connection.execute("UPDATE entries SET body = '{}'")
    connection.close()
    assert "damaged" in problems("--store", file)
    file.write_bytes(b"x" * 4096)
    assert "corrupt" in problems("--store", file)
    assert "can't be made" in problems("--store", file / "below.db")


def test_the_hooks_own_store_is_checked_too(put, sayso, home):
    (home / "s.db").write_bytes(b"x" * 4096)
    put(store=str(home / "s.db"))
    done = sayso("doctor")
    assert done.code == 1 and "corrupt" in done.out and f"--store {home / 's.db'}" in done.out


def edit(old, new):
    return lambda group: group["hooks"][0].update(command=group["hooks"][0]["command"].replace(old, new))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda group: group.update(matcher="Bash"), "limited to some calls"),
        (lambda group: group["hooks"][0].update({"if": "Bash(git *)"}), "limited to some calls"),
        (lambda group: group["hooks"][0].update({"async": True}), "waits for"),
        (lambda group: group["hooks"][0].pop("onFailure"), "onFailure"),
        (lambda group: group["hooks"][0].update(timeout=60), "timeout"),
        (lambda group: group["hooks"].clear(), "PreToolUse must have the hook once"),
        (edit("exit 2", "exit 0"), "lost the ending"),
        (edit("hook claude-code", "hook gemini"), "Claude Code ignores"),
        (edit("--policy /", "--policy "), "relative path"),
        (edit(" || ", " --ask deny || "), "different options"),
        (edit(" || ", "; touch ran || "), "not as sayso wrote it"),
    ],
)
def test_a_hook_that_was_weakened_is_a_problem(put, problems, project, change, cause):
    put(change=change)
    assert cause in problems()
    assert not (project / "ran").exists()


def test_a_stale_python_is_a_problem(put, problems, home):
    put(python=home / "gone")
    assert "is gone" in problems()
    put(python=program(home / "bare", "echo 'No module named sayso' >&2; exit 1"))
    assert "No module named sayso" in problems()
    put(python=program(home / "mute", "exit 0"))
    assert "let through" in problems()


def test_a_program_that_came_with_the_project_is_not_run(put, sayso, project):
    put(python=program(project / "python", "touch ran"))
    assert "was not tried" in sayso("doctor").out
    assert not (project / "ran").exists()


def test_a_hook_in_two_places_is_warned_of(put, sayso):
    put()
    put(user=True)
    assert "counted twice" in sayso("doctor").out


def test_claude_codes_switches_count_in_their_order(put, problems, home, project):
    put()
    save(home / ".claude" / "settings.json", {"disableAllHooks": True})
    assert "disableAllHooks" in problems()
    save(project / ".claude" / "settings.json", {"disableAllHooks": False})
    assert problems() == ""
    save(home / "managed-settings.json", {"allowManagedHooksOnly": True})
    assert "allowManagedHooksOnly" in problems()


@pytest.mark.parametrize(
    ("host", "file", "text", "cause"),
    [
        ("claude-code", "managed-settings.d/10.json", '{"disableAllHooks": true}', "disableAllHooks"),
        ("claude-code", "managed-settings.d/10.json", '{"allowManagedHooksOnly": true}', "allowManaged"),
        ("claude-code", "managed-settings.json", '{"strictPluginOnlyCustomization": ["hooks"]}', "strict"),
        ("claude-code", ".claude/remote-settings.json", '{"allowManagedHooksOnly": true}', "allowManaged"),
        ("codex", "requirements.toml", "allow_managed_hooks_only = true", "allow_managed_hooks_only"),
        ("codex", "requirements.toml", "features.hooks = false", "features.hooks"),
        ("codex", "managed_config.toml", "features.codex_hooks = false", "features.hooks"),
        ("codex", "config.toml", "features.hooks = false", "features.hooks"),
        ("gemini", "system-defaults.json", '{"hooksConfig": {"enabled": false}}', "hooksConfig.enabled"),
        ("copilot", "managed-settings.json", '{"allowManagedHooksOnly": true}', "allowManagedHooksOnly"),
        ("copilot", ".copilot/settings.json", '{"disabledHooks": ["0a"]}', "disabledHooks"),
        ("copilot", "project/.github/copilot/settings.json", '{"disableAllHooks": true}', "disableAllHooks"),
    ],
)
def test_settings_that_turn_hooks_off_are_reported(sayso, policy, problems, home, host, file, text, cause):
    sayso("install", host)
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text(text)
    assert any(file in line and cause in line for line in problems().splitlines())


def test_a_later_managed_file_overrides_an_earlier_one(put, problems, home):
    put()
    save(home / "managed-settings.json", {"disableAllHooks": True, "strictPluginOnlyCustomization": ["mcp"]})
    save(home / "managed-settings.d" / "10.json", {"disableAllHooks": True})
    save(home / "managed-settings.d" / "20.json", {"disableAllHooks": False})
    assert problems() == ""


def test_copilots_hook_is_installed_checked_and_removed(sayso, policy, problems, home, project):
    file = project / ".github" / "hooks" / "sayso.json"
    assert "doesn't trust" in sayso("install", "copilot").out
    assert "already" in sayso("install", "copilot").out and "doesn't trust" in problems()
    save(home / ".copilot" / "config.json", {"trustedFolders": [str(project.parent)]})
    assert problems() == ""
    file.write_text(file.read_text().replace("330", "30"))
    assert "timeout" in problems()
    sayso("uninstall", "copilot")
    assert json.loads(file.read_text()) == {"version": 1}


def test_codex_must_trust_the_project_and_the_hook(put, problems, home, project):
    put("codex")
    assert "project that it doesn't trust" in problems()
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(
        f'features.hooks = false\nprojects."{project}".trust_level = "trusted"'
    )
    found = problems()
    assert "project that" not in found and "/hooks" in found and "features.hooks" in found


def test_gemini_must_trust_the_folder_even_for_the_users_hook(put, problems, home, project):
    file = put("gemini", user=True)
    assert "doesn't trust" in problems()
    save(home / ".gemini" / "trustedFolders.json", {str(home / "other"): "TRUST_PARENT"})
    assert problems() == ""
    save(project / ".gemini" / "settings.json", {"hooksConfig": {"enabled": False, "disabled": ["sayso"]}})
    found = problems()
    assert "hooksConfig.enabled" in found and "hooksConfig.disabled" in found
    file.write_text(file.read_text(), encoding="utf-8-sig")
    assert "can't read a file in" in problems()


def test_a_limit_that_a_host_cannot_measure_is_a_problem(put, sayso, problems, policy, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
    policy.write_text("[[limit]]\ncalls = 9\n\n[[limit]]\nusd = 5\n")
    put()
    assert problems() == ""
    assert "can't be measured" in sayso("install", "gemini").out
    (found,) = problems().splitlines()
    assert found.startswith("problem gemini:") and "sayso.toml:4" in found


@pytest.mark.parametrize("named_by", ["settings", "transcript"])
def test_a_money_budget_on_a_model_with_no_price_is_a_problem(put, problems, policy, project, home, named_by):
    policy.write_text("[[limit]]\nusd = 5\n")
    path = put()
    if named_by == "settings":
        save(path, {**json.loads(path.read_text()), "model": "claude-unlisted-9"})
    else:
        folder = home / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project))
        folder.mkdir(parents=True)
        save(folder / "s.jsonl", {"message": {"model": "claude-unlisted-9", "usage": {"input_tokens": 1}}})
    assert 'add [price."claude-unlisted-9"]' in problems()
    policy.write_text('[[limit]]\nusd = 5\n[price."claude-*"]\ninput = 5\noutput = 25\n')
    assert not problems()


def test_it_says_why_no_daemon_can_run(sayso, policy, home, monkeypatch):
    monkeypatch.delenv("SAYSO_DAEMON")
    folder = home / ".local/state/sayso/daemon"
    folder.mkdir(0o700, parents=True)
    assert "No daemon" not in sayso("doctor").out
    folder.chmod(0o777)
    assert f"has 777; run `chmod 700 {folder}`" in sayso("doctor").out
    folder.rmdir()
    folder.symlink_to(home)
    assert "is not a folder of your own" in sayso("doctor").out
