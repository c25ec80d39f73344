"""At most once, in each framework that resumes. The scenarios kill each at both moments; this is the rest."""

import asyncio
import copy
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from frameworks.driver import Death, Say
from frameworks.on_langchain import CONFIG, LangChain, LangGraph
from frameworks.on_openai import OpenAIAgents
from frameworks.on_pydantic import PydanticAI
from frameworks.policy import POLICY, record, refund
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from sayso import Guard, InDoubt


@pytest.fixture
def bank(tmp_path):
    """A tool whose effects outlast its process."""
    (ledger := tmp_path / "ledger").touch()

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        with ledger.open("a") as file:
            file.write(f"{amount}\n")
        return f"refunded {amount}"

    refund.paid = lambda: [int(line) for line in ledger.read_text().split()]
    return refund


class SlowSaver(InMemorySaver):
    """Keeps its checkpoints in a file, and takes its time over each, as a database far away does."""

    def __init__(self, path):
        super().__init__()
        self.path = path
        for name, args in self._saved():
            getattr(super(), name)(*args)

    def _saved(self):
        return pickle.loads(self.path.read_bytes()) if self.path.exists() else []

    def put(self, config, *args):
        time.sleep(0.1)
        names = ("thread_id", "checkpoint_ns", "checkpoint_id")
        config = {"configurable": {name: config["configurable"].get(name) for name in names}}
        (draft := self.path.with_suffix(".new")).write_bytes(
            pickle.dumps([*self._saved(), ("put", (config, *args))])
        )
        os.replace(draft, self.path)
        return super().put(config, *args)

    async def aput(self, *args):
        return await asyncio.to_thread(self.put, *args)


def with_new_ids(agent):
    """As a real model would, when it is asked again."""
    agent.turns = [[("new-" + label, *call) for label, *call in turn] for turn in agent.turns]
    return agent


@pytest.mark.parametrize("graph", [LangChain, LangGraph])
@pytest.mark.parametrize("replay", [False, True])
def test_a_thread_that_never_paused_goes_on_after_a_kill(graph, make_guard, bank, tmp_path, replay):
    guard = make_guard(POLICY, **(death := Death()).options)
    agent = graph(guard, [bank], [refund(5)], [refund(5)], [refund(7)])

    def go(action):
        agent.saver = SlowSaver(tmp_path / "checkpoints")
        with guard.run("ticket", replay=replay):
            action()

    death.kill("after", lambda: go(agent.start))
    # If the first call were not in the checkpoint, the model would make it again under this id.
    agent.turns[0] = [("again", *refund(5))]
    agent.next_turn = lambda heard: (agent.turns[len(agent.shown) :] or [None])[0]
    go(agent.resume)
    assert bank.paid() == [5, 5, 7] and agent.shown["c0"] == "refunded 5" and guard.store.in_doubt() == []


def test_a_replayable_run_repeats_its_model_calls_and_no_payment(framework, make_guard, bank):
    guard = make_guard(POLICY, **(death := Death()).options)

    def go(agent):
        with guard.run("ticket", replay=True):
            return agent.start()

    death.kill("after", lambda: go(framework(guard, [bank], [refund(5)])))
    assert go(with_new_ids(framework(guard, [bank], [refund(5)], [refund(5)]))).output == "done"
    assert bank.paid() == [5, 5] and record(guard, "model") == [("allow", "ok")] * 4
    with pytest.raises(InDoubt, match="other arguments"):
        go(framework(guard, [bank], [refund(6)]))


def test_a_paused_call_resumes_in_a_replayable_run(framework, make_guard, bank):
    guard = make_guard(POLICY)
    with guard.run("ticket", replay=True):
        agent = framework(guard, [bank], [refund(5)], [refund(80)], [refund(5)]).start()
    with guard.run("ticket", replay=True):
        assert agent.resume(c1=Say()).output == "done" and bank.paid() == [5, 80, 5]


@pytest.mark.parametrize("framework", [OpenAIAgents, PydanticAI])
def test_another_conversation_may_use_the_same_ids(framework, make_guard, bank):
    guard = make_guard(POLICY)
    for _ in range(2):
        framework(guard, [bank], [refund(5)], [refund(80)]).start().resume(c1=Say())
    assert bank.paid() == [5, 80, 5, 80]


@pytest.mark.parametrize("framework", [LangChain, LangGraph, PydanticAI])
def test_a_later_turn_may_use_the_same_id(framework, make_guard, bank):
    agent, turns = framework(make_guard(POLICY), [bank]), [[("call_0", *refund(5))]] * 2
    agent.next_turn = lambda heard: turns.pop() if turns else None
    agent.start()
    assert bank.paid() == [5, 5]


def test_a_tool_that_only_reads_runs_again(framework, make_guard, bank):
    guard = make_guard(POLICY + '[tool.refund]\nlevel = "read_only"', **(death := Death()).options)
    agent = framework(guard, [bank], [refund(80)]).start()
    guard.store.approve(agent.paused["c0"], always="forever")
    death.kill("during", agent.resume)
    assert agent.resume().output == "done" and bank.paid() == [80, 80] and guard.store.in_doubt() == []


