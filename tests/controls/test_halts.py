import asyncio
import threading
import time

import pytest

from sayso import Halted, InputError

pytestmark = pytest.mark.both_stores

ALL = 'default = "allow"\nask = ["held"]\ndeny = ["never"]'
SCOPE = {"tenant": "acme", "agent": "bot", "session": "s1"}


@pytest.mark.parametrize(
    "flags", [[], ["--tenant", "acme"], ["--agent", "bot"], ["--session", "s1"], ["--tool", "w*"]]
)
def test_a_halt_from_another_process_stops_the_next_call_until_resumed(make_guard, cli, flags):
    guard = make_guard(ALL)
    work = guard.tool(lambda: "ran", name="work")
    with guard.run(**SCOPE):
        assert work() == "ran"
        assert cli("halt", *flags, "--reason", "runaway").returncode == 0
        with pytest.raises(Halted, match="runaway"):
            work()
    if flags:
        assert guard.tool(lambda: "ran", name="other")() == "ran"
    cli("resume", *flags)
    with guard.run(**SCOPE):
        assert work() == "ran"


@pytest.mark.parametrize("tool", ["held", "never"])
def test_a_halt_is_reported_before_a_question_or_a_denial(make_guard, tool):
    guard = make_guard(ALL)
    guard.store.halt()
    with pytest.raises(Halted):
        guard.tool(lambda: None, name=tool)()
    assert not guard.store.pending()


def test_a_halt_holds_while_the_policy_only_observes(make_guard):
    guard = make_guard('mode = "observe"')
    guard.store.halt()
    with pytest.raises(Halted):
        guard.tool(lambda: None, name="work")()


@pytest.mark.parametrize("predicate", [lambda call: "enough", lambda call: 1 / 0])
def test_a_predicate_halts_also_by_failing(make_guard, predicate):
    with pytest.raises(Halted):
        make_guard(ALL, halt_when=predicate).tool(lambda: None, name="work")()


def test_a_halt_covers_one_scope(make_guard):
    with pytest.raises(InputError):
        make_guard(ALL).store.halt(tenant="a", agent="b")


def test_a_stream_delivers_nothing_a_second_after_a_halt(make_guard, cli):
    guard = make_guard(ALL)
    stream = guard.tool(lambda: (yield from "abc"), name="talk")()
    assert next(stream) == "a"
    cli("halt")
    time.sleep(1)
    with pytest.raises(Halted):
        next(stream)
    assert next(guard.store.calls()).status == "failed"


def test_a_halt_stops_an_async_stream_whose_producer_is_silent(make_guard, cli):
    guard = make_guard(ALL)

    @guard.tool
    async def stalled():
        yield "a"
        await asyncio.sleep(600)

    async def main():
        async for _ in stalled():
            threading.Thread(target=cli, args=["halt"]).start()

    with pytest.raises(Halted):
        asyncio.run(asyncio.wait_for(main(), 60))


def test_a_halt_ends_a_wait_for_approval(make_guard, cli):
    def halt_when_held(event):
        if event.kind == "held":
            threading.Thread(target=cli, args=["halt"]).start()

    guard = make_guard(ALL, wait=60, listeners=[halt_when_held])
    with pytest.raises(Halted):
        guard.tool(lambda: None, name="held")()
    assert len(guard.store.pending()) == 1
