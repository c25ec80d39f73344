"""Each form of call, on the real SDKs, settles to what the provider billed."""

import asyncio
import inspect
from decimal import Decimal

import anthropic
import httpx2
import pydantic
import pytest

POLICY = """
allow = ["model"]

[price."*"]
input = 1000
output = 2000
cache_read = 1000

[[limit]]
per = "global"
usd = 100
"""
HELLO = [{"role": "user", "content": "How is the weather?"}]
CHAT, INPUT = {"model": "house", "messages": HELLO}, {"model": "house", "input": "How is the weather?"}
CLAUDE, GEMINI = {**CHAT, "max_tokens": 100}, {"model": "house", "contents": "How is the weather?"}


class Answer(pydantic.BaseModel):
    answer: str


class PassOn(anthropic.Middleware):
    def handle(self, request, call_next):
        return call_next(request)

    async def handle_async(self, request, call_next):
        return await call_next(request)


def weather() -> str:
    """Tell the weather."""
    return "21 degrees"


async def async_weather() -> str:
    """Tell the weather."""
    return weather()


def runner(client, **options):
    if isinstance(client, anthropic.AsyncAnthropic):
        tool = anthropic.beta_async_tool(async_weather, name="weather")
    else:
        tool = anthropic.beta_tool(weather)
    return client.beta.messages.tool_runner(**CLAUDE, tools=[tool], **options).until_done()


def other_http(client):
    return httpx2.AsyncClient() if type(client).__name__.startswith("Async") else httpx2.Client()


def chat_with_tools(client):
    return client.chats.create(model="house", config={"tools": [weather]})


FORMS = {
    "openai": {
        "chat": lambda c: c.chat.completions.create(**CHAT),
        "chat, streamed": lambda c: c.chat.completions.create(**CHAT, stream=True),
        "chat.stream": lambda c: c.chat.completions.stream(**CHAT),
        "chat.parse": lambda c: c.chat.completions.parse(**CHAT, response_format=Answer),
        "responses": lambda c: c.responses.create(**INPUT),
        "responses, streamed": lambda c: c.responses.create(**INPUT, stream=True),
        "responses.stream": lambda c: c.responses.stream(**INPUT),
        "responses.parse": lambda c: c.responses.parse(**INPUT, text_format=Answer),
        "beta": lambda c: c.beta.responses.create(**INPUT),
        "completions": lambda c: c.completions.create(model="house", prompt="Once"),
        "embeddings": lambda c: c.embeddings.create(**INPUT),
        "images": lambda c: c.images.generate(model="house", prompt="A cat"),
        "with_options": lambda c: c.with_options(timeout=9).copy().responses.create(**INPUT),
        "another http client": lambda c: c.copy(http_client=other_http(c)).responses.create(**INPUT),
        "raw": lambda c: c.with_raw_response.chat.completions.create(**CHAT),
        "raw, streamed": lambda c: c.chat.completions.with_raw_response.create(**CHAT, stream=True),
        "streaming response": lambda c: c.with_streaming_response.responses.create(**INPUT),
        "streaming response, streamed": lambda c: c.responses.with_streaming_response.create(
            **INPUT, stream=True
        ),
        "post": lambda c: c.post("/chat/completions", body=CHAT, cast_to=object),
    },
    "azure": {
        "chat": lambda c: c.chat.completions.create(**CHAT),
        "responses": lambda c: c.with_options(timeout=9).responses.create(**INPUT, stream=True),
    },
    "anthropic": {
        "messages": lambda c: c.messages.create(**CLAUDE),
        "streamed": lambda c: c.messages.create(**CLAUDE, stream=True),
        "stream": lambda c: c.messages.stream(**CLAUDE),
        "parse": lambda c: c.messages.parse(**CLAUDE, output_format=Answer),
        "beta": lambda c: c.beta.messages.create(**CLAUDE),
        "beta.stream": lambda c: c.beta.messages.stream(**CLAUDE),
        "tool runner": runner,
        "tool runner, streamed": lambda c: runner(c, stream=True),
        "with_options": lambda c: c.with_options(timeout=9).copy().messages.create(**CLAUDE),
        "another http client": lambda c: c.copy(http_client=other_http(c)).messages.create(**CLAUDE),
        "middleware": lambda c: c.with_middleware(PassOn()).messages.create(**CLAUDE),
        "raw": lambda c: c.with_raw_response.messages.create(**CLAUDE),
        "streaming response": lambda c: c.messages.with_streaming_response.create(**CLAUDE, stream=True),
    },
    "claude on vertex": {
        "messages": lambda c: c.messages.create(**CLAUDE),
        "stream": lambda c: c.messages.stream(**CLAUDE),
    },
    "google": {
        "generate": lambda c: c.models.generate_content(**GEMINI),
        "streamed": lambda c: c.models.generate_content_stream(**GEMINI),
        "function calling": lambda c: c.models.generate_content(**GEMINI, config={"tools": [weather]}),
        "function calling, streamed": lambda c: c.models.generate_content_stream(
            **GEMINI, config={"tools": [weather]}
        ),
        "function calling in a chat": lambda c: chat_with_tools(c).send_message("Well?"),
        "function calling in a chat, streamed": lambda c: chat_with_tools(c).send_message_stream("Well?"),
        "interactions": lambda c: c.interactions.create(**INPUT),
        "interactions, streamed": lambda c: c.interactions.create(**INPUT, stream=True),
    },
    "vertex": {"generate": lambda c: c.models.generate_content(**GEMINI)},
}


async def use_up(made):
    """Await, enter, parse and iterate whatever a method has returned, and give what comes of it."""
    if inspect.isawaitable(made):
        return await use_up(await made)
    if isinstance(made, pydantic.BaseModel | dict):
        return [made]
    if hasattr(made, "http_response"):
        return await use_up(made.parse())
    if hasattr(made, "__aiter__"):
        return [item async for item in made]
    if hasattr(made, "__iter__"):
        return list(made)
    if hasattr(made, "__aenter__"):
        async with made as entered:
            return await use_up(entered)
    with made as entered:
        return await use_up(entered)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize(("sdk", "form"), [(sdk, form) for sdk in FORMS for form in FORMS[sdk]])
def test_it_settles_to_the_providers_usage(make_guard, provider, connect, caplog, sdk, form, is_async):
    guard = make_guard(POLICY)
    client = connect(guard, sdk, is_async)

    async def session():
        with guard.run(tenant="acme"):
            return await use_up(FORMS[sdk][form](client))

    got = asyncio.run(session())
    assert form in ("embeddings", "images") or "sunny" in repr(got)
    assert len(provider.billed) == (2 if form.startswith(("tool runner", "function calling")) else 1)
    calls = list(guard.store.calls())
    assert [(it.usage["input_tokens"], it.usage["output_tokens"]) for it in calls] == provider.billed
    assert {(it.tool, it.status, it.tenant, it.args["model"]) for it in calls} == {
        ("model", "ok", "acme", "house")
    }
    (budget,) = guard.store.usage(guard.store._policy)
    assert budget.used == sum(Decimal(given + 2 * made) / 1000 for given, made in provider.billed)
    assert not [record for record in caplog.records if record.name == "sayso"]
