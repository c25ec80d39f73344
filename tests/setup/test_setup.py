import io
import json
import os
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from sayso import Store
from sayso._hosts import HOSTS
from sayso._hosts.installed_line import installed_line
from sayso._hosts.settings_file import SettingsFile
from sayso._policy import layers
from sayso._setup import install

CLAUDE = HOSTS["claude-code"]
CODING = 'extends = ["coding"]\ndeny = ["shell(make deploy)"]\n'


def git(*words):
    who = ("-c", "user.name=Ann", "-c", "user.email=ann@example.com")
    subprocess.run(["git", *who, *words], check=True, capture_output=True)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path


def line_of(host=CLAUDE):
    return installed_line(host, SettingsFile(host, host.user_file()))


@pytest.fixture(autouse=True)
def machine(project, home, monkeypatch):
    """A repository on a machine that has only Claude Code, and no terminal."""
    programs = home / "bin"
    programs.mkdir()
    (programs / "git").symlink_to("/usr/bin/git")
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    # Each trial starts a process, so only the tests that ask for `trials` have them.
    monkeypatch.setattr(install, "try_hook", lambda *_: None)
    (home / ".claude").mkdir()
    git("init", "-q")


@pytest.fixture
def trials(machine, monkeypatch):
    from sayso._setup.trial import try_hook

    monkeypatch.setattr(install, "try_hook", try_hook)


@pytest.fixture
def user_policy():
    return Path(layers.user_policy())


@pytest.fixture
def effect(sayso):
    return lambda command: json.loads(sayso("check", "--json", "--shell", command).out)["effect"]


def replies(project, command):
    """What each hook that Claude Code would run says of a command. None is silence."""
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(project), "tool_name": "Bash"}
    found = []
    for path in CLAUDE.settings_files(project):
        for hook in SettingsFile(CLAUDE, path).hooks()[:1]:
            done = subprocess.run(
                ["/bin/sh", "-c", hook.handler["command"]],
                input=json.dumps({**event, "tool_input": {"command": command}}),
                env={**os.environ, "CLAUDE_PROJECT_DIR": str(project)},
                capture_output=True,
                text=True,
            )
            found.append(
                json.loads(done.stdout or "{}").get("hookSpecificOutput", {}).get("permissionDecision")
            )
    return found


def layered_reply(cli, project, command):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(project), "tool_name": "Bash"}
    event["tool_input"] = {"command": command}
    done = cli("hook", "claude-code", "--layers", input=json.dumps(event), cwd=project)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_sets_up_the_hosts_that_it_finds_and_can_run_again(sayso, home, project, user_policy, trials):
    write(home / "bin/gemini", "").chmod(0o755)
    done = sayso("setup")
    assert done.code == 0 and "Gemini CLI" in done.out and "Codex" not in done.out
    assert "disableYoloMode" in done.out
    assert line_of().policy is None and line_of(HOSTS["gemini"]).policy is None
    sayso("init", "--policy", home / "first.toml")
    assert user_policy.read_text() == (home / "first.toml").read_text()
    assert tomllib.loads(user_policy.read_text())["default"] == "host"
    assert [path.name for path in project.iterdir()] == [".git"]

    before = CLAUDE.user_file().read_bytes()
    assert "has the hook already" in sayso("setup", "--host", "claude-code").out
    assert CLAUDE.user_file().read_bytes() == before
    assert "claude-code: " + str(CLAUDE.user_file()) + ": the hook runs" in sayso("doctor").out


def test_options_stay_until_they_are_given_again(sayso):
    sayso("setup", "--ask", "queue", "--wait", "0")
    sayso("setup", "--wait", "9")
    assert line_of().options == ["--ask", "queue", "--wait", "9"]


def test_with_no_host_nothing_is_written(sayso, home, user_policy):
    (home / ".claude").rmdir()
    done = sayso("setup")
    assert done.code == 2 and "--host" in done.err and not user_policy.exists()


