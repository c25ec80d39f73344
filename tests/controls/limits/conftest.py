import textwrap
from datetime import UTC, datetime

import pytest


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 4, 12, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def limited(make_guard, clock):
    """Call with the text of limits; gives a guard that allows everything else, on the test's clock."""

    def make(text, *, top='default = "allow"', real_time=False, **options):
        guard = make_guard(f"{top}\n{textwrap.dedent(text)}", **{"approver": "queue", **options})
        guard.store._database.clock = None if real_time else clock
        return guard

    return make


@pytest.fixture
def used(tmp_path):
    """Call with a guard; gives what each row of its usage counts, as text."""
    return lambda guard: [str(row.used) for row in guard.store.usage(tmp_path / "project" / "sayso.toml")]
