import asyncio
import threading
import time

import pytest

import sayso
from sayso import Retry
from sayso._controls.retry import wait_before

pytestmark = pytest.mark.both_stores

ALLOW = 'default = "allow"\n'
QUICK = Retry(delay=0)


def failing(guard, errors, **options):
    """A tool that raises each of `errors` in turn, and the keys that its attempts saw."""
    keys, errors = [], list(errors)

    @guard.tool(**{"idempotent": True, "retry": QUICK, **options})
    def flaky(amount=1):
        keys.append(sayso.idempotency_key())
        if errors:
            raise errors.pop(0)
        return "done"

    return flaky, keys


def test_attempts_are_one_call_in_the_record_and_share_a_key(make_guard):
    events = []
    guard = make_guard(ALLOW, listeners=[events.append])
    flaky, keys = failing(guard, [OSError("a"), OSError("b")], retry=True)
    assert flaky() == flaky() == "done"
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert [(it.status, it.details.get("attempts")) for it in guard.store.calls()] == [
        ("ok", 3),
        ("ok", None),
    ]
    first, second = (event.detail for event in events if event.kind == "retry")
    assert (first["attempt"], str(first["error"]), second["attempt"]) == (2, "a", 3)
    assert 0.05 <= first["delay"] <= 0.1 <= second["delay"] <= 0.2
    assert guard.store.verify()


def test_the_last_error_is_raised_as_it_is(make_guard):
    errors = [OSError(n) for n in range(5)]
    flaky, keys = failing(make_guard(ALLOW), errors)
    with pytest.raises(OSError) as raised:
        flaky()
    assert raised.value is errors[2] and len(keys) == 3


class Final(Exception):
    retryable = False


@pytest.mark.parametrize(
    ("error", "options", "runs"),
    [
        (OSError(), {"retry": None}, 1),
        (OSError(), {"retry": False}, 1),
        (OSError(), {"retry": 1}, 2),
        (OSError(), {"idempotent": False}, 1),
        (OSError(), {"idempotent": False, "retry": Retry(delay=0, insist=True)}, 3),
        (Final(), {}, 1),
        (sayso.Denied("no"), {}, 1),
        (KeyError(), {"retry": Retry(delay=0, never=LookupError)}, 1),
        (Final(), {"retry": Retry(delay=0, when=lambda error: True)}, 3),
        (sayso.Denied("no"), {"retry": Retry(delay=0, when=lambda error: True)}, 3),
        (OSError(), {"retry": Retry(delay=0, when=lambda error: False)}, 1),
        (OSError(), {"retry": Retry(delay=0, when=lambda error: None)}, 3),
        (OSError(), {"retry": Retry(delay=0, when=lambda error: 1 / 0)}, 1),
        (sayso.ApprovalRequired("wait", "1"), {"retry": Retry(when=lambda error: True)}, 1),
        (KeyboardInterrupt(), {"retry": Retry(when=lambda error: True)}, 1),
        (asyncio.CancelledError(), {"retry": Retry(when=lambda error: True)}, 1),
        (StopIteration(), {}, 3),
    ],
)
def test_what_is_retried(make_guard, error, options, runs):
    flaky, keys = failing(make_guard(ALLOW), [error] * 5, **options)
    with pytest.raises(type(error)):
        flaky()
    assert len(keys) == runs


def test_a_retry_that_will_not_happen_is_said_at_once(make_guard, caplog):
    failing(make_guard(ALLOW), [], idempotent=False)
    assert "flaky won't be retried" in caplog.text


def test_delays_double_up_to_the_cap_and_jitter_is_a_pure_function():
    exact = Retry(jitter=False)
    assert [wait_before(exact, "r", "s", n) for n in (1, 2, 3, 10, 5000)] == [0.1, 0.2, 0.4, 30, 30]
    places = [(run, step, n) for run in "abc" for step in "xyz" for n in range(1, 12)]
    shares = [wait_before(Retry(), *place) / wait_before(exact, *place) for place in places]
    assert shares == [wait_before(Retry(), *place) / wait_before(exact, *place) for place in places]
    assert len(set(shares)) == len(shares) and 0.5 <= min(shares) < 0.55 and 0.95 < max(shares) <= 1


@pytest.mark.parametrize(
    ("limit", "refusal"),
    [
        ("calls = 2", sayso.BudgetExceeded),
        ("sum = { amount = 2 }", sayso.BudgetExceeded),
        ('rate = "2/h"\nburst = 2', sayso.RateLimited),
    ],
)
def test_each_attempt_draws_on_the_limits(make_guard, limit, refusal):
    guard = make_guard(f'{ALLOW}[[limit]]\nmatch = "flaky"\nper = "global"\n{limit}')
    flaky, keys = failing(guard, [OSError()] * 5)
    with pytest.raises(refusal) as raised:
        flaky()
    assert len(keys) == 2 and isinstance(raised.value.__context__, OSError)
    assert [call.status for call in guard.store.calls()] == ["failed"]


