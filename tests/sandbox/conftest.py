import os

import pytest
from hosts.client import run_in_this_process
from sandbox.scratch import Box, Server

from sayso._model import bubblewrap
from sayso._run.sandbox.tickets import Tickets


@pytest.fixture(autouse=True)
def needs_bubblewrap(missing, monkeypatch):
    if obstacle := bubblewrap.obstacle("/nowhere"):
        missing(f"a working bubblewrap ({obstacle})")
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def box(home):
    """A repository in the scratch home, with a guard whose commands are one session's."""
    made = Box(home.resolve())
    yield made
    made.guard.close()
    for session in (home / ".local/state/sayso/sandbox/sessions").glob("*"):
        Tickets(session.name).end()


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def cli(tmp_path, store_url):
    """As the `cli` of the other tests, but in this process."""
    (tmp_path / "project").mkdir(exist_ok=True)

    def run(*arguments, input="", cwd=tmp_path / "project", env=()):
        return run_in_this_process(
            arguments, cwd, {**os.environ, "SAYSO_STORE": store_url, **dict(env)}, input
        )

    return run
