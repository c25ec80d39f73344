"""The frameworks' own clients for real providers, against scripted servers on loopback."""

import asyncio

from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from anthropic import AsyncAnthropic
from frameworks.policy import POLICY, record, refund, used
from hosts.claude_code import Messages
from hosts.codex import Responses
from openai import AsyncOpenAI
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai.models import override_allow_model_requests
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from sayso.integrations.openai_agents import guard_agent
from sayso.integrations.pydantic_ai import GuardCapability

CHECKED = (
    POLICY
    + """
[[check]]
match = "model"
detect = ["pii", "secrets"]
on = ["input", "output"]
action = "mask"

[[limit]]
per = "global"
tokens = 100_000
"""
)
CALLS = [("customer", {}), refund(5)]


def check(guard, shop, server):
    assert "orders" in server.shown[0] and "ann@" not in server.shown[0] and shop.done == [("A1", 5)]
    assert record(guard, "model") == [("allow", "ok")] * 3 and used(guard) == [45]


def test_the_openai_agents_sdk_on_the_responses_api(make_guard, shop):
    async def session():
        async with AsyncOpenAI(base_url=f"{server.url}/v1", api_key="not-a-key") as client:
            model = OpenAIResponsesModel("gpt-5", client)
            agent = guard_agent(Agent("a", model=model, tools=[*map(function_tool, shop.tools)]), guard)
            async for _ in Runner.run_streamed(agent, "go").stream_events():
                pass

    guard = make_guard(CHECKED)
    with Responses(CALLS) as server:
        asyncio.run(session())
    check(guard, shop, server)


def test_pydantic_ai_on_the_messages_api(make_guard, shop):
    async def session():
        async with AsyncAnthropic(base_url=server.url, api_key="not-a-key") as client:
            model = AnthropicModel("claude-sonnet-4-5", provider=AnthropicProvider(anthropic_client=client))
            agent = PydanticAgent(model, tools=shop.tools, capabilities=[GuardCapability(guard)])
            async with agent.run_stream("go") as result:
                assert await result.get_output() == "done"

    guard = make_guard(CHECKED)
    with Messages(CALLS) as server, override_allow_model_requests(True):
        asyncio.run(session())
    check(guard, shop, server)