@pytest.mark.parametrize("delay", [0, 30])
def test_a_halt_stops_the_next_attempt_and_ends_its_wait(make_guard, delay):
    guard = make_guard(ALLOW, listeners=[lambda event: event.kind == "retry" and guard.store.halt()])
    flaky, keys = failing(guard, [OSError()], retry=Retry(delay=delay))
    start = time.monotonic()
    with pytest.raises(sayso.Halted):
        flaky()
    assert len(keys) == 1 and time.monotonic() - start < 10


def test_a_policy_edit_applies_to_the_next_attempt(make_guard, write_policy):
    guard = make_guard(
        ALLOW, listeners=[lambda event: event.kind == "retry" and write_policy('deny = ["*"]')]
    )
    flaky, keys = failing(guard, [OSError()])
    with pytest.raises(sayso.Denied, match="policy has changed"):
        flaky()
    assert len(keys) == 1


def test_one_approval_covers_every_attempt(make_guard):
    asked = []
    flaky, keys = failing(
        make_guard('default = "ask"', approver=lambda it: not asked.append(it)), [OSError()]
    )
    assert (flaky(), len(keys), len(asked)) == ("done", 2, 1)


def test_cancellation_ends_the_wait(make_guard):
    async def main():
        waiting = asyncio.Event()
        guard = make_guard(ALLOW, listeners=[lambda event: event.kind == "retry" and waiting.set()])

        @guard.tool(idempotent=True, retry=Retry(delay=30))
        async def flaky():
            raise OSError

        task = asyncio.create_task(flaky())
        await waiting.wait()
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.cancelled() and [call.status for call in guard.store.calls()] == ["cancelled"]

    asyncio.run(main())


def test_a_stream_is_retried_only_until_it_has_delivered(make_guard):
    runs, got = [], []

    @make_guard(ALLOW).tool(idempotent=True, retry=Retry(5, delay=0))
    def stream():
        runs.append(1)
        if len(runs) > 1:
            yield "a"
        raise OSError

    with pytest.raises(OSError):
        got.extend(stream())
    assert (got, len(runs)) == (["a"], 2)


def test_a_billable_intent_has_the_same_key(make_guard):
    guard = make_guard(ALLOW)

    @guard.tool(billable="web.search")
    def search():
        return sayso.current_intent().idempotency_key == sayso.idempotency_key()

    with guard.run("r", replay=True):
        assert search()
    assert search()
    with pytest.raises(sayso.InputError):
        sayso.idempotency_key()


@pytest.mark.parametrize(
    "options",
    [{"retry": -1}, {"retry": "3"}, {"retry": 1.5}, {"idempotent": "no"}]
    + [{"timeout": it} for it in (0, -1, "5", True, float("nan"), float("inf"))],
)
def test_bad_options_are_refused(make_guard, options):
    with pytest.raises(sayso.InputError):
        make_guard(ALLOW).tool(lambda: None, **options)


@pytest.mark.parametrize(
    "options",
    [{"delay": -1}, {"factor": 0.5}, {"max_delay": float("nan")}, {"never": "x"}, {"when": OSError}],
)
def test_a_bad_retry_names_its_field(options):
    with pytest.raises(sayso.InputError, match=next(iter(options))):
        Retry(**options)


def test_an_async_time_out_cancels_the_attempt_and_is_retried(make_guard):
    cancelled = []

    @make_guard(ALLOW).tool(idempotent=True, retry=QUICK, timeout=0.02)
    async def slow():
        try:
            await asyncio.sleep(30)
        finally:
            cancelled.append(1)

    with pytest.raises(TimeoutError, match=r"slow gave no answer within 0\.02 s"):
        asyncio.run(slow())
    assert len(cancelled) == 3


def test_a_sync_time_out_ends_the_wait_but_not_the_tool(make_guard):
    guard, go, finished = make_guard(ALLOW), threading.Event(), threading.Event()

    @guard.tool(timeout=0.02)
    def slow():
        go.wait(30)
        finished.set()

    with pytest.raises(TimeoutError, match="may still be running"):
        slow()
    assert [call.status for call in guard.store.calls()] == ["failed"]
    go.set()
    assert finished.wait(10)


def test_a_timed_tool_keeps_its_result_errors_and_context(make_guard):
    flaky, keys = failing(make_guard(ALLOW), [OSError(), StopIteration()], timeout=30)
    assert flaky() == "done" and keys == keys[:1] * 3


def test_a_streams_time_out_is_for_each_item_and_leaves_out_the_consumer(make_guard):
    guard, go, closed, got = make_guard(ALLOW), threading.Event(), threading.Event(), []

    @guard.tool(timeout=0.2)
    def stream():
        try:
            yield (yield 1)
            go.wait(30)
            yield 3
        finally:
            closed.set()

    @guard.tool(timeout=0.2)
    async def async_stream():
        yield 1
        yield 2
        await asyncio.sleep(30)

    async def consume():
        async for item in async_stream():
            got.append(item)
            await asyncio.sleep(0.25 * (item == 1))

    items = stream()
    assert next(items) == 1
    time.sleep(0.25)
    assert items.send(2) == 2
    with pytest.raises(TimeoutError):
        next(items)
    go.set()
    assert closed.wait(10)
    with pytest.raises(TimeoutError):
        asyncio.run(consume())
    assert got == [1, 2]
