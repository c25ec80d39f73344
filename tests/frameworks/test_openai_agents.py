"""What only the OpenAI Agents SDK does."""

import asyncio
import json

import pytest
from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    ModelProvider,
    RunConfig,
    Runner,
    ShellTool,
    Usage,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from frameworks.policy import POLICY, record, refund, used
from openai.types import responses
from scenarios.drivers import ACT_SERVER

from sayso import BudgetExceeded, Denied, Halted, InputError
from sayso.integrations.openai_agents import guard_agent, request_of

TOKENS = '[[limit]]\nper = "global"\ntokens = 1000\n'


def scripted(*items, tokens=15):
    usage = Usage(1, input_tokens=tokens - 5, output_tokens=5, total_tokens=tokens)
    return ScriptedModel([*([item] for item in items), [assistant_message("done")]], default_usage=usage)


def call(amount, label="c0"):
    return function_call(*refund(amount), call_id=label)


def run(*args, **options):
    return asyncio.run(Runner.run(*args, **options))


def approved(agent, result, **options):
    state = result.to_state()
    for item in result.interruptions:
        state.approve(item, **options)
    return run(agent, state)


class Provider(ModelProvider):
    def __init__(self, model):
        self.model = model

    def get_model(self, name):
        return self.model


@pytest.fixture
def tools(shop):
    return [function_tool(shop.tools[0])]


@pytest.mark.parametrize("reach", [lambda agent: agent, handoff])
def test_clones_and_agents_handed_off_to_are_guarded(make_guard, shop, tools, reach):
    billing = Agent("billing", model=scripted(call(2000)), tools=tools)
    front = Agent("front", model=scripted(function_call("transfer_to_billing", {}, call_id="h")))
    front.handoffs, billing.handoffs = [reach(billing)], [front]
    run(guard_agent(front, guard := make_guard(POLICY)).clone(), "go")
    assert shop.done == [] and [it.agent for it in guard.store.calls() if it.tool == "refund"] == ["billing"]
    with pytest.raises(InputError, match="another guard"):
        guard_agent(front, make_guard(POLICY))


def test_an_agent_used_as_a_tool_can_pause_and_its_outer_call_counts_once(make_guard, shop, tools):
    guard = make_guard(
        POLICY + '[[rule]]\nmatch = "bill"\neffect = "allow"\n[[limit]]\nmatch = "bill"\ncalls = 1'
    )
    billing = Agent("billing", model=scripted(call(80)), tools=tools)
    asks = scripted(function_call("bill", {"input": "go"}, call_id="outer"))
    front = guard_agent(Agent("front", model=asks, tools=[billing.as_tool("bill", "")]), guard)
    paused = run(front, "go")
    assert request_of(paused.interruptions[0]).agent == "billing"
    assert approved(front, paused).final_output == "done" and shop.done == [("A1", 80)]
    assert used(guard) == [1]


def test_always_approve_is_no_answer_to_a_later_call(make_guard, shop, tools):
    agent = Agent("a", model=scripted(call(80), call(90, "c1")), tools=tools)
    guard_agent(agent, guard := make_guard(POLICY))
    approved(agent, run(agent, "go"), always_approve=True)
    assert shop.done == [("A1", 80)] and guard.store.pending()[0].args["amount"] == 90


