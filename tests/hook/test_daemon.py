"""The daemon makes hooks faster and changes nothing else, whatever state it is in."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest

import sayso
from sayso import Store
from sayso._hook import running
from sayso._hook.warm_up import warm_up

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the daemon runs only on Linux")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

NOBODY = 65534
POLICY = """
default = "ask"
allow = ["shell(ls *)", "read", "write"]
deny = ["shell(rm *)", "read(~/private/**)"]
"""
SECRETS = 'default = "allow"\n[secret.one]\nenv = "TOKEN"\ntools = "*"\n'
# The installed line's program. It also notes when the hook's own process has to decide.
PROGRAM = """
import sys
sys.addaudithook(
    lambda event, args: event == "import" and args[0] == "sayso._hook.answer" and open("decided", "w").close()
)
from sayso.__main__ import main; main()
"""
QUEUE = ("--ask", "queue", "--wait", "60")


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def processes(daemon):
    """The ids of a daemon and its workers, leaving out those that have ended."""
    found = set()
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, session = file.read_bytes().rpartition(b")")[2].split()[:4]
            if int(session) == daemon and state != b"Z":
                found.add(int(file.parent.name))
    return found


def workers(daemon):
    return processes(daemon) - {daemon}


class Project:
    """A folder with a policy and a store, in which hooks run as a host would start them."""

    def __init__(self, folder, home, policy=POLICY):
        folder.mkdir()
        self.folder, self.policy, self.store = folder, folder / "sayso.toml", folder / "state" / "store.db"
        self.policy.write_text(policy)
        self.sockets = home / ".local/state/sayso/daemon"
        self.environment = {"HOME": str(home)}
        self.prelude = ""

    def line(self, *flags):
        options = ["--policy", "sayso.toml", "--store", str(self.store), *flags]
        return [sys.executable, "-EP", "-c", self.prelude + PROGRAM, "hook", "claude-code", *options]

    def start(self, given, *flags, tool="Bash", output=None, env=(), **options):
        event = {"session_id": "s", "cwd": str(self.folder), "tool_name": tool, "tool_response": output}
        event["hook_event_name"] = "PreToolUse" if output is None else "PostToolUse"
        event["tool_input"] = {"command": given} if isinstance(given, str) else given
        (self.folder / "decided").unlink(missing_ok=True)
        options |= dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {**self.environment, **dict(env)}
        hook = subprocess.Popen(self.line(*flags), cwd=self.folder, env=env, text=True, **options)
        hook.stdin.write(json.dumps(event))
        hook.stdin.close()
        hook.stdin = None
        return hook

    def run(self, *arguments, **options):
        return finish(self.start(*arguments, **options))

    def verdict(self, *arguments, **options):
        """The decision, and who made it."""
        return verdict_of(self.run(*arguments, **options)), self.decider()

    def decider(self):
        return "hook" if (self.folder / "decided").exists() else "daemon"

    def daemons(self):
        return [daemon.pid for daemon in running.find(str(self.sockets))]

    def start_daemon(self):
        assert self.run("ls")[0] == 0
        (daemon,) = self.daemons()
        return daemon

    def calls(self):
        with Store(self.store) as store:
            return list(store.calls())

    def held(self):
        """Start a call that waits for approval. Returns its hook and its request."""
        hook = self.start("make", *QUEUE)
        with Store(self.store) as store:
            return hook, until(store.pending)[0]

    def approve(self, request):
        with Store(self.store) as store:
            store.approve(request.id)


def finish(hook):
    output, errors = hook.communicate(timeout=60)
    return hook.returncode, output, errors


def verdict_of(response):
    status, output, errors = response
    assert status == 0, errors
    return json.loads(output)["hookSpecificOutput"]["permissionDecision"]


@pytest.fixture
def project(tmp_path, home):
    return Project(tmp_path / "project", home)


@pytest.fixture
def daemon(project):
    """The id of a running daemon. The call that started it is in the project's store."""
    return project.start_daemon()