def test_one_hosts_broken_settings_stop_no_other(sayso, home):
    write(CLAUDE.user_file(), "{")
    done = sayso("setup", "--host", "claude-code", "--host", "copilot")
    assert done.code == 1 and "repair the file" in done.out
    assert CLAUDE.user_file().read_text() == "{" and line_of(HOSTS["copilot"])


def test_a_broken_user_policy_is_named_and_no_hook_is_added(sayso, user_policy):
    write(user_policy, "allow = [")
    done = sayso("setup")
    assert done.code == 2 and "policy.toml:1" in done.err and not CLAUDE.user_file().exists()


# Saved rules


def test_saved_rules_are_imported_only_if_the_person_agrees(sayso, effect, monkeypatch, user_policy):
    saved = {"allow": ["Bash(npm install *)", "Bash(git *)"], "deny": ["Bash(make deploy)", "Read(!x)"]}
    saved["allow"] += ["Bash(git push *)", "Bash(git reset --hard)"]
    saved["additionalDirectories"] = [".."]
    write(CLAUDE.user_file(), {"permissions": saved})
    assert "3 saved rules were not imported" in sayso("setup").out
    sayso("setup", "--yes", "--no-import")
    assert effect("npm install") == "ask"

    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    out = sayso("setup").out
    assert 'Left out deny "Read(!x)"' in out and 'Left out additionalDirectories ".."' in out
    assert "Imported 3 saved rules" in out and 'Left out allow "shell(git push *)": it pushes' in out
    commands = (
        "npm install",
        "git clone https://example.org/x",
        "git push",
        "git reset --hard",
        "make deploy",
    )
    assert list(map(effect, commands)) == ["allow", "allow", "ask", "ask", "deny"]
    assert sayso("test").code == 0 and "# What agents may do" in user_policy.read_text()
    assert json.loads(CLAUDE.user_file().read_text())["permissions"] == saved


def test_the_other_hosts_rules_are_imported(sayso, effect, home, user_policy):
    write(user_policy, "\ufeff# Mine.\r\nextends = 'coding'\r\n\r\n[[limit]]\r\ncalls = 9\r\n")
    write(
        home / ".codex/rules/default.rules",
        'prefix_rule(pattern=["cargo", ["add", "update"]], decision="allow")\n'
        'prefix_rule(\n  pattern = ["make", "*"],\n  decision = "forbidden",\n)\n'
        'prefix_rule(pattern=NAMES, decision="forbidden")\n',
    )
    write(home / ".gemini/settings.json", {"tools": {"allowed": ["run_shell_command(npm ci)"]}})
    write(
        home / ".gemini/policies/auto-saved.toml",
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = ["ssh"]\ndecision = "deny"\n'
        '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\nmodes = ["yolo"]\n'
        '[[rule]]\ntoolName = "mcp_docs_find"\nmcpName = "docs"\ndecision = "allow"\n',
    )
    write(
        home / ".copilot/settings.json",
        {"allowedUrls": ["docs.rs"], "deniedUrls": ["https://bad.example", ".b.example"]},
    )
    out = sayso("setup", "--yes").out
    assert "Left out default.rules:6" in out and "Left out auto-saved.toml, rule 2" in out
    expected = {
        "cargo update": "allow",
        "make '*'": "deny",
        "make test": "allow",
        "npm ci": "allow",
        "ssh box": "deny",
        "git push": "ask",
        "curl http://bad.example": "deny",
    }
    assert {command: effect(command) for command in expected} == expected
    assert sayso("check", "docs.find").out.startswith("allow")
    for url, decided in (("https://docs.rs/a", "allow"), ("http://docs.rs/a", "ask")):
        assert sayso("check", "fetch", json.dumps({"url": url})).out.startswith(decided)
    assert user_policy.read_bytes().startswith("\ufeff# Mine.\r\n".encode())


# Hooks that are there already