def test_a_tools_own_approval_and_the_agents_own_hooks_are_kept(make_guard, shop):
    ended = []

    class Hooks(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            ended.append(result)

    tool = function_tool(shop.tools[0], needs_approval=True)
    agent = Agent("a", model=scripted(call(2000), call(5, "c1")), tools=[tool], hooks=Hooks())
    paused = run(guard_agent(agent, make_guard(POLICY)), "go")
    assert [(item.call_id, request_of(item)) for item in paused.interruptions] == [("c1", None)]
    approved(agent, paused)
    assert ended[1:] == ["refunded 5"]


def test_an_error_that_the_sdk_swallows_is_recorded_as_a_failure(make_guard, tools):
    agent = Agent("a", model=scripted(function_call(*refund(5, "broken"), call_id="c0")), tools=tools)
    run(guard_agent(agent, guard := make_guard(POLICY)), "go")
    assert record(guard) == [("allow", "failed")]


def test_a_denial_need_not_fit_the_tools_output_schema(make_guard):
    schema = {"type": "object", "properties": {}}
    tool = FunctionTool("refund", "", schema, None, strict_json_schema=False, output_json_schema=schema)
    run(
        guard_agent(Agent("a", model=(model := scripted(call(2000))), tools=[tool]), make_guard(POLICY)), "go"
    )
    assert "too much" in str(model.last_call.input[-1])


def test_an_mcp_servers_tools_are_named_as_the_proxy_names_them(make_guard, tmp_path):
    guard = make_guard('allow = ["model"]\ndeny = ["shop.act"]')

    async def session():
        program, *args = ACT_SERVER
        async with MCPServerStdio(
            {"command": program, "args": args, "cwd": tmp_path},
            name="shop",
            client_session_timeout_seconds=60,
        ) as server:
            model = scripted(function_call("act", {"command": "true"}, call_id="c0"))
            await Runner.run(guard_agent(Agent("a", model=model, mcp_servers=[server]), guard), "go")

    asyncio.run(session())
    assert record(guard, "shop.act") == [("deny", "refused")]


def test_shell_patch_and_custom_tools_are_judged(make_guard, tmp_path):
    did = []

    class Editor:
        def create_file(self, operation):
            did.append(operation.path)

    def shell(label, *commands):
        fields = {"type": "shell_call", "id": label, "status": "completed", "action": {"commands": commands}}
        return responses.ResponseFunctionShellToolCall(call_id=label, **fields)

    def patch(path):
        operation = {"type": "create_file", "path": path, "diff": "+x"}
        fields = {"type": "apply_patch_call", "id": path, "status": "completed", "operation": operation}
        return responses.ResponseApplyPatchToolCall(call_id=path, **fields)

    note = responses.ResponseCustomToolCall(type="custom_tool_call", call_id="n", name="note", input="hello")
    guard = make_guard(
        'default = "ask"\nallow = ["model", "shell(ls)"]\ndeny = ["shell(reboot)", "write(*.pem)"]'
    )
    agent = Agent(
        "a",
        model=scripted(
            shell("1", "ls"),
            shell("2", "ls", "reboot"),
            shell("3", "make"),
            patch("a.pem"),
            patch("a.txt"),
            note,
        ),
        tools=[
            ShellTool(lambda request: did.extend(request.data.action.commands) or "ran"),
            ApplyPatchTool(Editor()),
            CustomTool("note", "", lambda context, text: did.append(text) or "noted"),
        ],
    )
    result, asked = run(guard_agent(agent, guard), "go"), []
    while result.interruptions:
        asked.append(request_of(result.interruptions[0]).tool)
        result = approved(agent, result)
    assert (asked, did) == (["shell", "write", "note"], ["ls", "make", "a.txt", "hello"])


def test_a_local_tool_that_cant_be_judged_is_refused(make_guard):
    with pytest.raises(InputError, match="LocalShellTool"):
        run(
            guard_agent(Agent("a", model=scripted(), tools=[LocalShellTool(print)]), make_guard(POLICY)), "go"
        )


def test_a_provider_lets_a_named_model_be_wrapped_and_keeps_its_default_settings(make_guard):
    guard = make_guard(POLICY + '[[check]]\ndetect = ["email"]\non = "input"\naction = "mask"')
    with pytest.raises(Denied, match="provider"):
        config = RunConfig(model_provider=Provider(scripted()))
        run(guard_agent(Agent("a", model="gpt-5"), guard), "ann@example.com", run_config=config)

    agent = guard_agent(Agent("a", model="gpt-5"), guard, provider=Provider(model := scripted()))
    run(agent, "ann@example.com")
    assert "ann@" not in json.dumps(model.last_call.input)
    assert model.last_call.model_settings.reasoning == Agent("a", model="gpt-5").model_settings.reasoning


@pytest.mark.parametrize("swapped", [False, True])
def test_a_model_that_the_run_picks_is_still_counted(make_guard, shop, tools, swapped):
    guard, model = make_guard(POLICY + TOKENS), scripted(call(1), call(2, "c1"), call(3, "c2"), tokens=600)
    config = RunConfig(model=model) if swapped else RunConfig(model_provider=Provider(model))
    agent = guard_agent(Agent("a", model=scripted() if swapped else "house-model", tools=tools), guard)
    with pytest.raises(BudgetExceeded):
        run(agent, "go", run_config=config)
    assert shop.done == [("A1", 1)] and used(guard) == [1200]


def test_a_halt_stops_a_model_that_is_only_a_name(make_guard):
    (guard := make_guard(POLICY)).store.halt()
    config = RunConfig(model_provider=Provider(model := scripted()))
    with pytest.raises(Halted):
        run(guard_agent(Agent("a", model="house-model"), guard), "go", run_config=config)
    assert model.calls == ()
