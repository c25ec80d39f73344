"""What real replies, streams and errors of each provider cost, in the SDKs' own types."""

import base64
import json
import random
import sys

import anthropic
import httpx2
import openai
import pytest
from anthropic.types.beta import BetaMessage, BetaRawMessageDeltaEvent, BetaRawMessageStartEvent
from google import genai
from google.genai import interactions, types
from openai.types import ImageGenCompletedEvent, ImagesResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.realtime import ResponseDoneEvent
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItemDoneEvent

from sayso import BudgetExceeded, report_usage

BUDGET = "[[limit]]\ntokens = 9_000_000\nusd = 500\n"


def tokens(given, made, **more):
    return {"input_tokens": given, "output_tokens": made, **more}


def claude(usage, model="claude-opus-5"):
    return BetaMessage.construct(id="m", type="message", model=model, content=[], usage=usage)


def chat(given, made, tier=None, kind=ChatCompletion, id="c", choices=(), **more):
    usage = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made, **more}
    return kind.construct(id=id, choices=list(choices), usage=usage, service_tier=tier)


def response(given, made, **more):
    usage = tokens(given, made, total_tokens=given + made, input_tokens_details={"cached_tokens": 0})
    return Response.construct(**{"id": "r", "output": [], "usage": usage, **more})


def search(id, action="search"):
    return {"id": id, "type": "web_search_call", "status": "completed", "action": {"type": action}}


def gemini(given, made, candidate=None, **more):
    usage = {"prompt_token_count": given, "candidates_token_count": made, **more}
    return types.GenerateContentResponse(candidates=[candidate or {}], usage_metadata=usage)


def realtime(id):
    usage = tokens(10_000, 10_000, total_tokens=20_000)
    usage |= {f"{side}_token_details": {"audio_tokens": 10_000} for side in ("input", "output")}
    return ResponseDoneEvent.construct(type="response.done", response={"id": id, "usage": usage})


COMPACTED = tokens(
    23_000,
    1000,
    iterations=[tokens(180_000, 3500, type="compaction"), tokens(23_000, 1000, type="message")],
)
ADVISED = tokens(1000, 0, iterations=[tokens(10_000, 1000, type="advisor_message", model="claude-opus-5")])
FELL_BACK = tokens(
    1000,
    100,
    iterations=[
        tokens(1000, 200, type="message", model="claude-opus-5"),
        tokens(1000, 100, type="fallback_message", model="claude-haiku-4-5"),
    ],
)
IMAGE = tokens(100, 4000, total_tokens=4100, input_tokens_details={"text_tokens": 100, "image_tokens": 0})
LIVE = types.LiveServerMessage(
    server_content={"turn_complete": True},
    usage_metadata={
        "prompt_token_count": 100,
        "response_token_count": 50_000,
        "response_tokens_details": [{"modality": "AUDIO", "token_count": 50_000}],
    },
)
INTERACTION = interactions.Interaction.model_construct(
    usage=interactions.Usage(
        total_input_tokens=100_000,
        total_cached_tokens=90_000,
        total_output_tokens=1000,
        total_thought_tokens=1000,
        total_tokens=102_000,
        output_tokens_by_modality=[{"modality": "audio", "tokens": 1000}],
    )
)
CONVERSE = {
    "usage": {
        "inputTokens": 1000,
        "outputTokens": 100,
        "totalTokens": 111_100,
        "cacheReadInputTokens": 100_000,
        "cacheWriteInputTokens": 10_000,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 10_000}],
    }
}
GROUNDED = {"grounding_metadata": {"web_search_queries": ["a", "b", "a"]}}
CACHED = {"cache_read_input_tokens": 80_000, "cache_creation_input_tokens": 10_000}
DETAILS = {"prompt_tokens_details": {"cached_tokens": 80_000, "cache_write_tokens": 10_000}}
SEARCHES = [*map(search, "0123456789"), search("page", "open_page")]

