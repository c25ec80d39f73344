"""The names, ids and lines that a release has left in stores and settings still mean the same."""

import base64
import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from released import write_pins

from sayso import BudgetExceeded, RateLimited, SaysoError

HERE = Path(__file__).parent
PINS = json.loads((HERE / "pins-1.json").read_text())
EVENTS = {
    "claude-code": ("PreToolUse", "Bash"),
    "codex": ("PreToolUse", "Bash"),
    "gemini": ("BeforeTool", "run_shell_command"),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAYSO_KEY", write_pins.KEY)
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "store.db").write_bytes(gzip.decompress((HERE / "pins-1.db.gz").read_bytes()))
    return folder


@pytest.fixture
def opened(folder):
    guard, tools, ran = write_pins.open_guard(folder)
    with guard:
        yield guard, tools, ran


def described(error):
    return type(error), error.args, vars(error)


def test_replay_copies_find_saysos_own_classes(opened):
    guard, tools, ran = opened
    with guard.run("run-1", replay=True):
        assert [tools["echo"](n) for n in range(len(write_pins.VALUES))] == write_pins.VALUES
        for n, expected in enumerate(write_pins.ERRORS):
            with pytest.raises(SaysoError) as raised:
                tools["fail"](n)
            assert described(raised.value) == described(expected)
    assert ran == []


def test_pickles_load(opened):
    store = opened[0].store
    loaded = pickle.loads(base64.b64decode(PINS["pickle"]))
    assert loaded["values"] == write_pins.VALUES
    expected = write_pins.ERRORS + write_pins.INTERRUPTIONS
    assert list(map(described, loaded["errors"])) == list(map(described, expected))
    _, call, verification, _, standing, halt, correction, token, session, _ = loaded["reports"]
    assert verification.ok and call == next(store.calls())
    assert ([standing], [halt], [token]) == (store.standing(), store.halts(), store.tokens())
    assert ([correction], session) == (store.corrections(), store.session("session-1"))


@pytest.mark.parametrize("unit", write_pins.UNITS)
def test_a_limit_keeps_what_was_used(opened, unit):
    guard, tools, _ = opened
    with guard.run(tenant="acme"), pytest.raises(RateLimited if unit == "rate" else BudgetExceeded):
        tools[f"use_{unit}"](5)
    with guard.run(tenant="other"):
        assert tools[f"use_{unit}"](4)


def test_a_counted_subagent_stays_counted(opened):
    guard, tools, _ = opened
    with guard.run("parent"):
        with guard.run("child", agent="first"):
            assert tools["subtask"]() == "done"
        with guard.run(agent="second"), pytest.raises(BudgetExceeded):
            tools["subtask"]()


def test_rules_keep_the_ids_that_standing_approvals_name(opened, folder):
    guard = opened[0]
    assert write_pins.rule_ids(guard, folder) == PINS["rule_ids"]
    write_pins.hook(
        folder, "PreToolUse", "PowerShell", "new", "--ask", "queue", "--wait", "0", session_id="s2"
    )
    guard.store._database.clock = None
    (request,) = (it for it in guard.store.pending() if it.session == "s2")
    assert [rule["id"] for rule in request.rules] == PINS["doubt_rule_ids"]


def test_a_call_that_the_release_began_is_finished(opened, folder):
    store = opened[0].store
    done = write_pins.hook(folder, "PostToolUse", "mcp__notes__add", "half-done", tool_response="x" * 700)
    assert (done.stdout, done.stderr) == ("", "")
    assert [call.status for call in store.calls(tool="notes.add")] == ["ok"]
    (used,) = (it.used for it in store.usage(folder / "sayso.toml") if it.key == "s1")
    assert 700 < used < 800 and store.verify().ok


def test_a_begun_call_carries_the_same_keys(opened, folder):
    write_pins.hook(folder, "PreToolUse", "mcp__notes__add", "new")
    assert write_pins.carried_keys(folder) == PINS["carried"]


@pytest.mark.parametrize("host", write_pins.HOSTS)
@pytest.mark.parametrize("daemon", [False, True] if sys.platform == "linux" else [False])
def test_a_released_hook_line_judges_and_can_be_removed(opened, folder, host, daemon, cli, monkeypatch):
    if daemon:
        monkeypatch.delenv("SAYSO_DAEMON")
    text = PINS["settings"][host].replace("{python}", sys.executable).replace("{project}", str(folder))
    file = folder / write_pins.HOSTS[host]
    file.parent.mkdir()
    file.write_text(text)
    event, tool = EVENTS[host]
    line = json.loads(text)["hooks"][event][0]["hooks"][0]["command"]
    for command in ("cat .env", "git status"):
        payload = {"session_id": host, "cwd": str(folder), "hook_event_name": event, "tool_name": tool}
        payload["tool_input"] = {"command": command}
        options = {"cwd": folder, "env": os.environ, "capture_output": True, "text": True, "check": True}
        reply = subprocess.run(line, shell=True, input=json.dumps(payload), **options).stdout
        assert ('"deny"' in reply) == (command == "cat .env")
        if daemon:
            # The first call starts the daemon, and the second is answered by a worker.
            assert json.loads(cli("daemon", "status", "--json").stdout)["workers"] == (command != "cat .env")
    assert [call.effect for call in opened[0].store.calls(session=host)] == ["deny", "allow"]
    subprocess.run([sys.executable, "-m", "sayso", "uninstall", host], **options)
    assert not file.exists() or "sayso" not in file.read_text()
