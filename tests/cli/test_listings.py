import json
import os
import pty
import re
import subprocess
import sys

import pytest

from sayso import Denied

SESSION = "51dca9e9-235a-498f-88db-b456e2c24200"


@pytest.fixture
def guard(make_guard):
    guard = make_guard('allow = ["refund"]')
    with guard.run(session=SESSION, agent="claude-code"):
        guard.tool(lambda order, note: 1, name="refund")("A1", "a long note " * 10)
        with pytest.raises(Denied):
            guard.tool(lambda: 1, name="another_tool_with_a_name_that_is_long")()
    return guard


@pytest.fixture
def on_terminal(store_url):
    """Gives the lines that a command shows at 80 columns."""

    def run(*arguments):
        ours, theirs = pty.openpty()
        env = {**os.environ, "SAYSO_STORE": store_url, "COLUMNS": "80", "TERM": "xterm"}
        with subprocess.Popen([sys.executable, "-m", "sayso", *arguments], stdout=theirs, env=env):
            os.close(theirs)
            shown = b""
            try:
                while chunk := os.read(ours, 65536):
                    shown += chunk
            except OSError:
                pass
        os.close(ours)
        return re.sub(r"\x1b\[[\d;]*m", "", shown.decode()).splitlines()

    return run


def test_the_id_that_log_shows_names_the_call_to_correct(guard, cli):
    shown = cli("log").stdout.split()[2]
    made = json.loads(cli("correct", shown, "--reason", "wrong order", "--json").stdout)
    assert made["step"] == next(iter(guard.store.calls())).id
    assert cli("correct", shown[1:], "--reason", "too short").returncode == 2


def test_listings_fit_a_terminal_and_keep_their_ids_whole(guard, on_terminal):
    call = next(iter(guard.store.calls()))
    correction = guard.store.correct(call.id, reason="the wrong customer " * 8, scope="this_persona")
    for arguments, id in [
        (["log"], call.id[-8:]),
        (["sessions"], SESSION),
        (["sessions", SESSION], call.id[-8:]),
        (["corrections"], correction.correction_id),
    ]:
        lines = on_terminal(*arguments)
        assert max(map(len, lines)) <= 80 and any(id in line for line in lines), lines


@pytest.mark.parametrize("command", ["log", "verify", "halt"])
def test_a_slip_in_the_stores_path_is_pointed_out(guard, cli, store_url, command):
    assert "there is no store at" in cli(command, "--store", "stat.db").stderr
    assert cli(command, "--store", store_url).stderr == ""
