"""Whatever reads the record takes a bounded number of bytes at a time, and misses nothing."""

import tracemalloc

import pytest

from sayso._api.console_queries import END, ConsoleQueries
from sayso._store import browsing, record, sqlite

pytestmark = pytest.mark.both_stores

CALLS, SIZE = 60, 50_000


@pytest.fixture
def store(make_guard, monkeypatch):
    """A record of 3 MB, and pages of 100 KB. Half of a call is in its entry, and half in shared pieces."""
    for module in (sqlite.__name__, browsing.__name__, record.__name__, "sayso._store.postgres.transaction"):
        monkeypatch.setattr(f"{module}.PAGE_BYTES", 2 * SIZE)
    guard = make_guard('default = "allow"')
    work = guard.tool(lambda n, text, **short: None, name="work")
    with guard.run(session="s"):
        for n in range(CALLS):
            work(n, "word " * (SIZE // 10), **{f"part{i}": "word " * 100 for i in range(SIZE // 1000)})
    guard.close()
    return guard.store


def paged(query):
    before = END
    while before is not None:
        page, before = query(before)
        yield from page


def test_every_reader_is_bounded_and_complete(store):
    console, numbers = ConsoleQueries(store), list(range(CALLS))

    def stretch(before):
        timeline = console.timeline(None, "s", before, None, 50)
        return timeline.entries[::-1], timeline.earlier

    readers = {
        "verify": (lambda: store.verify().entries, 2 * CALLS + 1),
        "calls": (lambda: [call.args["n"] for call in store.calls()], numbers),
        "events": (lambda: [event["args"]["n"] for event in store.events("s") if "args" in event], numbers),
        "profile": (lambda: store.profile()[0].calls, CALLS),
        "search": (
            lambda: [it.args["n"] for it in paged(lambda before: console.search({}, before, 50, False))],
            numbers[::-1],
        ),
        "stories": (
            lambda: [
                it.call.args["n"] for it in paged(lambda before: console.stories({}, before, 50, False))
            ],
            numbers[::-1],
        ),
        "timeline": (lambda: [it.story.call.args["n"] for it in paged(stretch)], numbers[::-1]),
        "prune": (lambda: store.prune("2999-01-01"), 2 * CALLS),
    }
    for name, (read, expected) in readers.items():
        tracemalloc.start()
        try:
            assert read() == expected, name
            assert tracemalloc.get_traced_memory()[1] < CALLS * SIZE / 2, name
        finally:
            tracemalloc.stop()
    sql = "SELECT count(*) FROM entries WHERE kind = 'prune'"
    assert store._database.read(lambda tx: tx.rows(sql))[0][0] >= CALLS / 5 and store.verify().ok