def test_the_first_hook_decides_by_itself_and_later_ones_use_the_daemon(project, cli):
    assert "No daemon" in cli("daemon", "status").stdout
    assert project.verdict("ls") == ("allow", "hook")
    status = json.loads(cli("daemon", "status", "--json").stdout)
    assert (status["version"], status["workers"]) == (sayso.__version__, 0) and status["memory"] > 1e6
    for command, expected in (("ls", "allow"), ("rm x", "deny"), ("make", "ask")):
        assert project.verdict(command) == (expected, "daemon")
    assert len(workers(status["pid"])) == 1 and len(project.calls()) == 4

    assert str(status["pid"]) in cli("daemon", "stop").stdout
    until(lambda: not processes(status["pid"]))
    assert list(project.sockets.iterdir()) == []
    assert "No daemon" in cli("daemon", "stop").stdout


def test_it_can_be_turned_off(project):
    off = {"SAYSO_DAEMON": "0"}
    assert project.verdict("ls", env=off) == ("allow", "hook")
    assert not project.sockets.exists()
    project.start_daemon()
    assert project.verdict("ls", env=off) == ("allow", "hook")


@pytest.mark.parametrize("env", [{}, {"SAYSO_DAEMON": "0"}], ids=["daemon", "alone"])
def test_a_half_written_policy_loosens_nothing(project, env):
    team = project.folder / "team.toml"
    team.write_text('ask = ["fetch"]\ndeny = ["shell(rm *)"]')
    (project.folder / "unused.toml").touch()
    project.policy.write_text('extends = ["team.toml", "unused.toml"]\ndefault = "allow"')
    assert [project.verdict(command, env=env)[0] for command in ("ls", "rm x")] == ["allow", "deny"]
    with team.open("w") as writer:
        print('ask = ["fetch"]', file=writer, flush=True)
        assert "team.toml: is still being written" in project.run("rm x", env=env)[1]
    team.write_text("")
    assert "team.toml: has been emptied" in project.run("rm x", env=env)[1]
    team.write_text("# No rules.")
    assert project.verdict("rm x", env=env)[0] == "allow"


def test_replies_warnings_and_failures_are_the_same_without_it(project, daemon):
    project.policy.write_text(POLICY + '[[check]]\non = "output"\ndetect = ["secrets"]\naction = "mask"')
    cases = [
        {"given": "ls é; rm \u202e"},
        {"given": {}},
        {"given": "ls never-begun", "output": "ghp_" + "a1B2" * 9},
        {"given": {"file_path": "big", "content": "x" * 2**21}, "tool": "Write"},
        {"given": {"file_path": "~/private/a"}, "tool": "Read"},
        {"given": {"file_path": "/dev/stderr", "content": ""}, "tool": "Write"},
    ]
    for case in cases:
        response = project.run(**case)
        assert project.decider() == "daemon"
        assert response == project.run(**case, env={"SAYSO_DAEMON": "0"})
    assert project.run("ls", "--ask", "x")[0] == 2


def test_the_installed_line_uses_it(project, cli):
    assert cli("install", "claude-code").returncode == 0
    assert not project.sockets.exists()
    settings = json.loads((project.folder / ".claude/settings.local.json").read_text())
    line = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    project.line = lambda: ["/bin/sh", "-c", line]
    daemon = project.start_daemon()
    assert verdict_of(project.run("rm x")) == "deny" and len(workers(daemon)) == 1


def test_hooks_that_race_start_one_daemon_and_keep_to_a_limit(project):
    project.policy.write_text(POLICY + "[[limit]]\ncalls = 7")
    verdicts = []
    for _ in range(2):
        hooks = [project.start(f"ls {n}") for n in range(6)]
        verdicts += [verdict_of(finish(hook)) for hook in hooks]
        (daemon,) = project.daemons()
    assert (verdicts.count("allow"), verdicts.count("deny"), len(project.calls())) == (7, 5, 12)
    until(lambda: len(workers(daemon)) <= 4)


