import asyncio
import gc

import pytest

pytestmark = pytest.mark.both_stores


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize("use", ["read", "write"])
def test_a_stream_that_is_collected_inside_a_transaction_still_ends_on_the_record(make_guard, use, replay):
    events = []
    guard = make_guard('default = "allow"\n[[limit]]\nbytes = 1000', listeners=[events.append])

    @guard.tool(idempotent=True)
    def endless():
        while True:
            yield "x"

    gc.disable()
    try:
        with guard.run("r", replay=replay):
            cycle = [endless()]
            cycle.append(cycle)
            next(cycle[0])
        del cycle
        getattr(guard.store._database, use)(lambda tx: gc.collect())
    finally:
        gc.enable()
    assert [call.status for call in guard.store.calls()] == ["cancelled"]
    assert [event.kind for event in events].count("ended") == 1
    with guard.run("r", replay=replay):
        assert guard.store.verify().ok


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_async_stream_that_is_lost_in_a_cycle_is_closed_and_settled_quietly(make_guard, caplog):
    guard, closed = make_guard('default = "allow"\n[[limit]]\nbytes = 1000'), asyncio.Event()

    @guard.tool
    async def endless():
        try:
            while True:
                yield "x"
        finally:
            await asyncio.sleep(0)
            closed.set()

    async def main():
        cycle = [endless()]
        cycle.append(cycle)
        await anext(cycle[0])
        del cycle
        gc.collect()
        await asyncio.wait_for(closed.wait(), 10)

    asyncio.run(main())
    gc.collect()
    assert [call.status for call in guard.store.calls()] == ["cancelled"]
    assert not caplog.records
