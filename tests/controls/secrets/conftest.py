import pytest

from sayso._scan import known


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    """What a process has read stays masked in it, and each test stands for a process of its own."""
    monkeypatch.setattr(known, "listed", known.Values())
    monkeypatch.setattr(known, "_latest", {})
