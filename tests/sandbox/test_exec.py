"""`sayso exec`, `guard.shell` and a session's verify command."""

import subprocess
import sys

import pytest
from sandbox.scratch import CODING, eventually, free_port, write
from sandbox.test_network import answers

from sayso import InputError

TOKEN = "ghp_" + "aB3" * 12


@pytest.fixture
def execute(box):
    def run(command, *flags, **options):
        words = [sys.executable, "-m", "sayso", "exec", "--shell", command, *flags]
        return subprocess.run(
            words, cwd=box.project, capture_output=True, timeout=60, **{"input": b"", **options}
        )

    return run


def test_exec_passes_on_the_commands_input_output_and_status(box, execute):
    write(box.project / "script.sh", "cat; echo $SAYSO_CONFINED >&2; exit 3")
    done = execute("sh script.sh", input=b"\xff\x00in")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"\xff\x00in", b"1\n")
    (call,) = box.calls("shell")
    assert (call.status, call.details["confined"], call.result["exit_code"]) == ("failed", True, 3)
    assert list((box.home / ".local/state/sayso/sandbox/sessions").iterdir()) == []


def test_exec_runs_nothing_that_is_refused(box, execute):
    for command in ("touch ran; cat .env", "touch ran; git push"):
        done = execute(command)
        assert (done.returncode, done.stdout) == (126, b"") and done.stderr.startswith(b"sayso: ")
    assert not (box.project / "ran").exists()


def test_exec_masks_output_and_needs_no_sandbox(box, execute):
    box.govern(CODING + '[[check]]\ndetect = ["secrets"]\non = "output"\naction = "mask"', sandbox="")
    (box.project / "notes").write_bytes(b"\xff " + TOKEN.encode())
    done = execute("cat notes; cat notes >&2")
    assert done.stdout == done.stderr and done.stdout.startswith(b"\xff ") and b"aB3" not in done.stdout


def test_execs_of_one_session_share_a_network_until_it_is_ended(box, execute, cli):
    box.govern('extends = ["coding", "localhost"]')
    port = free_port()
    write(box.project / "ask.sh", f"curl -s http://localhost:{port}/README.md")
    execute(f"{sys.executable} -m http.server -b 127.0.0.1 {port} > log 2>&1 &", "--session", "night/1")
    eventually(lambda: answers(port))
    assert execute("sh ask.sh", "--session", "night/1").stdout == b"hello\n"

    end = ("exec", "--end", "--store", box.guard.store.location, "--session")
    assert cli(*end, "day", cwd=box.project).returncode == 2 and answers(port)
    assert cli(*end, "night/1", cwd=box.project).returncode == 0 and not answers(port)
    assert box.guard.store.session("night/1").status == "complete"


def test_a_command_past_its_time_is_ended_with_its_children(box):
    with pytest.raises(InputError):
        box.run("true", timeout=0)
    assert box.script("kill -TERM $$").returncode == -15
    with pytest.raises(subprocess.TimeoutExpired):
        box.script("sleep 61 & sleep 62", timeout=1)
    eventually(lambda: "sleep 6" not in box.ok("ps ax"))


def test_verify_is_confined_and_leaves_nothing_running(box):
    box.govern('extends = ["coding", "localhost"]')
    port = free_port()
    write(box.project / ".env", "hunter2")
    write(box.project / "verify.sh", f"{sys.executable} -m http.server -b 127.0.0.1 {port} & cat .env")
    with box.guard.session(task="Mend it", cwd=box.project, verify="sh verify.sh") as session:
        report = session.finish("Done")
    assert "exited with code 1" in report and "ran in the sandbox" in report and "hunter2" not in report
    assert not answers(port) and box.calls("shell")[0].details["confined"]


def test_review_lists_what_confined_code_asked_for_and_a_backtest_finds_no_change(box, cli):
    box.script("curl -s http://other.test/")
    store = ("--store", box.guard.store.location)
    assert "other.test" in cli("review", "s1", *store, cwd=box.project).stdout
    assert "script.sh" not in cli("backtest", "sayso.toml", *store, cwd=box.project).stdout
    box.govern(CODING, sandbox="")
    assert "script.sh" in cli("backtest", "sayso.toml", *store, cwd=box.project).stdout
