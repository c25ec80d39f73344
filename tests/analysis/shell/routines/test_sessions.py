"""The routines that depend on what the session has done."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from sayso._analysis.shell.routines.session import Session
from sayso._http.server import listen
from sayso._model.call import Call
from sayso._policy.load import load_policy

pytestmark = pytest.mark.both_stores


@pytest.fixture
def agent(guard, project, monkeypatch):
    monkeypatch.chdir(project)

    class Agent:
        def run(self, command, session="one", does=lambda: None):
            """Record a command. `does` stands in for the shell."""
            time.sleep(0.03)
            with guard.run(session=session):
                guard.tool(lambda command: does(), name="shell")(command)

        def decide(self, command, session="one"):
            with guard.run(session=session):
                return guard.decide("shell", {"command": command}, cwd=project, workspace=project)

    return Agent()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("docker compose up", "compose.yaml"),
        ("docker compose stop", "compose.override.yaml"),
        ("npm install", "package.json"),
        ("npm ci", "package-lock.json"),
        ("npm ci", ".npmrc"),
        ("pnpm install", "src/package.json"),
        ("cd src && yarn", "package.json"),
        ("uv sync", "uv.lock"),
        ("pip install -e .", "setup.py"),
        ("pip install -r requirements.txt", "src/base.txt"),
    ],
)
def test_a_file_that_changed_during_the_session_asks(agent, project, command, name):
    (project / "requirements.txt").write_text("-r src/base.txt\n")
    (project / "src/base.txt").touch()
    agent.run("ls", does=lambda: (project / "node_modules/package.json").touch())
    assert agent.decide(command).effect == "allow"
    (project / name).write_text("{}")
    os.utime(project / name, (1, 1))
    decision = agent.decide(command)
    assert decision.effect == "ask" and f"{name}, and that changed during this session" in decision.reason
    agent.run("ls", session="two")
    assert agent.decide(command, session="two").effect == "allow"


def test_a_lock_file_that_the_session_deleted_asks(agent, project):
    agent.run("rm package-lock.json", does=(project / "package-lock.json").unlink)
    assert "deleted" in agent.decide("npm install").reason


def test_in_the_sandbox_a_changed_manifest_installs_but_a_changed_compose_file_asks(project):
    (project / "sayso.toml").write_text('extends = ["coding", "packages", "containers"]')
    policy = load_policy(str(project / "sayso.toml"))
    commands = ("npm ci", "echo {} > package.json && npm i", "docker compose up")
    calls = [Call("shell", {"command": it}, cwd=str(project)) for it in commands]
    *installs, compose = (policy.decide(call, session=Session(began=0, confined=True)) for call in calls)
    assert all("routine-packages" in [rule.id for rule in it.rules] for it in installs)
    assert [it.effect for it in (*installs, compose)] == ["allow", "allow", "ask"]


def test_saysos_own_server_asks_on_any_port(agent):
    with listen("127.0.0.1", 0) as own, socket.create_server(("127.0.0.1", 0)) as other:
        assert "sayso's own server" in agent.decide(f"curl localhost:{own.getsockname()[1]}").reason
        assert agent.decide(f"curl localhost:{other.getsockname()[1]}").effect == "allow"


def test_only_the_sessions_own_dev_server_may_be_ended(agent, project, tmp_path):
    started = []

    def start(folder, *words):
        process = subprocess.Popen(
            [sys.executable, "-u", *words], cwd=folder, stdout=subprocess.PIPE, text=True
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        started.append((process.pid, process.stdout.readline().split()[5]))

    serve = ["-m", "http.server", "0", "--bind", "127.0.0.1", "-d"]
    mark = f"site{os.getpid()}"
    with ExitStack() as stack:
        agent.run(f"python {' '.join(serve)} {mark}-a &", does=lambda: start(project, *serve, f"{mark}-a"))
        start(tmp_path, *serve, f"{mark}-b")
        start(project, "-c", "import time; print(*range(6)); time.sleep(60)")
        (own, port), (foreign, foreign_port), (no_server, _) = started
        allowed = [
            f"kill {own}",
            f"kill -9 $(lsof -ti:{port})",
            f"lsof -ti :{port} 2>/dev/null | xargs kill -9",
        ]
        allowed += [f"pkill -f {mark}-a", f"kill $(pgrep -f {mark}-a)", f"fuser -k {port}/tcp"]
        assert [it for it in allowed if agent.decide(it).effect != "allow"] == []
        asked = [f"kill {own} {foreign}", f"kill {no_server}", f"kill {os.getpid()}", f"pkill -f {mark}"]
        asked += [f"lsof -ti:{foreign_port} | xargs kill", f"kill -9 -{own}"]
        assert [it for it in asked if agent.decide(it).effect != "ask"] == []
        agent.run("ls", session="two")
        assert agent.decide(f"kill {own}", session="two").effect == "ask"
        # Unless it is told to list only listeners, lsof lists a port's clients too.
        stack.enter_context(socket.create_connection(("127.0.0.1", int(port))))
        assert agent.decide(f"kill $(lsof -ti:{port})").effect == "ask"
        assert agent.decide(f"kill $(lsof -ti:{port} -sTCP:LISTEN)").effect == "allow"