#: The model that is asked for, its reply, and the tokens and dollars that it comes to.
REPLIES = {
    "compaction": ("claude-opus-5", claude(COMPACTED), "207500 1.1275"),
    "advisor": ("claude-haiku-4-5", claude(ADVISED, "claude-haiku-4-5"), "12000 0.076"),
    "fallback": ("claude-opus-5", claude(FELL_BACK, "claude-haiku-4-5"), "2300 0.0115"),
    "fast": ("claude-opus-5", claude(tokens(100_000, 10_000, speed="fast")), "110000 1.5"),
    "batch": ("claude-opus-5", claude(tokens(100_000, 10_000, service_tier="batch")), "110000 0.375"),
    "priority": ("gpt-5", chat(100_000, 10_000, "priority"), "110000 0.45"),
    "flex": ("gpt-5", response(100_000, 10_000, service_tier="flex"), "110000 0.1125"),
    "vertex flex": ("gemini-4-argon", gemini(100_000, 0, traffic_type="ON_DEMAND_FLEX"), "100000 0.2"),
    "searches": ("gpt-5", response(800, 100, output=SEARCHES), "900 0.102"),
    "grounding": ("gemini-3.8-live", gemini(1000, 0, GROUNDED), "1000 0.02875"),
    "grounded prompt": ("gemini-2.5-flash", gemini(1000, 0, GROUNDED), "1000 0.0353"),
    "image": ("gpt-image-1.5", ImagesResponse.construct(usage=IMAGE), "4100 0.1285"),
    "image event": ("gpt-image-1.5", ImageGenCompletedEvent.construct(usage=IMAGE), "4100 0.1285"),
    "realtime": ("gpt-realtime", realtime("a"), "20000 0.96"),
    "live": ("gemini-3.8-live", LIVE, "50100 0.600075"),
    "interaction": ("gemini-2.5-flash", INTERACTION, "102000 0.0107"),
    "interaction audio": ("gemini-3.8-live", INTERACTION, "102000 0.0915"),
    "converse": ("global.anthropic.claude-opus-5", CONVERSE, "111100 0.1575"),
    "litellm": ("claude-opus-5", chat(100_000, 0, **CACHED), "100000 0.1525"),
    "openrouter": ("claude-opus-5", chat(100_000, 0, **DETAILS), "100000 0.1525"),
    "deepseek": ("deepseek-v3.1-terminus", chat(100_000, 0, prompt_cache_hit_tokens=90_000), "100000 0.0144"),
}


def guarded(guard, reply):
    return guard.tool(lambda model="gpt-5", **options: reply, name="model")


def streamed(guard, items, model="gpt-5", **options):
    @guard.tool(name="model")
    def stream(model, **options):
        yield from items

    return list(stream(model, **options))


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("case", REPLIES)
def test_each_part_of_a_reply_counts_at_its_price(limited, used, caplog, case, as_json):
    model, reply, expected = REPLIES[case]
    if as_json and not isinstance(reply, dict):
        reply = reply.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    guarded(guard := limited(BUDGET), reply)(model)
    assert (used(guard), caplog.text) == (expected.split(), "")


@pytest.mark.parametrize("case", REPLIES)
def test_tokens_count_the_same_without_genai_prices(limited, used, monkeypatch, case):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    model, reply, expected = REPLIES[case]
    guarded(guard := limited(BUDGET + '[price."*"]\ninput = 1\noutput = 1'), reply)(model)
    assert used(guard)[0] == expected.split()[0]


def test_genai_prices_reads_a_shape_that_sayso_does_not_know(limited, used):
    reply = {"usage": {"billed_units": tokens(1000, 100)}}
    guarded(guard := limited(BUDGET), reply)("command-r-plus")
    assert used(guard) == ["1100", "0.0045"]


def test_an_advisor_never_takes_the_price_of_the_model_that_asked_it(limited, used):
    guard = limited(BUDGET + '[price."mine"]\ninput = 0\noutput = 0')
    guard.tool(lambda: report_usage(claude(ADVISED, "mine")), name="research")()
    guarded(guard, claude(ADVISED, "mine"))("mine")
    assert used(guard) == ["24000", "0.15"]


def test_a_request_reserves_at_the_tier_that_it_asks_for(limited):
    model = guarded(limited("[[limit]]\nusd = 0.4"), claude(tokens(1, 1)))
    model("claude-opus-5", max_tokens=10_000)
    with pytest.raises(BudgetExceeded, match=r"needs 0\.5"):
        model("claude-opus-5", max_tokens=10_000, speed="fast")


def test_bedrocks_own_arguments_name_the_model(limited, used):
    guard = limited(BUDGET)
    guard.tool(lambda **request: CONVERSE, name="model")(modelId="global.anthropic.claude-opus-5")
    assert used(guard) == ["111100", "0.1575"]


