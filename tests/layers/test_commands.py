"""`check`, `test`, `doctor`, `usage` and `trust`, as a person runs them."""

import json
import os
import pty
import subprocess
import sys

import pytest

USER = 'extends = ["coding"]\n'


def test_check_names_the_layer_that_decided(desk, cli):
    desk.write(managed='deny = ["shell(make a)"]', user=USER, project='ask = ["shell(ls *)"]')
    desk.write(local='allow = ["shell(make b)"]')
    desk.trust()
    calls = [{"tool": "shell", "args": {"command": it}} for it in ("make a", "make b", "ls", "pwd", "make c")]
    done = cli("check", "--json", "--file", "-", input="\n".join(map(json.dumps, calls)))
    assert [(row["effect"], row["layer"]) for row in map(json.loads, done.stdout.splitlines())] == [
        *(("deny", "managed"), ("allow", "local"), ("ask", "project"), ("allow", "user"), ("ask", "user"))
    ]
    assert "Decided by the user layer" in cli("check", "--shell", "make c").stdout
    alone = json.loads(cli("check", "--json", "--shell", "make b", "--policy", "sayso.toml").stdout)
    assert alone["effect"] == "deny" and "layer" not in alone


def test_commands_say_what_waits_until_it_is_trusted(desk, cli):
    desk.write(
        user=USER + "[[limit]]\nid = 'mine'\ncalls = 5",
        project='allow = ["a"] # \u202e\n[[test]]\ntool = "a"\nexpect = "allow"\n',
    )
    tested = cli("test")
    assert tested.returncode == 1 and "waits for `sayso trust`" in tested.stdout
    assert "decided by the user layer" in tested.stdout
    assert "waits for `sayso trust`" in cli("doctor").stdout
    assert "`sayso trust`" in desk.hook("make x")[1]

    refused = cli("trust", input="y\n")
    assert refused.returncode == 1 and "--yes" in refused.stderr
    assert '+allow = ["a"]' in refused.stdout and "\u202e" not in refused.stdout
    assert desk.effect("a") == "ask"

    assert cli("trust", "--yes").returncode == 0
    doctor = cli("doctor")
    assert doctor.returncode == 0 and "trust" not in doctor.stdout.replace(str(desk.root), "")
    assert "The project layer is" in doctor.stdout and "tests passed: 1" in doctor.stdout
    assert "sayso trust" not in desk.hook("make x")[1]
    assert "mine" in cli("usage").stdout


@pytest.mark.parametrize(("answer", "effect"), [(b"y\n", "allow"), (b"\n", "ask")])
def test_trust_asks_at_a_terminal(desk, answer, effect):
    desk.write(user=USER, project='allow = ["a"]')
    terminal, theirs = pty.openpty()
    os.write(terminal, answer)
    command = [sys.executable, "-m", "sayso", "trust"]
    subprocess.run(command, stdin=theirs, cwd=desk.root, capture_output=True, timeout=60)
    os.close(terminal)
    os.close(theirs)
    assert desk.effect("a") == effect


def test_a_broken_file_is_named_and_never_accepted(desk, cli):
    desk.write(user=USER, project='\nalow = ["a"]')
    for command in (["trust", "--yes"], ["test"], ["doctor"], ["allow", "b"]):
        done = cli(*command)
        assert done.returncode and f"{desk.paths['project']}:2" in done.stdout + done.stderr, command
    assert not desk.paths["local"].exists()


def test_a_project_with_a_hook_for_one_file_keeps_that_file(desk, cli):
    desk.write(user=USER, project='default = "ask"\nallow = ["a"]')
    assert cli("install", "claude-code").returncode == 0
    assert cli("check", "a").stdout.startswith("allow")
    assert "--project" in cli("allow", "b").stderr
    assert cli("allow", "--project", "b").returncode == 0
    assert cli("check", "b").stdout.startswith("allow")
