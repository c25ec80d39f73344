import asyncio
import dataclasses
import itertools
import time

import pytest
from scan.samples import CARD

from sayso import Check, CheckFailed, Halted, InputError

pytestmark = pytest.mark.both_stores

MASK = 'default = "allow"\n[[check]]\ndetect = "pii"\naction = "mask"'
BLOCK = 'default = "allow"\n[[check]]\ndetect = "pii"'
TEXT = f"Pay with {CARD}, señor, or write to josé@example.com"
MASKED = "Pay with [masked:card], señor, or write to [masked:email]"


@pytest.fixture(params=["sync", "async"])
def drain(request):
    """Streams `items` through a guarded generator into `into`. An exception among them is raised."""

    def produce(items):
        for item in items:
            if isinstance(item, Exception):
                raise item
            yield item

    def run(guard, items, into=None, **options):
        into = [] if into is None else into

        def stream():
            yield from produce(items)

        async def stream_async():
            for item in produce(items):
                yield item

        async def consume():
            async for item in guard.tool(stream_async, **options)():
                into.append(item)

        if request.param == "async":
            asyncio.run(consume())
        else:
            for item in guard.tool(stream, **options)():
                into.append(item)
        return into

    return run


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_text_and_bytes_are_masked_across_chunks(make_guard, drain, size):
    guard = make_guard(MASK)
    assert "".join(drain(guard, cut(TEXT, size))) == MASKED
    assert b"".join(drain(guard, cut(TEXT.encode(), size))) == MASKED.encode()
    assert [call.result for call in guard.store.calls()] == [MASKED, MASKED.encode()]


def test_text_is_delivered_before_the_tool_goes_on(make_guard, drain):
    got, seen = [], []

    def items():
        yield "Hello there, "
        seen.extend(got)
        yield "bye"

    assert drain(make_guard(MASK), items(), got) == ["Hello there, ", "bye"]
    assert seen == ["Hello there, "]


def test_a_blocked_stream_stops_before_the_match(make_guard, drain):
    guard, got = make_guard(BLOCK), []
    with pytest.raises(CheckFailed) as caught:
        drain(guard, itertools.chain(TEXT, itertools.repeat(" ")), got)
    assert ("".join(got), caught.value.phase) == ("Pay with ", "stream")
    assert next(guard.store.calls()).details["output_checks"][0]["phase"] == "stream"


def test_a_match_at_the_very_end_blocks(make_guard, drain):
    got = []
    with pytest.raises(CheckFailed):
        drain(make_guard(BLOCK), ["a ", *CARD], got)
    assert got == ["a "]


def test_a_stream_that_fails_keeps_the_start_of_a_match_and_masks_its_error(make_guard, drain):
    got = []
    with pytest.raises(OSError, match=r"^\[masked:card\]$"):
        drain(make_guard(MASK), ["a ", CARD[:15], OSError(CARD)], got)
    assert got == ["a "]


@dataclasses.dataclass(frozen=True)
class Delta:
    text: str | None
    note: str = ""


@pytest.mark.parametrize("checks", [[], [Check(find=lambda text: False)]], ids=["flowing", "buffered"])
def test_objects_keep_their_number_and_order_and_their_text_is_one(make_guard, drain, checks):
    deltas = [Delta(text) for text in cut(TEXT, 5)]
    deltas.insert(3, Delta(None, "ping"))
    items = [{"choices": [delta]} for delta in [*deltas, Delta("", CARD)]] + [{"done": True}]
    got = drain(make_guard(MASK, checks=checks), items, text="choices.0.text")
    assert got.pop() == {"done": True}
    assert "".join(item["choices"][0].text or "" for item in got) == MASKED
    assert [item["choices"][0].note for item in got] == [*(delta.note for delta in deltas), "[masked:card]"]


def test_objects_with_no_named_text_are_checked_one_by_one(make_guard, drain):
    assert drain(make_guard(MASK), [{"a": CARD}, 5]) == [{"a": "[masked:card]"}, 5]


@pytest.mark.parametrize("items", [["a", b"b"], [object()]])
def test_a_stream_that_cannot_be_checked_is_refused(make_guard, drain, items):
    with pytest.raises(CheckFailed, match="can't be checked"):
        drain(make_guard(MASK), items)


def test_a_check_that_needs_the_whole_result_buffers_and_says_so_once(make_guard, drain, caplog):
    guard, got = make_guard('default = "allow"\n[[check]]\nschema = { type = "object" }'), []
    assert drain(guard, ['{"a"', ": 1}"]) == ['{"a"', ": 1}"]
    with pytest.raises(CheckFailed):
        drain(guard, ["[1", "]"], got)
    assert got == []
    assert caplog.text.count("needs its whole result") == 1
    assert all(call.details["buffered"] for call in guard.store.calls())


def test_a_python_check_sees_the_streams_whole_text(make_guard, drain):
    guard = make_guard('default = "allow"', checks=[Check(find=lambda text: "attack" in text)])
    with pytest.raises(CheckFailed):
        drain(guard, ["att", "ack"])


def test_an_observed_stream_flows_untouched(make_guard, drain):
    guard = make_guard(BLOCK + '\nmode = "observe"')
    assert drain(guard, cut(TEXT, 3)) == cut(TEXT, 3)
    assert next(guard.store.calls()).details["output_checks"][0]["observed"]


def test_a_halt_reaches_a_stream_that_is_buffering(make_guard, drain):
    guard = make_guard('default = "allow"', checks=[Check(schema=str)])

    def items():
        guard.store.halt(reason="enough")
        for _ in range(1000):
            time.sleep(0.01)
            yield "a"
        pytest.fail("the stream ran to its end")

    with pytest.raises(Halted):
        drain(guard, items())


def test_closing_a_checked_stream_closes_the_tool(make_guard):
    guard, closed = make_guard(MASK), []

    @guard.tool
    def stream():
        try:
            yield from itertools.repeat("word ")
        finally:
            closed.append(True)

    running = stream()
    next(running)
    running.close()
    assert (closed, next(guard.store.calls()).status) == ([True], "cancelled")


def test_text_is_only_for_streams(make_guard):
    with pytest.raises(InputError, match="generator"):
        make_guard(MASK).tool(lambda: None, name="a", text="delta")
