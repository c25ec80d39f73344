"""Calls to models, through the providers' own SDK types and as dicts."""

import asyncio
import sys
import time
from decimal import Decimal

import anthropic.types
import google.genai.types
import openai.types.chat
import openai.types.responses
import pytest

from sayso import BudgetExceeded, InputError, Retry, Usage, report_usage

pytestmark = pytest.mark.both_stores

CLAUDE = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5",
    "content": [],
    "usage": {
        "input_tokens": 100,
        "output_tokens": 50,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 200,
        "cache_creation": {"ephemeral_1h_input_tokens": 200, "ephemeral_5m_input_tokens": 0},
    },
}
CHAT = {
    "id": "c",
    "object": "chat.completion",
    "created": 1,
    "model": "gpt-5",
    "choices": [],
    "usage": {
        "prompt_tokens": 1000,
        "completion_tokens": 500,
        "total_tokens": 1500,
        "prompt_tokens_details": {"cached_tokens": 800},
        "completion_tokens_details": {"reasoning_tokens": 400},
    },
}
RESPONSE = {
    "id": "r",
    "object": "response",
    "model": "gpt-5",
    "output": [],
    "usage": {
        "input_tokens": 1000,
        "output_tokens": 500,
        "total_tokens": 1500,
        "input_tokens_details": {"cached_tokens": 800},
        "output_tokens_details": {"reasoning_tokens": 400},
    },
}
GEMINI = {
    "modelVersion": "gemini-2.5-flash",
    "usageMetadata": {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 800,
        "candidatesTokenCount": 100,
        "thoughtsTokenCount": 400,
    },
}
KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "thinking_tokens", "usd")
EVERY_KIND = '[[limit]]\nmatch = "model"\n' + "".join(f"{kind} = 9000\n" for kind in KINDS)
OF_CLAUDE, OF_GPT = "1300 50 1000 200 0 0.00255", "1000 500 800 0 400 0.00535"
OF_GEMINI = "1000 500 800 0 400 0.001334"
MINE = '[price."mine"]\ninput = 1000\noutput = 2000\n'


def gemini(**data):
    return google.genai.types.GenerateContentResponse.model_validate(data)


def answering(guard, answer):
    return guard.tool(lambda model="mine", prompt="", max_tokens=None: answer, name="model")


def streaming(guard, items, name="model"):
    @guard.tool(name=name)
    def stream(model="mine", **options):
        yield from items

    return stream


def spent(given, made, model="mine"):
    return {"model": model, "usage": {"input_tokens": given, "output_tokens": made}}


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize(
    ("response", "make", "expected"),
    [
        (CLAUDE, anthropic.types.Message.construct, OF_CLAUDE),
        (CHAT, openai.types.chat.ChatCompletion.construct, OF_GPT),
        (RESPONSE, openai.types.responses.Response.construct, OF_GPT),
        (GEMINI, gemini, OF_GEMINI),
    ],
)
def test_usage_is_read_and_priced_with_totals_that_include_their_parts(
    limited, used, response, make, expected, as_object
):
    guard = limited(EVERY_KIND)
    answering(guard, make(**response) if as_object else response)("gpt-5", "hello", 2000)
    assert used(guard) == expected.split()
    (call,) = guard.store.calls()
    assert [str(call.usage[kind]) for kind in KINDS] == expected.split()
    assert "approximate" not in call.usage


STREAMS = [
    (
        [
            (
                anthropic.types.RawMessageStartEvent.construct,
                {
                    "type": "message_start",
                    "message": {**CLAUDE, "usage": {**CLAUDE["usage"], "output_tokens": 1}},
                },
            ),
            (
                anthropic.types.RawContentBlockDeltaEvent.construct,
                {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "x" * 396}},
            ),
            (
                anthropic.types.RawMessageDeltaEvent.construct,
                {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 50}},
            ),
        ],
        OF_CLAUDE,
    ),
    (
        [
            (
                openai.types.chat.ChatCompletionChunk.construct,
                {"model": "gpt-5", "usage": None, "choices": [{"delta": {"content": "x" * 400}}]},
            ),
            (openai.types.chat.ChatCompletionChunk.construct, CHAT),
        ],
        OF_GPT,
    ),
    (
        [
            (
                openai.types.responses.ResponseTextDeltaEvent.construct,
                {"type": "response.output_text.delta", "delta": "x" * 400},
            ),
            (
                openai.types.responses.ResponseCompletedEvent.construct,
                {"type": "response.completed", "response": RESPONSE},
            ),
        ],
        OF_GPT,
    ),
    (
        [
            (
                gemini,
                {
                    "candidates": [{"content": {"parts": [{"text": "x" * 400}]}}],
                    "usageMetadata": {"promptTokenCount": 1000},
                },
            ),
            (gemini, GEMINI),
        ],
        OF_GEMINI,
    ),
]


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize(("events", "expected"), STREAMS)
def test_a_stream_counts_four_characters_a_token_until_real_usage_arrives(
    limited, used, events, expected, as_object
):
    guard = limited(EVERY_KIND)
    items = [make(**data) if as_object else data for make, data in events]
    assert list(streaming(guard, items)("gpt-5")) == items
    assert used(guard) == expected.split()
    list(streaming(guard, items[:-1])("gpt-5"))
    cut_short = list(guard.store.calls())[-1].usage
    assert (cut_short["output_tokens"], cut_short["approximate"]) == (100, True)


