import gc

import pytest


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
