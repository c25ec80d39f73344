import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def shared_data():
    """The outside test data, which lies beside the checkout and isn't part of it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the outside data in ../shared is absent")
    return SHARED_DATA


@pytest.fixture
def missing():
    """Call with what a test lacks: a skip on a desk, a failure in CI."""

    def report(what):
        if os.environ.get("CI"):
            pytest.fail(f"{what} is needed in CI")
        pytest.skip(f"{what} is not installed")

    return report


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the real home folder, store or host settings."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in list(os.environ):
        if name.startswith(("SAYSO_", "XDG_", "CLAUDE", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    return folder
