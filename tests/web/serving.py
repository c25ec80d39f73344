"""A real `sayso serve` process, and clients of it."""

import html
import http.client
import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import pytest

from sayso import Guard, Store
from sayso._cli.main import run

POLICY = """
extends = ["coding"]
default = "ask"
allow = ["lookup", "pay", "ping", "search"]
deny = ["drop_table"]

[[rule]]
match = "wire"
effect = "ask"
approvers = ["role:finance"]

[[limit]]
match = "search"
per = "tenant"
calls = 3

[[limit]]
match = "ping"
per = "agent"
rate = "1/h"

[[check]]
match = "lookup"
detect = ["pii"]
on = "output"
action = "mask"
"""


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def words(self):
        """What a person reads on the page."""
        body = re.sub(r"(?s)<(style|script)>.*?</\1>", "", self.text)
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


class Client:
    def __init__(self, port, headers=()):
        self.port, self.headers = port, dict(headers)

    def send(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, {**self.headers, **named})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, **query):
        return self.send("GET", f"{path}?{urlencode(query)}" if query else path)

    def post(self, path, **data):
        return self.send("POST", path, json.dumps(data))

    def submit(self, path, headers=(), **fields):
        kind = "application/x-www-form-urlencoded"
        return self.send("POST", path, urlencode(fields), content_type=kind, **dict(headers))

    def begin(self, tool, args=None, **more):
        return self.post("/api/v1/calls", tool=tool, args=args or {}, **more)

    def ask(self, tool, args=None, **more):
        """The id of the request that holds this call."""
        return self.begin(tool, args, **more).json["request"]


class Server:
    def __init__(self, store, policy, *options):
        arguments = ["serve", "--port", "0", "--store", str(store), "--policy", str(policy), *options]
        self.link = self.start(arguments).split()[-1]
        self.port = urlsplit(self.link).port or int(options[options.index("--port") + 1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.store, self.location, self.policy = Store(store), store, policy
        self.stranger = Client(self.port)

    def start(self, arguments):
        """Start the process, and give the first line that it prints."""
        line = [sys.executable, "-m", "sayso", *arguments]
        self.process = subprocess.Popen(line, stdout=subprocess.PIPE, text=True)
        return self.process.stdout.readline()

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=20)

    def client(self, name, kind="agent", **terms):
        secret = self.store.add_token(name, kind=kind, **terms)
        client = Client(self.port, {"Authorization": f"Bearer {secret}"})
        client.secret = secret
        return client

    def signed_in(self, secret):
        """A client with a browser's cookie, and the key that its forms carry."""
        cookie = self.stranger.submit("/sign-in", token=secret).headers["set-cookie"]
        client = Client(self.port, {"Cookie": cookie.partition(";")[0]})
        return client, re.search('name="csrf" value="(.*?)"', client.get("/").text)[1]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
        self.store.close()


class ForkedServer(Server):
    """A server forked from a process that has done its imports, which are most of the time of a start."""

    def start(self, arguments):
        processes = multiprocessing.get_context("forkserver")
        processes.set_forkserver_preload(
            ["pytest", "sayso._cli.serve", "sayso._web.app", "sayso._store.postgres.database"]
        )
        self._output, writer = processes.Pipe(duplex=False)
        with writer:
            self.process = processes.Process(target=_serve, args=(arguments, dict(os.environ), writer))
            self.process.daemon = True
            self.process.start()
        with open(self._output.fileno(), closefd=False) as output:
            return output.readline()

    def stop(self):
        self.process.terminate()
        self.process.join(20)
        self._output.close()
        assert not self.process.is_alive()


def _serve(arguments, environment, output):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    with open(output.fileno(), "w", closefd=False) as sys.stdout:
        sys.exit(run(arguments))


def leave_in_doubt(server, tenant=None, order="A1"):
    """Interrupt an agent in the middle of a step."""
    guard = Guard(server.policy, server.store)

    @guard.tool
    def pay(order):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), guard.run(f"run-{order}", tenant=tenant, replay=True):
        pay(order)


def eventually(look, seconds=30):
    """The first true result of `look`."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found
