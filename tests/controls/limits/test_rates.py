import asyncio
import pickle
import threading
import time

import pytest

from sayso import Halted, RateLimited

pytestmark = pytest.mark.both_stores


def ping_of(guard):
    return guard.tool(lambda: "pong", name="ping")


def drain(call):
    """How many calls get through, and the wait for the next."""
    for count in range(100):
        try:
            call()
        except RateLimited as error:
            return count, error.retry_after
    raise AssertionError("the rate never refused")


def test_the_refusal_carries_scope_key_and_the_wait_rounded_up(limited, clock):
    guard = limited('[[limit]]\nrate = "3/s"\nburst = 2')
    with guard.run("r1"):
        assert drain(ping_of(guard)) == (2, 0.334)
        clock.now += 0.1
        with pytest.raises(RateLimited) as caught:
            ping_of(guard)()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.scope, error.key, error.retry_after) == ("run", "r1", 0.234)
    with guard.run("r2"):
        assert drain(ping_of(guard))[0] == 2


@pytest.mark.parametrize(
    ("rate", "burst", "wait"),
    [("10/s", 10, 0.1), ("7 per minute", 7, 8.572), ("0.5/s", 1, 2), ("4/15m", 4, 225), ("2/Hours", 2, 1800)],
)
def test_waiting_as_long_as_told_is_enough_and_no_less_is(limited, clock, rate, burst, wait):
    ping = ping_of(limited(f'[[limit]]\nrate = "{rate}"'))
    assert drain(ping) == (burst, wait)
    clock.now += wait - 0.001
    assert drain(ping) == (0, 0.001)
    clock.now += 0.001
    assert drain(ping)[0] == 1
    clock.now += 10**6
    assert drain(ping)[0] == burst


def test_a_clock_that_goes_back_adds_nothing(limited, clock):
    ping = ping_of(limited('[[limit]]\nrate = "2/s"'))
    ping()
    clock.now -= 100
    assert drain(ping)[0] == 1
    clock.now += 100
    assert drain(ping)[0] == 0


def test_two_rates_on_one_tool_both_hold(limited, clock):
    ping = ping_of(limited('[[limit]]\nrate = "2/s"\n[[limit]]\nrate = "3/h"'))
    assert drain(ping) == (2, 0.5)
    clock.now += 1
    assert drain(ping) == (1, 1199)


def test_changing_a_rate_refills_nothing(limited):
    assert drain(ping_of(limited('[[limit]]\nrate = "2/m"')))[0] == 2
    assert drain(ping_of(limited('[[limit]]\nrate = "3/h"')))[0] == 1


def test_idle_buckets_do_not_pile_up_and_a_busy_one_is_not_evicted(limited, clock):
    guard = limited('[[limit]]\nrate = "1/m"')
    ping = ping_of(guard)
    for number in range(200):
        with guard.run(number):
            ping()
        clock.now += 10
        with guard.run(max(number - 4, 0)):
            assert drain(ping)[0] == 0
    assert guard.store._database.read(lambda tx: tx.row("SELECT count(*) FROM buckets"))[0] <= 7


def test_a_rate_can_wait_for_sync_and_async_callers(limited):
    guard = limited('[[limit]]\nrate = "20/s"\nburst = 1\nwait = "30s"', real_time=True)

    @guard.tool
    async def ping():
        return "pong"

    async def several():
        return await asyncio.gather(*(ping() for _ in range(3)))

    started = time.monotonic()
    assert [ping_of(guard)(), ping_of(guard)(), *asyncio.run(several())] == ["pong"] * 5
    assert time.monotonic() - started >= 0.19
    assert [call.status for call in guard.store.calls()] == ["ok"] * 5


def test_a_wait_longer_than_allowed_is_refused_at_once(limited):
    assert drain(ping_of(limited('[[limit]]\nrate = "1/h"\nwait = "10m"'))) == (1, 3600)


def test_a_halt_ends_the_wait(limited):
    guard = limited('[[limit]]\nrate = "1/m"\nwait = "10m"')
    ping_of(guard)()
    threading.Timer(0.1, guard.store.halt).start()
    with pytest.raises(Halted):
        ping_of(guard)()


def test_a_tool_is_not_run_again_when_a_call_inside_it_is_limited(limited):
    guard, runs = limited('[[limit]]\nmatch = "ping"\nrate = "1/h"\nwait = "1s"'), []
    with pytest.raises(RateLimited):
        guard.tool(lambda: [runs.append(1), ping_of(guard)(), ping_of(guard)()], name="outer")()
    assert runs == [1]
