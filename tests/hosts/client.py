"""What the drivers of the real coding clients share: a scratch home, a clean environment, one shape."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from sayso._cli import main

# Clients are never looked for on PATH, which would find the developer's own. This is read now, since
# every test starts with the SAYSO variables cleared.
_FOLDER = os.environ.get("SAYSO_TEST_CLIENTS")
_PACKAGES = Path(_FOLDER).resolve() / "node_modules" if _FOLDER else None

# The program that scripted commands run. `./act NAME` notes that it ran, and prints NAME.txt if there is one.
_ACT = """#!/bin/sh
echo "$1" >> "$(dirname "$0")/ran"
echo "did $1"
[ ! -f "$1.txt" ] || cat "$1.txt"
"""


def make_project(home):
    project = home / "project"
    project.mkdir()
    (project / "act").write_text(_ACT)
    (project / "act").chmod(0o755)
    return project


def run_in_this_process(args, cwd, environment, input=""):
    """Runs a `sayso` command without the cost of importing sayso again. What it starts are real processes."""
    with (
        patch.dict(os.environ, environment, clear=True),
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(input.encode()))),
        chdir(cwd),
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(io.StringIO()) as errors,
    ):
        status = main.run(list(map(str, args)))
    return subprocess.CompletedProcess(args, status, output.getvalue(), errors.getvalue())


class Outcome(NamedTuple):
    #: The NAME of each `./act NAME` that really ran, in order.
    ran: list
    #: What the model was told of each of its calls.
    shown: list


class Client:
    """A real client in a project of its own. A subclass says how to start one host's client."""

    #: The host's name on sayso's command line.
    host = None
    #: Where the client is under node_modules, as a glob.
    program_glob = None
    model = None
    #: What the user types.
    prompt = "go"
    #: The project's file that gets the hook.
    settings_name = None
    #: The Python that has sayso, and the words that start a program as the person.
    python, as_person = sys.executable, ()
    #: The folder that the host's user has trusted, if that is not the project.
    trusted = None
    #: Whether it is started by `sayso run --unattended`.
    unattended = False

    def __init__(self, home):
        self.home = home
        self.project = make_project(home)
        self.settings = self.project / self.settings_name

    @classmethod
    def program(cls):
        return _PACKAGES and next(_PACKAGES.glob(cls.program_glob), None)

    @classmethod
    def how_to_get(cls):
        return f"the {cls.host} client (run .ci/clients FOLDER, and set SAYSO_TEST_CLIENTS=FOLDER)"

    def shell(self, command):
        """The host's own tool and input for a shell command."""
        raise NotImplementedError

    def prepare(self, url):
        """Points the client at the model, and returns its command line and its own variables."""
        raise NotImplementedError

    def govern(self, policy, *flags):
        """Writes the policy and installs the hook, as a user would."""
        (self.project / "sayso.toml").write_text(policy)
        self.sayso("install", self.host, *flags)

    def sayso(self, *args, code=0):
        if self.as_person:
            done = subprocess.run(
                [*self.as_person, self.python, "-m", "sayso", *args],
                cwd=self.project,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=60,
            )
        else:
            done = run_in_this_process(args, self.project, self.environment())
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def listing(self, *args):
        return [json.loads(line) for line in self.sayso(*args, "--json").splitlines()]

    def run(self, *calls, meanwhile=None, finishes=True):
        """Runs a whole session, and `meanwhile()` beside it.

        Each call is a shell command, or a pair of one of the host's tools and its input. Unless it
        `finishes`, the session may be cut short.
        """
        calls = [self.shell(call) if isinstance(call, str) else call for call in calls]
        ran = self.project / "ran"
        ran.write_text("")
        with self.model(calls) as model, self.started(model.url) as client:
            if meanwhile:
                meanwhile()
            output, _ = client.communicate(timeout=120)
        self.requests = model.requests
        if finishes:
            assert (client.returncode, len(model.shown)) == (0, len(calls)), output
        return Outcome(ran.read_text().split(), model.shown)

    def environment(self):
        return {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "SHELL": "/bin/bash"}

    def variables(self, url):
        """The whole environment of the client."""
        # Whatever else the client tries to reach ends at the scripted model, which refuses it.
        proxy = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
        return {**self.environment(), **proxy, **self.prepare(url)[1]}

    @contextmanager
    def started(self, url, arguments=None, stdin=subprocess.DEVNULL):
        """The client's process, for a session unless it is given other `arguments`."""
        command, _ = self.prepare(url)
        if self.unattended:
            command = [sys.executable, "-m", "sayso", "run", "--unattended", "--", *command]
        with subprocess.Popen(
            [*self.as_person, *([command[0], *arguments] if arguments else command)],
            cwd=self.project,
            env=self.variables(url),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as client:
            try:
                yield client
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(client.pid, signal.SIGKILL)