def test_a_call_reserves_its_input_and_maximum_output_and_settles_to_the_actual(limited, used):
    guard = limited(f"{MINE}[[limit]]\ntokens = 1000\nusd = 5")
    during = []

    @guard.tool
    def model(model, messages, **options):
        during.extend(used(guard))
        with pytest.raises(BudgetExceeded, match="600 used, and this call needs 401"):
            answering(guard, None)(max_tokens=401)
        return spent(90, 10)

    model("mine", [{"text": "x" * 400}], config={"max_output_tokens": 250, "candidate_count": 2})
    assert (during, used(guard)) == (["600", "1.1"], ["100", "0.11"])


def test_an_attached_image_is_not_estimated_as_text(limited):
    assert answering(limited("[[limit]]\ntokens = 2000"), "a cat")(
        prompt="data:image/png;base64," + "A" * 10**6
    )


def test_the_policys_figure_is_the_estimate_where_it_gives_one(limited):
    guard = limited("[[limit]]\ntokens = 1000\nestimate = 600")
    answering(guard, spent(1, 400))(max_tokens=10**6)
    with pytest.raises(BudgetExceeded, match="needs 600"):
        answering(guard, None)()


def test_an_excess_is_recorded_and_later_calls_are_refused(limited, used):
    guard = limited("[[limit]]\ntokens = 100")
    answering(guard, spent(100, 50))(max_tokens=10)
    assert (used(guard), next(guard.store.calls()).details["over_estimate"]) == (["150"], {"tokens": "140"})
    with pytest.raises(BudgetExceeded):
        guard.tool(lambda: None, name="any")()


def test_failed_and_cancelled_calls_are_metered(limited, used):
    guard = limited("[[limit]]\ntokens = 1000")

    @guard.tool
    async def model(max_tokens):
        if max_tokens == 1:
            report_usage(Usage(input_tokens=7))
            raise ConnectionError
        running.set()
        await asyncio.Event().wait()

    async def scenario():
        with pytest.raises(ConnectionError):
            await model(1)
        task = asyncio.create_task(model(300))
        await running.wait()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    running = asyncio.Event()
    asyncio.run(scenario())
    assert used(guard) == ["307"]


def test_a_result_that_states_no_usage_costs_at_least_its_estimate(limited, used):
    guard = limited("[[limit]]\ntokens = 1000")
    answering(guard, "x" * 40)(max_tokens=100)
    answering(guard, "x" * 40)()
    assert used(guard) == ["110"]


def test_usage_is_recorded_without_any_limit(limited):
    guard = limited(MINE)
    answering(guard, spent(3, 1))()
    assert (
        next(guard.store.calls()).usage.items()
        >= {"input_tokens": 3, "usd": "0.005", "model": "mine"}.items()
    )


def test_an_ordinary_tools_result_is_never_read_as_usage(limited, used):
    guard = limited("[[limit]]\ntokens = 1000\nusd = 1")
    guard.tool(lambda: spent(900, 900), name="download")()
    list(streaming(guard, [spent(900, 900)], "download")())
    assert used(guard) == ["0", "0"]


@pytest.mark.parametrize("name", ["no-such-model", "whisper-1", None])
def test_a_model_with_no_price_is_refused_under_a_money_budget(limited, name):
    with pytest.raises(BudgetExceeded, match=r"no known price; add \[price|names no model"):
        answering(limited("[[limit]]\nusd = 5"), None)(name)