@pytest.mark.parametrize("framework", [LangChain, LangGraph, PydanticAI])
def test_an_edited_call_is_served_as_it_ran(framework, make_guard, bank):
    guard = make_guard(POLICY, **(death := Death()).options)
    agent = framework(guard, [bank], [refund(70)]).start()
    death.kill("after", lambda: agent.resume(c0=Say(args=refund(33)[1])))
    agent.resume()
    assert bank.paid() == [33] and '"amount": 33' in agent.shown["c0"] and guard.store.pending() == []


def test_a_call_is_served_on_postgresql(framework, write_policy, postgres_url, bank, monkeypatch):
    monkeypatch.setattr("sayso._store.leases.TERM", 1)
    with Guard(write_policy(POLICY), postgres_url, **(death := Death()).options) as guard:
        agent = framework(guard, [bank], [refund(80)]).start()
        death.kill("after", lambda: agent.resume(c0=Say()))
        assert agent.resume().shown["c0"] == "refunded 80" and bank.paid() == [80]


@pytest.mark.parametrize("graph", [LangChain, LangGraph])
def test_a_threads_name_may_be_used_again_once_its_model_has_heard_the_outcome(graph, make_guard, bank):
    """Each agent here starts with an empty checkpointer, and has the same thread and call ids."""
    guard = make_guard(POLICY, **(death := Death()).options)
    death.kill("after", graph(guard, [bank], [refund(5)]).start)
    assert graph(guard, [bank], [refund(5)]).start().shown == {"c0": "refunded 5"} and bank.paid() == [5]
    graph(guard, [bank], [refund(5)]).start()
    assert bank.paid() == [5, 5]
    death.kill("during", graph(guard, [bank], [refund(5)]).start)
    with pytest.raises(InDoubt):
        graph(guard, [bank], [refund(5)]).start()
    assert bank.paid() == [5, 5, 5]


@pytest.mark.parametrize("graph", [LangChain, LangGraph])
def test_going_back_to_a_checkpoint_serves_its_call(graph, make_guard, bank):
    agent = graph(make_guard(POLICY), [bank], [refund(5)]).start().agent()
    (before,) = [state for state in agent.get_state_history(CONFIG) if state.next == ("tools",)]
    assert agent.invoke(None, before.config)["messages"][-2].content == "refunded 5" and bank.paid() == [5]


@pytest.mark.parametrize("graph", [LangChain, LangGraph])
def test_a_tools_update_of_the_state_is_served(graph, make_guard, bank):
    def refund(order: str, amount: int, label: Annotated[str, InjectedToolCallId]) -> Command:
        """Refund an order."""
        return Command(update={"messages": [ToolMessage(bank(order, amount), tool_call_id=label)]})

    guard = make_guard(POLICY, **(death := Death()).options)
    agent = graph(guard, [refund], [("refund", {"order": "A1", "amount": 80})]).start()
    death.kill("after", lambda: agent.resume(c0=Say()))
    assert agent.resume().shown == {"c0": "refunded 80"} and bank.paid() == [80]


def test_calls_that_share_a_task_are_each_served(make_guard, bank):
    faults = [ConnectionError("the database is away")]

    def customer() -> str:
        """Look up the customer."""
        if faults:
            raise faults.pop()
        return "Ann"

    agent = LangGraph(make_guard(POLICY), [bank, customer], [refund(5), ("customer", {}), refund(5)])
    agent.route = tools_condition
    with pytest.raises(ConnectionError):
        agent.start()
    assert agent.resume().output == "done" and bank.paid() == [5, 5]


@pytest.mark.parametrize("framework", [LangChain, LangGraph, PydanticAI])
def test_a_rejection_comes_too_late_for_an_edited_call_that_has_run(framework, make_guard, bank):
    guard = make_guard(POLICY, **(death := Death()).options)
    agent = framework(guard, [bank], [refund(70)]).start()
    death.kill("after", lambda: agent.resume(c0=Say(args=refund(33)[1])))
    guard.store.reject(agent.paused["c0"])
    assert agent.resume().shown["c0"].endswith("refunded 33") and bank.paid() == [33]


def test_a_call_that_another_resume_is_running_is_in_doubt_until_it_ends(
    framework, make_guard, bank, monkeypatch
):
    monkeypatch.setattr("sayso._store.leases.TERM", 0)
    doubts = []

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        # A new thread has none of this call's context.
        with ThreadPoolExecutor() as elsewhere:
            doubts.append(elsewhere.submit(twin.resume).exception())
        return bank(order, amount)

    agent = framework(make_guard(POLICY), [refund], [("refund", {"order": "A1", "amount": 80})]).start()
    twin = copy.copy(agent)
    assert agent.resume(c0=Say()).shown == {"c0": "refunded 80"} and bank.paid() == [80]
    assert len(doubts) == 1 and isinstance(doubts[0], InDoubt) and "another process" in str(doubts[0])