def messages(start, end):
    return [
        BetaRawMessageStartEvent.construct(type="message_start", message=claude(start)),
        BetaRawMessageDeltaEvent.construct(type="message_delta", delta={}, usage=end),
    ]


def chunks(id):
    last = {"delta": {"content": "Hello"}, "finish_reason": "stop"}
    return [
        ChatCompletionChunk.construct(id=id, choices=[last]),
        chat(1000, 100, None, ChatCompletionChunk, id),
    ]


STREAMS = {
    "iterations": ("claude-opus-5", messages(tokens(23_000, 1, speed="fast"), COMPACTED), "207500 2.255"),
    "two messages": ("claude-opus-5", messages(tokens(1000, 1), {"output_tokens": 100}) * 2, "2200 0.015"),
    "two chats": ("gpt-5", [*chunks("a"), *chunks("b")], "2200 0.0045"),
    "realtime": ("gpt-realtime", [realtime("a"), realtime("b")], "40000 1.92"),
    "live": ("gemini-3.8-live", [LIVE, LIVE], "100200 1.20015"),
    "converse": (
        "global.anthropic.claude-opus-5",
        [{"contentBlockDelta": {"delta": {"text": "Hi"}}}, {"messageStop": {}}, {"metadata": CONVERSE}],
        "111100 0.1575",
    ),
    "interaction": (
        "gemini-2.5-flash",
        [interactions.InteractionCompletedEvent.model_construct(interaction=INTERACTION)],
        "102000 0.0107",
    ),
    "searches": (
        "gpt-5",
        [
            *(
                ResponseOutputItemDoneEvent.construct(type="response.output_item.done", item=it)
                for it in SEARCHES
            ),
            ResponseCompletedEvent.construct(type="response.completed", response=REPLIES["searches"][1]),
        ],
        "900 0.102",
    ),
}


@pytest.mark.parametrize("case", STREAMS)
def test_each_request_in_a_stream_counts_once_also_when_it_is_returned_as_a_list(limited, used, case):
    model, items, expected = STREAMS[case]
    streamed(guard := limited(BUDGET), items, model)
    assert used(guard) == expected.split()
    guarded(guard, items)(model)
    assert used(guard)[0] == str(2 * int(expected.split()[0]))


def test_a_stream_without_usage_that_outgrows_its_estimate_costs_what_flowed(limited, used):
    streamed(guard := limited(BUDGET), ["four"] * 100, max_tokens=10)
    assert used(guard) == ["100", "0.001"]


def test_a_stream_that_ends_without_usage_keeps_its_estimate_and_warns(limited, used, caplog):
    streamed(guard := limited(BUDGET), chunks("a")[:1], max_tokens=5000)
    assert (used(guard), "include_usage" in caplog.text) == (["5000", "0.05"], True)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Response.construct(id="r", status="queued", background=True, output=[], usage=None), "background"),
        (iter(chunks("a")), "yield from"),
        ({"usage": {"units": 7}}, "shape"),
        ({"usage": {"input_tokens": 7, "generated_tokens": 900}}, "shape"),
        ({"usage": tokens("7", "900")}, "shape"),
        ("Hello", "whole reply"),
    ],
)
def test_a_result_whose_usage_can_not_be_read_keeps_its_estimate_and_warns(
    limited, used, caplog, reply, advice
):
    guarded(guard := limited(BUDGET), reply)(max_tokens=5000)
    assert (used(guard), advice in caplog.text) == (["5000", "0.05"], True)


@pytest.mark.parametrize("way", ["whole", "stream", "chat stream"])
def test_every_request_of_geminis_automatic_function_calling_counts(limited, used, way):
    requests = []

    def serve(request):
        requests.append(request)
        part = {"text": "done"} if len(requests) == 6 else {"functionCall": {"name": "look", "args": {}}}
        reply = {
            "responseId": str(len(requests)),
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 10},
        }
        return httpx2.Response(200, text=f"{'' if way == 'whole' else 'data: '}{json.dumps(reply)}\n\n")

    def look() -> str:
        return "nothing"

    options = {
        "base_url": "http://127.0.0.1",
        "httpx_client": httpx2.Client(transport=httpx2.MockTransport(serve)),
    }
    client, guard = genai.Client(api_key="not-a-key", http_options=options), limited(BUDGET)
    request = {"model": "gemini-2.5-flash", "config": {"tools": [look]}}
    if way == "whole":
        guarded(guard, client.models.generate_content(**request, contents="go"))(request["model"])
    elif way == "stream":
        streamed(guard, client.models.generate_content_stream(**request, contents="go"), request["model"])
    else:
        streamed(guard, client.chats.create(**request).send_message_stream("go"), request["model"])
    assert (len(requests), used(guard)) == (6, ["6060", "0.00195"])


