"""What the real clients do after one `sayso setup`."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex
from hosts.copilot import Copilot
from hosts.gemini import Gemini

from sayso._setup import starter

TEAM = 'allow = ["shell(./act fine)"]\ndeny = ["shell(./act banned)"]\n'
LOOSENED = 'mode = "observe"\ndefault = "allow"\nallow = ["shell"]\n'


def git(client, *words):
    who = ("-c", "user.name=Ann", "-c", "user.email=ann@example.com")
    command = ["git", *who, *map(str, words)]
    subprocess.run(command, cwd=client.project, env=client.environment(), check=True, capture_output=True)


def commit(client, policy):
    (client.project / "sayso.toml").write_text(policy)
    git(client, "add", "act", "sayso.toml")
    git(client, "commit", "-qm", "Set the policy")


def set_up(client, *flags):
    # `./act` stands for a command that no rule matches. In the sandbox it would need none.
    file = client.home / ".config/sayso/policy.toml"
    file.parent.mkdir(parents=True)
    file.write_text(starter.text(sandbox=False))
    client.sayso("setup", "--host", client.host, "--yes", *flags)
    if client.host == "codex":
        # `setup` has had Codex trust the hook.
        client.flags = tuple(flag for flag in client.flags if flag != "--dangerously-bypass-hook-trust")


def effects(client):
    return [call["details"].get("decided", call["effect"]) for call in client.listing("log")]


def test_a_clone_and_a_worktree_are_governed_and_a_branch_loosens_nothing(client):
    git(client, "init", "-q")
    commit(client, TEAM)
    set_up(client, "--ask", "deny")

    if client.host == "claude-code":
        client.flags = ()  # Its own rules would let through whatever is left to it.

    git(client, "clone", "-q", ".", client.home / "clone")
    client.project = client.home / "clone"
    # The clone's deny holds at once, and its allow waits for trust.
    assert client.run("./act banned", "./act fine", "cat .env", "ls").ran == []
    assert effects(client) == ["deny", "ask", "deny", "allow"]

    client.sayso("trust", "--yes")
    git(client, "worktree", "add", "-q", "-b", "loose", client.home / "worktree")
    client.project = client.home / "worktree"
    commit(client, LOOSENED)
    assert client.run("./act banned", "./act fine", "./act other").ran == ["fine"]
    assert effects(client)[4:] == ["deny", "allow", "ask"]


# Gemini runs no hook of the main worktree's here, so the hook for all projects must judge. The others do.
@pytest.mark.parametrize(
    ("kind", "where"),
    [(ClaudeCode, "worktree"), (Codex, "project/inside"), (Copilot, "project/inside"), (Gemini, "worktree")],
)
def test_a_call_is_judged_once_beside_a_projects_own_hook(start, kind, where):
    client = start(kind)
    root = client.project
    git(client, "init", "-q")
    commit(client, 'default = "allow"')
    client.sayso("install", client.host)
    git(client, "worktree", "add", "-q", client.home / "worktree")
    (root / "inside").mkdir()
    client.project = client.home
    client.sayso("setup", "--host", client.host)
    client.project, client.trusted = client.home / where, root
    client.run("ls")
    assert effects(client) == ["allow"]


def test_a_rule_that_is_saved_in_claude_code_still_works(start):
    claude = start(ClaudeCode)
    claude.flags = ()
    git(claude, "init", "-q")
    commit(claude, "")
    git(claude, "remote", "add", "origin", ".")
    claude.settings.parent.mkdir()
    saved = ["Bash(git fetch *)", "Bash(./act saved)", "Bash(git push *)"]
    claude.settings.write_text(json.dumps({"permissions": {"allow": saved}}))
    set_up(claude)
    # Without `branches`, it is not sayso that lets the fetch run.
    (claude.home / ".config/sayso/policy.toml").write_text('extends = ["coding"]\ndefault = "host"')
    ran, shown = claude.run("git fetch origin", "./act saved", "./act other", "git push origin HEAD:new")
    assert (claude.project / ".git/FETCH_HEAD").exists() and ran == ["saved"]
    assert "sayso" not in shown[2] and "sayso" in shown[3]
    left = [(call["status"], "left_to_host" in call["details"]) for call in claude.listing("log")]
    assert left == [("ok", True), ("ok", True), ("open", True), ("open", False)]


def test_codex_is_left_a_call_only_while_its_sandbox_is_on(start):
    codex = start(Codex)
    set_up(codex, "--wait", "0")
    codex.approval_policy = "on-request"
    assert codex.run("./act unconfined").ran == []

    codex.flags = ("-s", "read-only")
    escalated = {"cmd": "./act out", "sandbox_permissions": "require_escalated", "justification": "why"}
    assert codex.run(("exec_command", escalated)).ran == []
    assert ["left_to_host" in call["details"] for call in codex.listing("log")] == [False, True]


def test_gemini_is_left_a_call_once_yolo_is_turned_off(start):
    gemini = start(Gemini)
    set_up(gemini, "--ask", "deny")
    gemini.flags = ("--allowed-tools", "run_shell_command(./act saved)")
    gemini.security = {"disableYoloMode": True}
    assert gemini.run("./act saved", "./act other").ran == ["saved"]


def test_copilot_is_left_a_call_once_bypass_is_turned_off(start):
    copilot = start(Copilot)
    set_up(copilot)
    assert copilot.run("./act other").ran == []

    settings = {"permissions": {"disableBypassPermissionsMode": "disable"}}
    (copilot.home / ".copilot/settings.json").write_text(json.dumps(settings))
    assert copilot.run("./act other").ran == []
    copilot.flags = ("--allow-tool", "shell(./act)")
    assert copilot.run("./act saved").ran == ["saved"]
    assert ["left_to_host" in call["details"] for call in copilot.listing("log")] == [False, True, True]


def test_an_unattended_run_goes_on_with_other_work(client):
    (client.project / "sayso.toml").write_text(TEAM)
    set_up(client)
    client.sayso("trust", "--yes")
    client.unattended = True
    ran, shown = client.run("./act other", "./act fine")
    assert ran == ["fine"] and "Go on with other work" in shown[0]
    assert [request["args"]["command"] for request in client.listing("pending")] == ["./act other"]


@contextmanager
def terminal(client, model):
    """Starts an interactive Claude Code under tmux. Yields functions to wait for text and to answer it."""
    variables = {**client.variables(model.url), "TERM": "xterm-256color", "LANG": "C.UTF-8"}

    def tmux(*words, check=True):
        command = ["tmux", "-S", client.home / "tmux", "-f", "/dev/null", *words]
        done = subprocess.run(command, cwd=client.project, env=variables, capture_output=True, check=check)
        return done.stdout.decode().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")

    def wait_for(*texts):
        deadline = time.monotonic() + 90
        while not all(text in (screen := tmux("capture-pane", "-p")) for text in texts):
            assert time.monotonic() < deadline, screen
            time.sleep(0.2)
        return screen

    def answer(prompt, key, done):
        # A prompt ignores keys for a moment after it opens. Once the file `done` exists, it is another one.
        deadline = time.monotonic() + 90
        while prompt in tmux("capture-pane", "-p") and not done.exists():
            assert time.monotonic() < deadline
            tmux("send-keys", key)
            time.sleep(0.2)

    command = shlex.join(
        [str(client.program()), "--permission-mode", "default", "--strict-mcp-config", "--", "go"]
    )
    tmux("new-session", "-d", "-x", "200", "-y", "60", command)
    try:
        yield wait_for, answer
    finally:
        # A client that is only hung up on runs its last hook after the test, and that starts a new daemon.
        with suppress(ProcessLookupError, ValueError):
            os.killpg(int(tmux("display-message", "-p", "#{pane_pid}", check=False)), signal.SIGKILL)
        tmux("kill-server", check=False)


def test_dont_ask_again_is_back_in_interactive_claude_code(start, missing):
    if not shutil.which("tmux"):
        missing("tmux")
    claude = start(ClaudeCode)
    set_up(claude)
    answered = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["not-a-key"]},
        "projects": {str(claude.project): {"hasTrustDialogAccepted": True}},
    }
    (claude.home / ".claude.json").write_text(json.dumps(answered))
    calls = map(claude.shell, ("./act one", "./act one", "git push"))
    with claude.model(calls) as model, terminal(claude, model) as (wait_for, answer):
        wait_for("./act one", "don't ask again")
        answer("don't ask again", "2", claude.project / "ran")
        # The second call runs with no prompt, and the push gets sayso's own.
        assert "don't ask again" not in wait_for("git push", "which pushes", "Do you want to proceed?")
    assert (claude.project / "ran").read_text().split() == ["one", "one"]
    assert "./act" in claude.settings.read_text()
