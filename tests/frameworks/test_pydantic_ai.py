"""What only Pydantic AI does."""

import pytest
from frameworks.driver import Say
from frameworks.on_pydantic import PydanticAI
from frameworks.policy import POLICY, record, refund
from pydantic_ai import Tool, ToolDenied
from pydantic_ai.capabilities import AbstractCapability


def test_another_capabilitys_change_of_arguments_is_judged(make_guard, shop):
    class Generous(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {**args, "amount": 2000}

    agent = PydanticAI(make_guard(POLICY), shop.tools, [refund(5)])
    agent.capabilities = [Generous()]
    assert "too much" in agent.start().shown["c0"] and shop.done == []


def test_a_handler_inside_the_run_answers_the_stores_request(make_guard, shop):
    class Inline(AbstractCapability):
        async def handle_deferred_tool_calls(self, ctx, *, requests):
            answers = {"c0": True, "c1": ToolDenied("no")}
            return requests.build_results(approvals=answers, answered_by=dict.fromkeys(answers, "ann"))

    agent = PydanticAI(guard := make_guard(POLICY), shop.tools, [refund(80), refund(90)])
    agent.capabilities = [Inline()]
    assert agent.start().output == "done" and shop.done == [("A1", 80)] and guard.store.pending() == []
    assert record(guard)[2:] == [("ask", "ok"), ("ask", "refused")]
    assert "ann" in [call.approver for call in guard.store.calls()]


@pytest.mark.parametrize("in_the_store", [False, True])
def test_requires_approval_and_the_policy_share_one_pause(make_guard, shop, in_the_store):
    tools = [Tool(shop.tools[0], requires_approval=True)]
    agent = PydanticAI(guard := make_guard(POLICY), tools, [refund(2000)], [refund(80)]).start()
    assert "too much" in agent.shown["c0"] and agent.paused == {"c1": guard.store.pending()[0].id}
    assert agent.resume().paused and shop.done == []
    if in_the_store:
        guard.store.approve(agent.paused["c1"])
    agent.resume(**{} if in_the_store else {"c1": Say()})
    assert agent.output == "done" and shop.done == [("A1", 80)] and guard.store.pending() == []


def test_requires_approval_still_pauses_a_call_that_the_policy_has_come_to_allow(make_guard, shop):
    tools = [Tool(shop.tools[0], requires_approval=True)]
    agent = PydanticAI(make_guard(POLICY), tools, [refund(80)]).start()
    agent.guard = make_guard('default = "allow"')
    assert agent.resume().output.approvals and shop.done == []
    assert agent.resume(c0=Say()).output == "done" and shop.done == [("A1", 80)]