REQUEST = httpx2.Request("POST", "http://127.0.0.1")


def status_error(sdk, status):
    return sdk.APIStatusError("no", response=httpx2.Response(status, request=REQUEST), body=None)


class BedrockError(Exception):
    def __init__(self, status):
        self.response = {"ResponseMetadata": {"HTTPStatusCode": status}}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("error", "spent"),
    [
        (status_error(openai, 400), "0 0"),
        (status_error(openai, 429), "0 0"),
        (status_error(openai, 503), "0 0"),
        (status_error(anthropic, 529), "0 0"),
        (genai.errors.ClientError(429, {}), "0 0"),
        (BedrockError(429), "0 0"),
        (status_error(openai, 500), "1000 0.01"),
        (status_error(anthropic, 504), "1000 0.01"),
        (openai.APITimeoutError(REQUEST), "1000 0.01"),
    ],
)
def test_a_request_that_the_provider_refuses_is_a_call_that_costs_nothing(
    limited, used, error, spent, streams
):
    guard = limited(BUDGET + "[[limit]]\ncalls = 9")

    def fail(model, max_tokens):
        raise error

    def stream(model, max_tokens):
        yield fail(model, max_tokens)

    with pytest.raises(type(error)):
        list(guard.tool(stream if streams else fail, name="model")("gpt-5", 1000))
    assert used(guard) == [*spent.split(), "1"]


@pytest.mark.parametrize("error", [status_error(anthropic, 529), openai.APITimeoutError(REQUEST)])
def test_a_stream_that_fails_part_of_the_way_keeps_its_estimate(limited, used, error):
    def broken():
        yield chunks("a")[0]
        raise error

    with pytest.raises(type(error)):
        streamed(guard := limited(BUDGET), broken(), max_tokens=1000)
    assert used(guard) == ["1000", "0.01"]


@pytest.mark.both_stores
def test_a_replayed_run_tries_a_refused_request_again(limited, used):
    guard, outcomes = limited(BUDGET, real_time=True), [status_error(openai, 429), chat(10, 1)]

    @guard.tool
    def model(model):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    with pytest.raises(openai.APIStatusError), guard.run("job", replay=True):
        model("gpt-5")
    for _ in range(2):
        with guard.run("job", replay=True):
            assert model("gpt-5").usage.total_tokens == 11
    assert used(guard)[0] == "11"


BYTES = random.Random(0).randbytes(1_500_000)
ENCODED = base64.b64encode(BYTES).decode()


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image", "source": {"type": "base64", "media_type": "image/heic", "data": ENCODED}},
        {"type": "input_file", "file_data": f"data:application/pdf;base64,{ENCODED}"},
        {"type": "input_audio", "input_audio": {"data": base64.encodebytes(BYTES).decode()}},
        {"inlineData": {"mimeType": "video/mp4", "data": base64.urlsafe_b64encode(BYTES).decode()}},
        {"images": [ENCODED]},
        types.Part.from_bytes(data=BYTES, mime_type="application/pdf"),
        base64.b64encode(b"%PDF-1.7" + BYTES).decode(),
    ],
    ids=range(7),
)
def test_media_is_estimated_as_media(limited, part):
    assert guarded(limited("[[limit]]\ntokens = 2000"), chat(1, 1))(messages=[{"content": [part]}])


@pytest.mark.parametrize(
    "part",
    [{"text": ENCODED[:9000]}, {"source": {"data": "some words " * 900}}, "data: 1\n" * 2000],
    ids=range(3),
)
def test_long_text_is_estimated_as_text(limited, part):
    with pytest.raises(BudgetExceeded):
        guarded(limited("[[limit]]\ntokens = 2000"), chat(1, 1))(messages=[{"content": [part]}])
