"""What only Pydantic AI does."""

from frameworks.on_pydantic import PydanticAI
from frameworks.policy import POLICY, record, refund
from pydantic_ai import ToolDenied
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