def test_it_holds_nothing_of_the_hosts(project):
    reader, writer = os.pipe()
    project.run("ls", pass_fds=[writer], env={"TOKEN": "a-secret-of-the-hosts"})
    os.close(writer)
    (daemon,) = project.daemons()
    os.set_blocking(reader, False)
    assert os.read(reader, 1) == b""
    os.close(reader)
    assert Path(f"/proc/{daemon}/environ").read_bytes() == b""
    assert project.verdict("ls") == ("allow", "daemon")
    until(lambda: {os.readlink(f"/proc/{pid}/cwd") for pid in processes(daemon)} == {"/"})


def test_it_leaves_nothing_after_its_idle_time(project):
    project.prelude = "from sayso._hook import launch; launch.IDLE_SECONDS = 3"
    daemon = project.start_daemon()
    project.prelude = ""
    assert project.verdict("ls") == ("allow", "daemon") and workers(daemon)
    until(lambda: not processes(daemon))
    assert list(project.sockets.iterdir()) == []


def test_it_ends_when_its_folder_is_removed(project, daemon):
    shutil.rmtree(project.sockets)
    until(lambda: not processes(daemon))


def test_two_projects_have_their_own_policies_and_stores(project, daemon, tmp_path, home):
    other = Project(tmp_path / "other", home, 'allow = ["shell(rm *)"]\ndeny = ["shell(ls *)"]')
    for _ in range(2):
        assert project.verdict("ls") == ("allow", "daemon")
        assert other.verdict("ls") == ("deny", "daemon")
    assert (len(project.calls()), len(other.calls())) == (3, 2)


def test_two_environments_have_their_own_secrets(project, daemon):
    project.policy.write_text(SECRETS)
    first, second = "first-plain-words", "second-plain-words"
    for own, foreign in ((first, second), (second, first), (first, second)):
        _, output, _ = project.run("ls", output=f"{own} {foreign}", env={"TOKEN": own})
        assert project.decider() == "daemon" and own not in output and foreign in output
    assert project.run("ls", output=f"{first} {second}")[1] == ""


def test_a_secrets_file_is_read_for_each_call(project, daemon):
    project.policy.write_text(SECRETS.replace('env = "TOKEN"', 'file = "token"'))
    for value in ("first-plain-words", "second-plain-words"):
        (project.folder / "token").write_text(value)
        _, output, _ = project.run("ls", output=f"it is {value}")
        assert project.decider() == "daemon" and "it is" in output and value not in output


def test_a_policys_command_gets_the_hooks_environment_and_umask(project, daemon):
    command = json.dumps(["/bin/sh", "-c", 'echo "$WHO $(umask)" > told'])
    project.policy.write_text(f'default = "ask"\n[[notify]]\ncommand = {command}\non = "waiting"')
    for who, umask in (("ann", 0o027), ("bob", 0o027), ("bob", 0o002)):
        flags = ("--ask", "queue", "--wait", "0")
        assert project.verdict(f"make {who}{umask}", *flags, env={"WHO": who}, umask=umask)[1] == "daemon"
        assert (project.folder / "told").read_text() == f"{who} {umask:04o}\n"


def test_an_edit_to_the_policy_holds_from_the_next_call(project, daemon):
    assert project.verdict("ls") == ("allow", "daemon")
    project.policy.write_text('deny = ["shell"]')
    assert project.verdict("ls") == ("deny", "daemon")
    project.policy.write_text(POLICY + "alow = []")
    assert project.verdict("ls") == ("deny", "daemon")
    project.policy.write_text(POLICY)
    assert project.verdict("ls") == ("allow", "daemon")


@pytest.mark.parametrize("in_place", [False, True])
def test_a_store_that_was_put_back_from_a_backup_is_the_one_used(project, daemon, tmp_path, in_place):
    with Store(tmp_path / "backup.db") as store:
        store.halt("from the backup")
    assert project.verdict("ls") == ("allow", "daemon")
    if not in_place:
        project.store.unlink()
    shutil.copy(tmp_path / "backup.db", project.store)
    assert "from the backup" in project.run("ls")[1] and project.decider() == "daemon"
    with Store(project.store) as store:
        assert store.verify().ok and len(list(store.calls())) == 1


