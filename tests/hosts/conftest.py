import pytest
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex
from hosts.copilot import Copilot
from hosts.gemini import Gemini


@pytest.fixture
def start(home, missing):
    def start(kind):
        if not kind.program():
            missing(kind.how_to_get())
        return kind(home.resolve())

    return start


@pytest.fixture(params=[ClaudeCode, Codex, Gemini, Copilot], ids=lambda kind: kind.host)
def client(request, start):
    """Each real client in turn."""
    return start(request.param)


@pytest.fixture
def project(home):
    folder = home.resolve() / "project"
    folder.mkdir()
    return folder