def test_without_the_extra_the_refusal_names_it(limited, monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    with pytest.raises(BudgetExceeded, match=r"pip install .genai-prices"):
        answering(limited("[[limit]]\nusd = 5"), None)("gpt-4.1")


def test_unpriced_tokens_stop_a_money_budget_and_count_once_they_are_priced(limited, used):
    def search(guard):
        guard.tool(lambda: report_usage(Usage(input_tokens=1000, model="mine")), name="search")()

    search(guard := limited("[[limit]]\nusd = 5"))
    with pytest.raises(BudgetExceeded, match="mine has no known price"):
        search(guard)
    search(guard := limited(f"{MINE}[[limit]]\nusd = 5"))
    assert used(guard) == ["2"]


def test_the_policys_price_comes_before_the_listed_one(limited, used):
    guard = limited('[price."GPT-*"]\ninput = 1\noutput = 1\ncache_read = 0\n[[limit]]\nusd = 5')
    answering(guard, CHAT)("gpt-5")
    assert used(guard) == ["0.0007"]


def test_reports_add_up_and_replace_the_estimate(limited, used):
    guard = limited("[[limit]]\nusd = 5\nestimate = 1\n[[limit]]\nsum = { credits = 10 }\nestimate = 4")

    @guard.tool
    def search(*costs):
        for cost in costs:
            report_usage(Usage(usd=cost, sums={"credits": 1}))

    search(Decimal("0.1"), 0.2)
    assert used(guard) == ["0.3", "2"]
    search()
    assert used(guard) == ["1.3", "6"]


@pytest.mark.parametrize(
    "fields",
    [
        {"usd": -1},
        {"usd": "1"},
        {"input_tokens": 1.5},
        {"cache_read_tokens": 1},
        {"sums": {"a": float("nan")}},
    ],
)
def test_a_bad_report_is_refused(fields):
    with pytest.raises(InputError):
        Usage(**fields)


def test_a_streams_consumer_can_not_report_for_it(limited):
    for _ in streaming(limited(""), "ab")():
        with pytest.raises(InputError, match="no guarded tool"):
            report_usage(Usage(usd=1))


@pytest.mark.parametrize("name", ["model", "talk"])
@pytest.mark.parametrize(
    ("budget", "fitting"), [("tokens = 500", 250), ("bytes = 100", 12), ("output_tokens = 0", 0)]
)
def test_a_stream_is_cut_at_its_budget_and_closed(limited, name, budget, fitting):
    guard, got, closed = limited(f"[[limit]]\n{budget}"), [], []

    @guard.tool(name=name)
    def talk():
        try:
            while True:
                yield "12345678"
        finally:
            closed.append(True)

    with pytest.raises(BudgetExceeded):
        got.extend(talk())
    assert (len(got), bool(closed)) == (fitting, bool(fitting))


def test_racing_async_streams_share_a_money_budget(limited):
    guard, got = limited(f"{MINE}[[limit]]\nusd = 1"), []

    @guard.tool
    async def model(model):
        while True:
            yield "1234"

    async def consume():
        with pytest.raises(BudgetExceeded):
            async for item in model("mine"):
                got.append(item)

    async def race():
        await asyncio.gather(*(consume() for _ in range(4)))

    asyncio.run(race())
    assert 470 <= len(got) <= 500


def test_an_abandoned_stream_is_charged_for_what_flowed(limited, used):
    guard = limited("[[limit]]\ntokens = 1000")
    stream = streaming(guard, ["1234"] * 50)(max_tokens=500)
    next(stream), next(stream)
    stream.close()
    assert used(guard) == ["2"]


def test_a_stream_that_is_closed_can_still_report(limited, used):
    guard = limited("[[limit]]\nusd = 5")

    @guard.tool
    def feed():
        try:
            yield from "abc"
        finally:
            report_usage(Usage(usd=2))

    next(feed())
    assert used(guard) == ["2"]


def test_each_attempt_of_a_retried_call_reserves_and_settles(limited, used):
    guard = limited("[[limit]]\ncalls = 9\ntokens = 1000")

    @guard.tool(idempotent=True, retry=Retry(delay=0.001))
    def model(max_tokens):
        if used(guard)[0] == "1":
            raise ConnectionError
        return spent(1, 2)

    model(100)
    assert used(guard) == ["2", "103"]


def test_time_is_a_budget(limited, used):
    guard = limited("[[limit]]\nseconds = 0.05")
    with pytest.raises(BudgetExceeded, match="cut"):
        list(streaming(guard, (time.sleep(0.02) for _ in range(100)), "tick")())
    assert Decimal(used(guard)[0]) > Decimal("0.05")
    with pytest.raises(BudgetExceeded, match="used up"):
        guard.tool(lambda: None, name="any")()


def test_bytes_count_the_text_of_arguments_and_results(limited, used):
    guard = limited("[[limit]]\nbytes = 100")
    echo = guard.tool(lambda text: {"body": [text, b"123"]}, name="echo")
    echo("é" * 10)
    with pytest.raises(BudgetExceeded):
        echo("x" * 58)
    assert used(guard) == ["43"]


def test_usage_that_an_adapter_only_observes_is_charged(limited, used):
    guard = limited(f'{MINE}[[limit]]\nmatch = "model"\nper = "session"\ntokens = 100\nusd = 1')
    with guard.run(session="s"):
        refusals = [guard._gateway.charge(guard._current.get(), spent(50, 10)) for _ in range(2)]
    assert (refusals[0], refusals[1].key, used(guard)) == (None, "s", ["120", "0.14"])