@pytest.mark.parametrize("decider", ["daemon", "hook"])
def test_once_a_hook_has_answered_the_store_is_whole_in_one_file(project, daemon, tmp_path, decider):
    assert project.verdict("ls", env={"SAYSO_DAEMON": "0"} if decider == "hook" else {}) == ("allow", decider)
    with Store(shutil.copy(project.store, tmp_path / "copy.db")) as copy:
        assert len(list(copy.calls())) == 2 and copy.verify().ok
    assert sorted(os.listdir(project.store.parent)) == ["store.db", "store.db-files"]


def test_a_dead_daemon_is_replaced(project, daemon):
    os.kill(daemon, signal.SIGKILL)
    until(lambda: not processes(daemon))
    assert project.verdict("rm x") == ("deny", "hook")
    assert project.daemons() not in ([], [daemon])
    assert project.verdict("rm x") == ("deny", "daemon")


def test_a_hung_daemon_is_passed_over_and_never_decides_the_call_later(project, daemon):
    os.kill(daemon, signal.SIGSTOP)
    assert project.verdict("ls") == ("allow", "hook")
    os.kill(daemon, signal.SIGCONT)
    assert project.verdict("ls") == ("allow", "daemon")
    assert len(project.calls()) == 3


def test_a_hung_daemon_can_be_stopped(project, daemon, cli):
    os.kill(daemon, signal.SIGSTOP)
    assert str(daemon) in cli("daemon", "stop").stdout
    until(lambda: not processes(daemon))


def test_a_worker_that_hangs_mid_call_blocks_the_call_at_its_deadline(project, daemon):
    hook, _ = project.held()
    (worker,) = workers(daemon)
    os.kill(worker, signal.SIGSTOP)
    try:
        hook.send_signal(signal.SIGALRM)  # This is how the deadline arrives, without the wait for it.
        status, output, errors = finish(hook)
    finally:
        os.kill(worker, signal.SIGCONT)
    assert (status, output) == (2, "") and "in time" in errors
    until(lambda: not workers(daemon))


def test_the_deadline_counts_from_the_hooks_start(project, daemon):
    # This hook's clock says that it started 19 seconds before the 20 that it has, and its event never comes.
    project.prelude = "import time; clock = time.monotonic; early = [19]\n"
    project.prelude += "time.monotonic = lambda: clock() - (early.pop() if early else 0)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    for switch, decider in (("1", "daemon"), ("0", "hook")):
        env = {**project.environment, "SAYSO_DAEMON": switch}
        (project.folder / "decided").unlink(missing_ok=True)
        with subprocess.Popen(project.line(), cwd=project.folder, env=env, **pipes) as hook:
            assert hook.wait(15) == 2 and b"in time" in hook.stderr.read()
        assert project.decider() == decider


def test_a_worker_killed_mid_call_blocks_the_call_and_nobody_decides_it_again(project, daemon):
    hook, request = project.held()
    (worker,) = workers(daemon)
    os.kill(worker, signal.SIGKILL)
    project.approve(request)
    status, output, errors = finish(hook)
    assert (status, output, project.decider()) == (2, "", "daemon") and "ended before it answered" in errors
    # The approval is unspent, and is good for exactly one call.
    flags = ("--ask", "queue", "--wait", "0")
    assert [project.verdict("make", *flags)[0] for _ in range(2)] == ["allow", "deny"]


def test_a_call_under_way_outlives_its_daemon(project, daemon, cli):
    hook, request = project.held()
    assert str(daemon) in cli("daemon", "stop").stdout
    project.approve(request)
    assert verdict_of(finish(hook)) == "allow"
    until(lambda: not processes(daemon))


