"""Each priced part of a reply, through each adapter."""

import asyncio
import json

import httpx2
import pytest
from agents import Agent, ModelSettings, OpenAIResponsesModel, Runner
from anthropic import AsyncAnthropic
from frameworks.policy import used
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from openai import AsyncOpenAI, RateLimitError
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models import override_allow_model_requests
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.native_tools import AdvisorTool
from pydantic_ai.providers.anthropic import AnthropicProvider

from sayso.integrations.langchain import GuardMiddleware
from sayso.integrations.openai_agents import guard_agent
from sayso.integrations.pydantic_ai import GuardCapability

POLICY = 'default = "allow"\n[[limit]]\ntokens = 1_000_000\nusd = 50'
NO_CACHE = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
ADVICE = {"type": "advisor_message", "model": "claude-opus-4-8", "input_tokens": 10_000, "output_tokens": 0}
#: In fast mode 0.01 + 0.2 + 0.005; two searches 0.02; the advisor 0.05.
CLAUDE = {
    "input_tokens": 1000,
    "output_tokens": 100,
    "cache_creation_input_tokens": 10_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 10_000, "ephemeral_5m_input_tokens": 0},
    "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 0},
    "speed": "fast",
    "iterations": [{**ADVICE, **NO_CACHE}],
}
SEARCHES = [
    {"id": id, "type": "web_search_call", "status": "completed", "action": {"type": "search", "query": id}}
    for id in "0123456789"
]


def client(kind, status, reply, events):
    """An SDK's own client, whose requests are answered in this process."""

    def serve(request):
        if status != 200 or not json.loads(request.content).get("stream"):
            return httpx2.Response(status, json=reply)
        text = "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events)
        return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(serve))
    return kind(base_url="http://127.0.0.1", api_key="not-a-key", http_client=http, max_retries=0)


def run_openai_agents(guard, streams, status=200):
    text = {"type": "output_text", "text": "done", "annotations": []}
    message = {"id": "m", "type": "message", "role": "assistant", "status": "completed", "content": [text]}
    usage = {
        "input_tokens": 800,
        "output_tokens": 100,
        "total_tokens": 900,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    reply = {"id": "r", "output": [*SEARCHES, message], "usage": usage, "service_tier": "priority"}
    events = [{"type": "response.completed", "response": reply, "sequence_number": 0}]
    model = OpenAIResponsesModel("gpt-5", client(AsyncOpenAI, status, reply, events))
    settings = ModelSettings(max_tokens=500, extra_args={"service_tier": "priority"})
    agent = guard_agent(Agent("a", model=model, model_settings=settings), guard)

    async def stream():
        async for _ in Runner.run_streamed(agent, "go").stream_events():
            pass

    asyncio.run(stream() if streams else Runner.run(agent, "go"))


def run_pydantic_ai(guard, streams, status=200):
    text = {"type": "text", "text": "done"}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": "claude-opus-5", "usage": CLAUDE}
    events = [
        {"type": "message_start", "message": {**reply, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": text},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": CLAUDE},
        {"type": "message_stop"},
    ]
    sdk = client(AsyncAnthropic, status, {**reply, "content": [text], "stop_reason": "end_turn"}, events)
    model = AnthropicModel("claude-opus-5", provider=AnthropicProvider(anthropic_client=sdk))
    advisor = NativeTool(AdvisorTool(model="claude-opus-4-8"))
    agent = PydanticAgent(model, capabilities=[advisor, GuardCapability(guard)])

    async def stream():
        async with agent.run_stream("go") as result:
            await result.get_output()

    with override_allow_model_requests(True):
        asyncio.run(stream() if streams else agent.run("go"))


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("run", "expected"), [(run_openai_agents, [900, 0.104]), (run_pydantic_ai, [21_100, 0.285])]
)
def test_searches_tiers_cache_and_advisors_count(make_guard, run, expected, streams):
    run(guard := make_guard(POLICY), streams)
    assert used(guard) == expected


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("run", [run_openai_agents, run_pydantic_ai])
def test_a_request_that_the_provider_refuses_costs_nothing(make_guard, run, streams):
    with pytest.raises((RateLimitError, ModelHTTPError)):
        run(guard := make_guard(POLICY), streams, 429)
    assert used(guard) == [0, 0]


class Chat(BaseChatModel):
    model: str
    reply: dict
    _llm_type = "scripted"

    def _generate(self, *args, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**self.reply))])

    def _stream(self, *args, **options):
        yield ChatGenerationChunk(message=AIMessageChunk(**self.reply))
        yield ChatGenerationChunk(message=AIMessageChunk("", chunk_position="last"))


def totals(given, made, **details):
    counts = {"input_tokens": given, "output_tokens": made, "total_tokens": given + made}
    return {**counts, "input_token_details": details}


@pytest.mark.parametrize("mode", ["values", "messages"])
@pytest.mark.parametrize(
    ("model", "content", "metadata", "usage", "expected"),
    [
        ("claude-opus-5", "done", {"usage": CLAUDE}, totals(11_000, 100), [21_100, 0.285]),
        (
            "claude-opus-5",
            [{"type": "server_tool_use", "name": "web_search", "id": "s", "input": {}}],
            {},
            totals(11_000, 0, cache_creation=0, ephemeral_1h_input_tokens=10_000),
            [11_000, 0.115],
        ),
        (
            "gpt-5",
            SEARCHES,
            {"service_tier": "priority"},
            totals(1000, 0, priority_cache_read=800, priority=200),
            [1000, 0.1007],
        ),
    ],
)
def test_langchains_replies_count_in_full(make_guard, model, content, metadata, usage, expected, mode):
    chat = Chat(
        model=model, reply={"content": content, "response_metadata": metadata, "usage_metadata": usage}
    )
    agent = create_agent(chat, [], middleware=[GuardMiddleware(guard := make_guard(POLICY))])
    list(agent.stream({"messages": ["go"]}, stream_mode=mode))
    assert used(guard) == expected
