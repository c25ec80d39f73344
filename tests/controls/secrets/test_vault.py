import json
import os
import pty
import subprocess
import sys

import pytest

import sayso

pytestmark = pytest.mark.both_stores

POLICY = 'default = "allow"\n[secret.api]\nvault = true\ntools = "use"'
VALUE = "correct hörse battery"


def held(guard):
    got = []
    guard.tool(lambda key: got.append(key), name="use")(sayso.secret("api"))
    return got[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_set_list_and_remove_from_the_command_line(cli, make_guard, store_url, encoding):
    guard = make_guard(POLICY)
    done = cli(
        "secret",
        "set",
        "api",
        "--store",
        store_url,
        input=f"{VALUE}\r\n".encode(encoding),
        env={"SAYSO_STORE": "x://"},
    )
    assert done.returncode == 0 and held(guard) == VALUE
    listed = cli("secret", "list", "--json").stdout
    assert json.loads(listed).keys() == {"name", "time"}
    assert cli("secret", "remove", "api").returncode == 0
    assert cli("secret", "remove", "api").returncode == 2 and not guard.store.secrets()
    assert guard.store.verify().ok


@pytest.mark.parametrize(
    "words", [["api", "hunter2"], ["api=hunter2"], ["api", "--value", "hunter2"], ["api"]]
)
def test_a_value_is_never_taken_from_the_command_line_nor_empty(cli, make_guard, words):
    done = cli("secret", "set", *words)
    assert done.returncode == 2 and "hunter2" not in done.stdout + done.stderr
    assert not make_guard(POLICY).store.secrets()


def test_a_prompt_does_not_echo(make_guard, store_url):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "sayso", "secret", "set", "api", "--store", store_url]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ) as process:
        shown = b""
        while b"Value of api: " not in shown:
            shown += os.read(ours, 1000)
        os.write(ours, b"correct horse\n")
        assert process.wait(60) == 0
    shown += os.read(ours, 1000)
    os.close(ours), os.close(theirs)
    assert b"horse" not in shown and held(make_guard(POLICY)) == "correct horse"


def test_a_new_value_counts_at_once_and_needs_its_key(make_guard, monkeypatch):
    guard = make_guard(POLICY)
    for value in ("one", VALUE):
        guard.store.set_secret("api", value)
        assert held(guard) == value
    with pytest.raises(sayso.InputError, match="limit"):
        guard.store.set_secret("api", "x" * 70_000)
    monkeypatch.setenv("SAYSO_KEY", "b" * 32)
    with pytest.raises(sayso.Denied, match="another key"):
        held(guard)
