import os
from typing import NamedTuple

import pytest

from sayso._cli import main
from sayso._hosts import claude_code
from sayso._hosts.codex import problems as codex
from sayso._hosts.copilot import problems as copilot


class Done(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def project(home, monkeypatch):
    """An empty current folder, on a machine with no host's settings."""
    folder = home.resolve() / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in list(os.environ):
        if name.startswith(("CODEX_", "GEMINI_", "COPILOT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(home / "gemini-system.json"))
    monkeypatch.setattr(claude_code, "MANAGED", home / "managed-settings.json")
    monkeypatch.setattr(codex, "SYSTEM", home)
    monkeypatch.setattr(copilot, "MANAGED", home / "managed-settings.json")
    return folder


@pytest.fixture
def sayso(project, capsys):
    def run(*args):
        return Done(main.run([str(arg) for arg in args]), *capsys.readouterr())

    return run


@pytest.fixture
def policy(project):
    path = project / "sayso.toml"
    path.write_text('default = "ask"\n')
    return path