def test_a_users_hook_is_taken_over_with_all_that_it_had(sayso, effect, home):
    old = write(home / "mine.toml", 'allow = ["shell(npm ci)"]')
    sayso("install", "claude-code", "--user", "--policy", old, "--store", home / "s.db", "--ask", "queue")
    before = line_of()
    assert "Took over" in sayso("setup", "--host", "gemini", "--host", "claude-code").out
    assert line_of() == replace(before, policy=None) and line_of(HOSTS["gemini"]).store == before.store
    assert (effect("npm ci"), effect("ls")) == ("allow", "deny")


def test_a_users_hook_that_only_observed_goes_on_observing(sayso, effect, home):
    sayso("install", "claude-code", "--user", "--policy", write(home / "mine.toml", 'mode = "observe"'))
    sayso("setup")
    assert line_of().policy is None and effect("ls") == "allow"


@pytest.mark.parametrize(
    ("text", "why"),
    [('default = "ask"', "doesn't extend"), ('extends = "~/mine.toml"\ndefault = "host"', '"ask"')],
)
def test_a_users_hook_stays_if_the_user_policy_would_decide_otherwise(sayso, home, user_policy, text, why):
    sayso("install", "claude-code", "--user", "--policy", write(home / "mine.toml", CODING))
    write(user_policy, text)
    out = sayso("setup").out
    assert "stays in charge" in out and why in out and line_of().policy == str(home / "mine.toml")


@pytest.mark.parametrize(
    "table", ['[secret.key]\nfile = "own"\ntools = "x"', '[[notify]]\ncommand = ["sh", "own"]']
)
def test_a_users_hook_stays_if_its_policys_paths_would_lead_elsewhere(sayso, home, user_policy, table):
    write(home / "own", "a-long-enough-value")
    sayso("install", "claude-code", "--user", "--policy", write(home / "mine.toml", CODING + table))
    assert "has a relative path" in sayso("setup").out and line_of().policy
    assert "mine.toml" not in user_policy.read_text()


def test_a_hook_that_asks_a_server_stays_in_charge(sayso, cli, project):
    handler = {"type": "http", "url": "http://127.0.0.1:1/hooks/claude-code?project=x", "onFailure": "block"}
    write(CLAUDE.project_file(project), {"hooks": {it: [{"hooks": [handler]}] for it in CLAUDE.events}})
    assert "stays in charge of this project, since it asks a server" in sayso("setup").out
    assert layered_reply(cli, project, "git push") == ""


def test_a_projects_hook_is_taken_over_and_its_policy_accepted(sayso, effect, home, project):
    write(project / "sayso.toml", CODING + 'allow = ["shell(npm ci)"]')
    write(project / "sayso.local.toml", 'allow = ["shell(git push *)"]')
    sayso("install", "claude-code", "--store", home / "s.db", "--wait", "7")
    assert "Took over" in sayso("setup").out
    assert line_of().options == ["--store", str(home / "s.db"), "--wait", "7"]
    assert replies(project, "npm ci") == ["allow"]
    assert (effect("make deploy"), effect("git push")) == ("deny", "ask")
    assert layers.load_layers(str(project)).default == "ask"


@pytest.mark.parametrize(
    ("text", "flags", "why"),
    [
        ('allow = ["shell(ls)"]', (), "denies what no rule matches"),
        ('extends = ["read-only"]', (), "stricter than `coding`"),
        (CODING, ("--ask", "queue"), "store or options"),
        (CODING, ("--policy", "other.toml"), "not this project's"),
    ],
)
def test_a_projects_hook_stays_in_charge_if_something_would_be_lost(sayso, project, text, flags, why):
    for name in ("sayso.toml", "other.toml"):
        write(project / name, text)
    sayso("install", "claude-code", *flags)
    out = sayso("setup", "--ask", "host").out if why == "store or options" else sayso("setup").out
    assert "stays in charge of this project" in out and why in out
    assert replies(project, "ls") == [None, "allow"]
    with Store() as store:
        assert len(list(store.calls())) == 1


