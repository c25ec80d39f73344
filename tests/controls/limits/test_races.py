import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from sayso import BudgetExceeded

pytestmark = pytest.mark.both_stores


@pytest.fixture
def racer(tmp_path, store_url):
    return [
        sys.executable,
        Path(__file__).with_name("racer.py"),
        tmp_path / "project" / "sayso.toml",
        store_url,
    ]


def test_eight_processes_with_threads_and_tasks_get_exactly_what_fits(limited, racer, used):
    guard = limited(
        """
        [[limit]]
        match = "quota"
        calls = 101
        [[limit]]
        match = "sum"
        sum = { amount = 9.75 }
        window = "1d"
        [[limit]]
        match = "rate"
        rate = "1/d"
        burst = 89
        [[limit]]
        match = "model"
        tokens = 835
        """,
        real_time=True,
    )
    racers = [
        subprocess.Popen(racer, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(8)
    ]
    assert [it.stdout.readline() for it in racers] == ["ready\n"] * 8
    for it in racers:
        it.stdin.close()
    ran = Counter(name for it in racers for name in it.stdout.read().split())
    assert [it.wait() for it in racers] == [0] * 8
    assert ran == {"quota": 101, "sum": 97, "rate": 89, "model": 83}
    assert used(guard) == ["101", "9.7", "89", "830"]
    assert guard.store.verify()


def test_a_killed_calls_reservation_stays_spent_and_leaves_its_window_on_time(limited, racer, clock):
    guard = limited('[[limit]]\ntokens = 100\nwindow = "1h"')
    assert subprocess.run([*racer, "die"], timeout=60).returncode == -signal.SIGKILL
    model = guard.tool(lambda max_tokens: "fine", name="model")
    clock.now = next(guard.store.calls(open=True)).time.timestamp() + 3599
    with pytest.raises(BudgetExceeded, match="70 used"):
        model(31)
    clock.now += 2
    assert model(100) == "fine"