def test_a_killed_hook_ends_its_worker_and_spends_no_approval(project, daemon):
    hook, request = project.held()
    assert project.verdict("ls") == ("allow", "daemon")  # A waiting call holds up no other.
    before = workers(daemon)
    hook.kill()
    finish(hook)
    until(lambda: len(workers(daemon)) == len(before) - 1)
    project.approve(request)
    assert project.verdict("make", *QUEUE) == ("allow", "daemon")


def test_each_installation_has_its_own_daemon_until_its_code_changes(project, daemon, tmp_path):
    copy = tmp_path / "other" / "sayso"
    shutil.copytree(Path(sayso.__file__).parent, copy)
    project.prelude = f"import sys; sys.path.insert(0, {str(copy.parent)!r})"
    assert project.verdict("ls") == ("allow", "hook")
    (other,) = set(project.daemons()) - {daemon}
    assert project.verdict("ls") == ("allow", "daemon")

    with (copy / "__init__.py").open("a") as file:
        file.write('__version__ = "99"\n')
    assert project.verdict("ls") == ("allow", "hook")
    until(lambda: not processes(other))
    assert {found.version for found in running.find(str(project.sockets))} == {sayso.__version__, "99"}


def test_a_hook_under_other_limits_does_not_use_the_daemon(project, daemon):
    project.prelude = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))"
    assert project.verdict("ls") == ("allow", "hook")
    assert workers(daemon) == set()


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda path: path.chmod(0o777), id="open to others"),
        pytest.param(lambda path: os.chown(path, NOBODY, -1), id="another user's", marks=as_root),
        pytest.param(lambda path: path.symlink_to(path.rename(path.with_name("moved"))), id="a link"),
    ],
)
@pytest.mark.parametrize("part", ["folder", "socket"])
def test_a_folder_or_socket_that_is_not_the_users_alone_is_not_used(project, daemon, part, spoil):
    try:
        os.kill(daemon, signal.SIGSTOP)  # It would otherwise notice, and end.
        spoil(project.sockets if part == "folder" else next(project.sockets.glob("*.sock")))
        project.prelude = "import sys; sys.addaudithook(lambda event, _: event == 'socket.connect' and 1 / 0)"
        assert project.verdict("rm x") == ("deny", "hook")
    finally:
        os.kill(daemon, signal.SIGKILL)


@as_root
def test_another_users_process_behind_the_socket_is_told_nothing(project, daemon, monkeypatch):
    name = next(project.sockets.glob("*.sock")).name
    monkeypatch.chdir(project.sockets)
    running.stop(str(project.sockets))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        os.chmod(name, 0o600)
        os.seteuid(NOBODY)  # A listener's credentials are those that it had when it began to listen.
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        assert project.verdict("rm x") == ("deny", "hook")
        listener.settimeout(5)
        with listener.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_an_agent_may_see_the_daemon_but_not_touch_it(project, daemon):
    project.policy.write_text('default = "allow"')
    address = next(project.sockets.glob("*.sock"))
    for command in (f"rm {address}", f"mv x {project.sockets}/a.sock", "sayso daemon stop"):
        assert project.verdict(command) == ("deny", "daemon")
    assert project.verdict("sayso daemon status") == ("allow", "daemon")


def test_a_worker_keeps_its_connection_to_postgres_and_outlasts_its_loss(
    project, postgres_server, postgres_url
):
    project.store = postgres_url
    daemon = project.start_daemon()
    assert project.verdict("ls") == ("allow", "daemon")
    before = workers(daemon)
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        others = "pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        assert connection.execute(f"SELECT pg_terminate_backend(pid) FROM {others}").fetchall()
    assert project.verdict("ls") == ("allow", "daemon")
    assert (workers(daemon), len(project.calls())) == (before, 3)


def test_the_warm_up_reaches_real_decisions_and_leaves_no_file(tmp_path):
    responses = warm_up(str(tmp_path))
    assert [verdict_of(response) for response in responses[::2]] == ["allow", "allow", "ask"]
    assert list(tmp_path.iterdir()) == []
