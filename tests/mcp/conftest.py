import json
import os
import queue
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from sayso import Store

SERVERS = Path(__file__).parent / "servers"
PEERS = Path(os.environ.get("SAYSO_TEST_MCP_PEERS", "nowhere")).absolute()
STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def store(store_url):
    with Store(store_url) as opened:
        yield opened


def until(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@pytest.fixture(name="until")
def until_fixture():
    """Call with a function; gives its first true result."""
    return until


@pytest.fixture
def peers(missing):
    """Call with a program's name; gives the command that runs it."""

    def command(name):
        if (program := PEERS / "python" / "bin" / name).exists():
            return [str(program)]
        if not (program := PEERS / "node_modules" / ".bin" / name).exists():
            missing(f"{name} (.ci/mcp-peers, and SAYSO_TEST_MCP_PEERS)")
        return [str(node) if (node := PEERS / "node" / "bin" / "node").exists() else "node", str(program)]

    return command


@pytest.fixture
def serving(tmp_path):
    """Call with a command that says where it listens; gives the URL."""
    started = []

    def start(*command):
        log = tmp_path / f"stderr-{len(started)}"
        with log.open("w") as file:
            started.append(process := subprocess.Popen(list(map(str, command)), stderr=file))

        def url():
            assert process.poll() is None, log.read_text()
            return re.search(r"listening at (\S+)\n", log.read_text())

        return until(url)[1]

    yield start
    for process in reversed(started):
        process.terminate()
        process.wait(30)
    for log in tmp_path.glob("stderr-*"):
        assert "/sayso/" not in log.read_text(), "the proxy printed a traceback"


@pytest.fixture
def proxy_command(write_policy, store_url):
    """Call with a policy's text and the rest of the arguments."""

    def command(policy, *arguments, name="shop"):
        own = ["--name", name, "--policy", write_policy(policy), "--store", store_url]
        return [sys.executable, "-m", "sayso", "mcp", *map(str, (*own, *arguments))]

    return command


@pytest.fixture(scope="session")
def warm_python():
    """A command that runs a script in a process that has imported the SDK already."""
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        script = [str(SERVERS / "warm.py"), f"{folder}/socket"]
        with subprocess.Popen(
            [sys.executable, *script], stdin=-1, stdout=-1, env={"HOME": folder}
        ) as process:
            assert process.stdout.readline() == b"ready\n"
            yield [sys.executable, "-S", *script]
            process.terminate()


class Shop:
    """The SDK's client and servers/shop.py, with the proxy between them."""

    def __init__(self, log, serving, proxy_command, python):
        self._log, self._serving, self._proxy_command = log, serving, proxy_command
        self.command = [*python, str(SERVERS / "shop.py"), str(log)]

    @property
    def ran(self):
        return self._log.read_text().splitlines() if self._log.exists() else []

    def _server(self, back):
        return ["--url", self._serving(*self.command, "http")] if back == "http" else ["--", *self.command]

    def listen(self, policy, *flags, back="stdio"):
        return self._serving(*self._proxy_command(policy, "--listen", "0", *flags, *self._server(back)))

    @asynccontextmanager
    async def client(self, policy, *flags, way="stdio-stdio-stateless", env=None, **options):
        """`way` is the client's transport, the server's, and the era."""
        from mcp import Client, StdioServerParameters

        front, back, era = way.split("-")
        if front == "http":
            target = self.listen(policy, *flags, back=back)
        else:
            program, *args = self._proxy_command(policy, *flags, *self._server(back))
            target = StdioServerParameters(command=program, args=args, env=env)
        async with Client(target, mode="legacy" if era == "handshake" else "auto", **options) as client:
            assert (client.protocol_version == "2026-07-28") == (era == "stateless")
            yield client


@pytest.fixture
def shop(tmp_path, serving, proxy_command, warm_python):
    return Shop(tmp_path / "ran", serving, proxy_command, warm_python)


class Wire:
    """The proxy's own standard input and output, with servers/puppet.py behind it."""

    stateless = STATELESS

    def __init__(self, command, folder):
        self._folder = folder
        with (folder / "stderr").open("a") as errors:
            self.process = subprocess.Popen(command, stdin=-1, stdout=-1, stderr=errors)
        self._lines = queue.Queue()
        threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)], daemon=True).start()

    def write(self, data):
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def read(self):
        return json.loads(self._lines.get(timeout=60))

    def ask(self, method, params=None, id=0):
        self.send(id=id, method=method, params=params or {})
        return self.read()

    def call(self, tool, args=None, id=0, **more):
        return self.ask("tools/call", {"name": tool, "arguments": args or {}, **more}, id)

    def shake_hands(self, client="test", **capabilities):
        self.ask("initialize", {"capabilities": capabilities, "clientInfo": {"name": client}})
        self.send(method="notifications/initialized")
        return self

    def is_quiet(self):
        """Whether nothing comes before the answer to a ping."""
        return self.ask("ping", id="quiet").get("id") == "quiet"

    def heard(self, method="tools/call"):
        log = self._folder / "heard"
        messages = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [message for message in messages if message.get("method") == method]

    def close(self):
        self.process.stdin.close()
        return self.process.wait(30)


class Puppet:
    def __init__(self, folder, proxy_command):
        self.folder, self._proxy_command, self.wires = folder, proxy_command, []
        self.command = [sys.executable, str(SERVERS / "puppet.py"), str(folder)]
        folder.mkdir()
        self.define({"name": "act"}, {"name": "risky"})

    def define(self, *tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def __call__(self, policy, *flags, command=None, name="shop"):
        server = () if "--url" in flags else ("--", *(command or self.command))
        line = self._proxy_command(policy, *flags, *server, name=name)
        self.wires.append(Wire(line, self.folder))
        return self.wires[-1]


@pytest.fixture
def puppet(tmp_path, proxy_command):
    """Call with a policy's text and any flags; gives a Wire."""
    yield (made := Puppet(tmp_path / "puppet", proxy_command))
    for wire in made.wires:
        wire.close()
        assert "Traceback" not in (made.folder / "stderr").read_text()