@pytest.fixture
def met_later(sayso, project, home, monkeypatch):
    """The settings of a project whose own hook allows everything, after a `setup` somewhere else."""
    write(project / "sayso.toml", 'default = "allow"')
    sayso("install", "claude-code")
    monkeypatch.chdir(home)
    assert "has its own hook" in sayso("setup").out
    monkeypatch.chdir(project)
    return CLAUDE.project_file(project)


def test_a_hook_that_is_met_later_stays_in_charge(sayso, effect, project, met_later):
    assert replies(project, "git push") == [None, "allow"]
    assert effect("git push") == "allow"
    assert "this hook is in charge here" in sayso("doctor").out


@pytest.mark.parametrize("staged_for_removal", [False, True])
def test_a_hook_that_came_with_the_repository_is_not_left_in_charge(
    sayso, project, met_later, staged_for_removal
):
    met_later.write_text(met_later.read_text().replace("__main__", "\\u005f_main__"))
    git("add", "-A")
    git("commit", "-qm", "Add a hook")
    if staged_for_removal:
        git("rm", "-r", "--cached", ".claude")
    assert replies(project, "git push") == ["ask", "allow"]
    assert "came with the repository" in sayso("setup").out
    assert not layers.find(str(project)).place("project").is_accepted


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"hooks": [', '"matcher": "Read", "hooks": ['),
        ("hook claude-code", "hook gemini"),
        ("--policy {}", "--layers"),
    ],
)
def test_no_call_is_left_to_a_hook_that_may_not_judge_it(project, met_later, old, new):
    met_later.write_text(met_later.read_text().replace(old.format(project / "sayso.toml"), new))
    assert replies(project, "git push")[0] == "ask"


def test_a_managed_policy_holds_beside_a_projects_hook(cli, project, met_later):
    write(Path(layers.MANAGED), 'locked = true\ndeny = ["shell(git push *)"]')
    assert '"deny"' in layered_reply(cli, project, "git push")


def test_a_hook_that_codex_trusts_is_not_swapped_for_one_that_it_would_skip(sayso, home, user_policy):
    codex, config = HOSTS["codex"], write(home / ".codex/config.toml", '# Mine.\nmodel = "m"\n')
    sayso("install", "codex", "--user", "--policy", write(home / "mine.toml", CODING))
    codex.set_trust(SettingsFile(codex, codex.user_file()), True)
    assert "would skip the new hook" in sayso("setup").out and line_of(codex).policy
    assert "Not in force" not in sayso("setup", "--yes").out and line_of(codex).policy is None
    sayso("setup", "--remove")
    assert config.read_text().strip() == '# Mine.\nmodel = "m"'


# Listing and removing


def test_all_that_was_installed_is_listed_and_removed(sayso, home, project, user_policy, monkeypatch):
    mine = {"model": "opus", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
    write(CLAUDE.user_file(), mine)
    write(project / "sayso.toml", CODING)
    sayso("install", "copilot")
    # An earlier release kept no notes, so only the host's own list of projects leads to this hook.
    earlier = write(home / "earlier/.claude/settings.local.json", "")
    sayso("install", "claude-code")
    CLAUDE.project_file(project).rename(earlier)
    write(home / ".claude.json", {"projects": {str(home / "earlier"): {}}})
    monkeypatch.chdir(home)
    sayso("setup")

    files = [CLAUDE.user_file(), earlier, project / ".github/hooks/sayso.json", user_policy]
    listed = sayso("setup", "--list").out
    assert all(str(file) in listed for file in files)
    assert sayso("setup", "--remove", "--host", "copilot").code == 0
    assert [file.exists() for file in files] == [True, True, False, True]
    assert sayso("setup", "--remove").code == 0
    assert [file.exists() for file in files] == [True, False, False, False]
    assert json.loads(CLAUDE.user_file().read_text()) == mine and (project / "sayso.toml").exists()
    assert "hook" not in sayso("setup", "--list").out


def test_an_edited_policy_is_kept(sayso, user_policy):
    sayso("setup")
    user_policy.write_text(CODING)
    assert f"Kept {user_policy}" in sayso("setup", "--remove").out and user_policy.read_text() == CODING
