"""What only LangChain and LangGraph do."""

import asyncio

import pytest
from frameworks.driver import Say
from frameworks.on_langchain import LangChain, LangGraph
from frameworks.policy import POLICY, record, refund, used
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph import prebuilt
from langgraph.types import Command, interrupt

from sayso.integrations.langchain import GuardMiddleware

MASK = '[[check]]\nmatch = "customer"\ndetect = ["email"]\non = "output"\naction = "mask"'


@pytest.fixture(params=[LangChain, LangGraph], ids=lambda kind: kind.__name__)
def graph(request):
    return request.param


def test_a_bare_answer_counts_and_a_malformed_one_pauses_again(graph, make_guard, shop):
    agent = graph(make_guard(POLICY), shop.tools, [refund(80)]).start()
    asyncio.run(agent.go(Command(resume="no")))
    assert shop.done == [] and "resume with True" in agent.interrupts["c0"].value["objection"]
    asyncio.run(agent.go(Command(resume=True)))
    assert shop.done == [("A1", 80)]


def test_an_answer_is_not_used_again_when_a_failed_task_is_run_again(graph, make_guard, shop):
    agent = graph(make_guard(POLICY), shop.tools, [refund(80, "broken")]).start()
    with pytest.raises(ConnectionError):
        agent.resume(c0=Say())
    assert agent.resume().resume().paused and len(shop.done) == 1
    with pytest.raises(ConnectionError):
        agent.resume(c0=Say())
    assert len(shop.done) == 2


def test_edited_arguments_stay_in_force_until_they_are_approved(graph, make_guard, shop):
    agent = graph(guard := make_guard(POLICY), shop.tools, [refund(80)]).start()
    agent.resume(c0=Say(args=refund(600)[1])).resume(c0=Say(by="bob"))
    assert "only role:finance" in agent.interrupts["c0"].value["objection"]
    guard.store.approve(agent.paused["c0"], by="fay", roles=["finance"])
    agent.resume()
    assert shop.done == [("A1", 600)] and guard.store.pending() == []


def test_calls_that_share_a_task_are_queued_since_a_resume_would_repeat_them(make_guard, shop):
    agent = LangGraph(guard := make_guard(POLICY), shop.tools, [refund(5), refund(80)], [refund(90)])
    agent.route = prebuilt.tools_condition
    agent.start()
    assert f"sayso approve {guard.store.pending()[0].id}" in agent.shown["c1"]
    assert agent.resume(c2=Say()).output == "done" and shop.done == [("A1", 5), ("A1", 90)]


def test_with_no_thread_the_model_is_told_to_try_again_once_approved(make_guard, shop):
    guard = make_guard(POLICY)
    for turns in ([[refund(80)]], [[refund(1)], [refund(80)]]):
        agent = create_agent(
            LangChain(guard, [], *turns).chat(), shop.tools, middleware=[GuardMiddleware(guard)]
        )
        agent.invoke({"messages": [("user", "go")]})
        for request in guard.store.pending():
            guard.store.approve(request.id)
    assert shop.done == [("A1", 1), ("A1", 80)]


def test_a_tools_own_interrupt_passes_through(graph, make_guard):
    def customer() -> str:
        """Ask."""
        return interrupt({"request": None, "tool_call_id": "c0"})

    agent = graph(make_guard(POLICY), [customer], [("customer", {})]).start()
    asyncio.run(agent.go(Command(resume="Ann")))
    assert agent.shown["c0"] == "Ann"


@pytest.mark.parametrize("edited", [None, 5, 90])
def test_a_tool_that_interrupts_itself_is_asked_about_and_charged_once(graph, make_guard, edited):
    def refund(order: str, amount: int) -> str:
        """Refund."""
        question = {"request": None, "tool_call_id": "c0"}
        return f"{amount} to {interrupt(question)} by {interrupt(question)}"

    guard = make_guard(POLICY + '[[limit]]\nmatch = "refund"\nper = "global"\ncalls = 1')
    agent = graph(guard, [refund], [("refund", {"order": "A1", "amount": 80})]).start()
    agent.resume(c0=Say(args=edited and {"order": "A1", "amount": edited}))
    for answer in ("Ann", "card"):
        asyncio.run(agent.go(Command(resume=answer)))
    assert agent.shown["c0"].splitlines()[-1] == f"{edited or 80} to Ann by card"
    assert used(guard) == [1] and guard.store.pending() == []


def test_a_command_is_masked_and_injected_arguments_are_not_recorded(graph, make_guard):
    def customer(runtime: ToolRuntime) -> Command:
        """Look up."""
        return Command(
            update={"messages": [ToolMessage("at ann@example.com", tool_call_id=runtime.tool_call_id)]}
        )

    agent = graph(guard := make_guard(POLICY + MASK), [customer], [("customer", {})]).start()
    assert agent.shown["c0"].startswith("at ") and "ann@" not in agent.shown["c0"]
    assert [(it.args, it.session) for it in guard.store.calls() if it.tool == "customer"] == [
        ({}, "thread-1")
    ]


def test_arguments_that_the_tool_rejects_are_a_failure(graph, make_guard, shop):
    agent = graph(guard := make_guard(POLICY), shop.tools, [refund(5, order=[])]).start()
    assert agent.errors == {"c0"} and record(guard) == [("allow", "failed")]


def test_a_model_that_cant_stream_still_works_in_a_stream(make_guard):
    calls = [{"id": "c0", "name": "customer", "args": {"a": 1}}]
    model = FakeMessagesListChatModel(
        responses=[AIMessage([{"type": "text", "text": "hi"}], tool_calls=calls)]
    )
    first, *_ = GuardMiddleware(make_guard(POLICY)).model(model).stream("go")
    assert (first.text, first.tool_calls[0]["args"]) == ("hi", {"a": 1})
