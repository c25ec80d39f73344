import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import BudgetExceeded, Guard, Halted
from sayso._controls.limits import budget, unknown_cost

pytestmark = pytest.mark.both_stores

REPLY = {"model": "mine", "usage": {"input_tokens": 0, "output_tokens": 600}}
PRICE = '\n[price."mine"]\ninput = 0\noutput = 1000'


def outcome(tool):
    try:
        tool()
    except BudgetExceeded:
        return False
    return True


def race(tool, count=10):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(outcome, [tool] * count))


@pytest.mark.parametrize(
    ("limit", "result"),
    [
        ("bytes = 1000", "x" * 600),
        ("tokens = 1000", REPLY),
        ("output_tokens = 1000", REPLY),
        ("usd = 1" + PRICE, REPLY),
    ],
)
def test_racing_calls_of_unknown_size_get_no_further_than_calls_in_a_row(limited, limit, result):
    guard = limited(f"[[limit]]\n{limit}")
    assert sum(race(guard.tool(lambda model="mine": time.sleep(0.05) or result, name="model"))) == 2


def test_racing_tasks_pass_a_budget_in_seconds_by_one_call_at_most(limited):
    @limited("[[limit]]\nseconds = 0.05").tool
    async def work():
        await asyncio.sleep(0.06)

    async def main():
        return await asyncio.gather(*(work() for _ in range(10)), return_exceptions=True)

    assert asyncio.run(main()).count(None) == 1


def test_a_guess_refuses_nothing_and_is_never_charged(limited, used):
    guard = limited("[[limit]]\nbytes = 1000")
    assert all(race(guard.tool(lambda: time.sleep(0.01) or "x", name="small")))
    assert used(guard) == ["10"]


def test_calls_run_together_while_there_is_room_for_the_largest_so_far(limited):
    guard = limited("[[limit]]\nbytes = 4_500_000")
    together, sizes = threading.Barrier(3, timeout=20), iter([1_000_000])
    large = guard.tool(lambda: "x " * (next(sizes) // 2), name="large")
    large()
    assert all(race(guard.tool(lambda: together.wait() and None, name="meet"), 3))
    assert sum(race(guard.tool(lambda: time.sleep(0.05) or "x " * 500_000, name="large"))) == 4


def test_a_call_never_waits_for_its_own_caller_or_its_own_loop(limited):
    guard = limited("[[limit]]\nseconds = 4")
    inner = guard.tool(lambda: "done", name="inner")
    assert guard.tool(lambda: inner(), name="outer")() == "done"

    async def main():
        began, release = asyncio.Event(), asyncio.Event()

        @guard.tool
        async def slow():
            began.set()
            await release.wait()

        task = asyncio.ensure_future(slow())
        await began.wait()
        result = inner()
        release.set()
        await task
        return result

    assert asyncio.run(main()) == "done"


def test_a_call_that_ends_before_its_tool_holds_nobody_back(limited):
    async def cached(call, next):
        return "cached"

    tool = limited("[[limit]]\nseconds = 4", middleware=[cached]).tool(lambda: None, name="tool")
    assert [tool(), tool()] == ["cached"] * 2


@pytest.mark.parametrize("end", ["halt", "lapse"])
def test_a_wait_ends_with_a_halt_or_once_the_running_call_may_be_dead(limited, clock, end):
    guard = limited("[[limit]]\nseconds = 4")
    began, release = threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as threads:
        threads.submit(guard.tool(lambda: began.set() or release.wait(20), name="stuck"))
        began.wait()
        waiting = threads.submit(guard.tool(lambda: "ran", name="next"))
        time.sleep(0.2)
        assert not waiting.done()
        if end == "halt":
            guard.store.halt("enough")
            assert isinstance(waiting.exception(10), Halted)
        else:
            clock.now += budget.LAPSE + 5
            assert waiting.result(10) == "ran"
        release.set()


DYING = """
import os, sys, sayso
sayso.Guard(sys.argv[1], sys.argv[2]).tool(lambda: os._exit(9), name="die")()
"""


def test_on_one_machine_nobody_waits_for_a_dead_process(write_policy, tmp_path, monkeypatch):
    policy, store = write_policy('default = "allow"\n[[limit]]\nseconds = 4'), tmp_path / "local.db"
    assert subprocess.run([sys.executable, "-c", DYING, policy, store], timeout=60).returncode == 9
    monkeypatch.setattr(unknown_cost, "wait_for_room", lambda *_: pytest.fail("it waited"))
    with Guard(policy, store) as guard:
        assert guard.tool(lambda: "ran", name="next")() == "ran"
