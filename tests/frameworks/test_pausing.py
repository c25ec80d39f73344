"""`ask`, in each framework that pauses a run and resumes it."""

import json
import threading

import pytest
from agents import ModelBehaviorError
from frameworks.driver import Say
from frameworks.on_langchain import LangChain, LangGraph
from frameworks.on_openai import OpenAIAgents
from frameworks.on_pydantic import PydanticAI
from frameworks.policy import POLICY, record, refund, used

from sayso import Guard, secret

SUM = '[[limit]]\nmatch = "refund"\nper = "global"\nsum = { amount = 5000 }\n'


def test_a_paused_call_is_in_sayso_pending_and_can_be_approved_there(framework, make_guard, shop, cli):
    agent = framework(guard := make_guard(POLICY), shop.tools, [refund(80)]).start()
    assert json.loads(cli("pending", "--json").stdout)["id"] == agent.paused["c0"]
    waiting = dict(agent.paused)
    assert agent.resume().paused == waiting and shop.done == []

    guard.store.approve(waiting["c0"], by="ann")
    assert agent.resume().output == "done" and shop.done == [("A1", 80)]
    assert [call.approver for call in guard.store.calls() if call.tool == "refund"][-1] == "ann"


def test_a_rejection_in_the_store_beats_a_later_approval_in_the_framework(framework, make_guard, shop):
    agent = framework(guard := make_guard(POLICY), shop.tools, [refund(80), refund(90)]).start()
    for request in agent.paused.values():
        guard.store.reject(request, "not on a Friday", by="ann")
    agent.resume(c0=Say())
    if agent.paused:
        agent.resume()
    assert shop.done == [] and all("Rejected by ann: not on a Friday" in it for it in agent.shown.values())
    assert record(guard).count(("ask", "refused")) == 2


def test_a_rejection_in_the_framework_stops_a_call_that_was_approved_or_is_now_allowed(
    framework, make_guard, shop, write_policy
):
    agent = framework(guard := make_guard(POLICY), shop.tools, [refund(80), refund(90)]).start()
    guard.store.approve(agent.paused["c0"])
    write_policy(POLICY.replace("gt = 50 ", "eq = 80 "))
    guard._gateway.settings.policy(True)
    agent.resume(c0=Say(False, reason="no"), c1=Say(False, reason="no"))
    assert shop.done == [] and agent.output == "done" and guard.store.pending() == []


@pytest.mark.parametrize("streams", [False, True])
def test_a_resume_repeats_no_side_effect_and_no_charge(framework, make_guard, shop, streams):
    guard = make_guard(POLICY + SUM)
    agent = framework(guard, shop.tools, [refund(5)], [refund(20), refund(80)])
    agent.streams = streams
    agent.start().resume().resume(c2=Say())
    assert shop.done == [("A1", 5), ("A1", 20), ("A1", 80)] and used(guard) == [105]
    assert record(guard, "model") == [("allow", "ok")] * 3 and guard.store.verify().ok


def test_parallel_approvals_stay_apart_even_for_equal_calls(framework, make_guard, shop):
    agent = framework(guard := make_guard(POLICY), shop.tools, [refund(80), refund(80), refund(90)]).start()
    requests = dict(agent.paused)
    assert len(set(requests.values())) == len(guard.store.pending()) == 3

    agent.resume(c1=Say())
    assert shop.done == [("A1", 80)] and agent.paused == {it: requests[it] for it in ("c0", "c2")}
    agent.resume(c0=Say(False, reason="a duplicate"), c2=Say())
    assert shop.done == [("A1", 80), ("A1", 90)] and "a duplicate" in agent.shown["c0"]
    assert [guard.store.request(requests[it]).status for it in sorted(requests)] == [
        "rejected",
        "used",
        "used",
    ]


@pytest.mark.parametrize(("amount", "runs"), [(20, True), (2000, False), (600, False)])
def test_arguments_edited_at_approval_are_judged_again(framework, make_guard, shop, amount, runs):
    agent = framework(guard := make_guard(POLICY + SUM), shop.tools, [refund(80)]).start()
    first = agent.paused["c0"]
    if framework is OpenAIAgents:
        # The SDK has no edit of its own, and refuses a saved state that was changed.
        with pytest.raises(ModelBehaviorError):
            agent.resume(c0=Say(args=refund(amount)[1]))
        assert shop.done == []
        return
    agent.resume(c0=Say(args=refund(amount)[1]))
    assert shop.done == [("A1", amount)] * runs and sum(used(guard)) == amount * runs
    assert [request.args["amount"] for request in guard.store.pending()] == [600] * (amount == 600)
    assert amount != 2000 or "too much" in agent.shown["c0"]
    assert guard.store.request(first).status != "used"


@pytest.mark.parametrize("framework", [LangChain, LangGraph, PydanticAI])
def test_an_edit_is_approved_by_its_editor_only_under_the_rules_that_they_saw(framework, make_guard, shop):
    agent = framework(make_guard(POLICY), shop.tools, [refund(80), refund(90)]).start()
    larger = refund(600)[1]
    agent.resume(c0=Say(args=refund(70)[1]), c1=Say(by="fay", roles=["finance"], args=larger))
    assert shop.done == [("A1", 70)] and list(agent.paused) == ["c1"]
    agent.resume(c1=Say(by="fay", roles=["finance"], args=larger))
    assert shop.done == [("A1", 70), ("A1", 600)]


def test_only_a_named_approver_counts(framework, make_guard, shop):
    guard = make_guard(POLICY)
    with guard.run(user="u7"):
        assert framework(guard, shop.tools, [refund(700)]).start().resume(c0=Say()) and shop.done == []
        agent = framework(guard, shop.tools, [refund(600)]).start()
        agent.resume(c0=Say(by="fay", roles=["finance"]))
    assert shop.done == [("A1", 600)]


def test_an_answer_that_names_nobody_is_the_callers_own(framework, make_guard, shop):
    guard = make_guard(POLICY + "self_approve = false")
    with guard.run(user="u7"):
        agent = framework(guard, shop.tools, [refund(80)]).start().resume(c0=Say())
    assert shop.done == []
    assert agent.paused or "someone else must approve" in agent.shown["c0"]


def test_an_approval_is_not_good_for_another_tenant(framework, make_guard, shop):
    guard = make_guard(POLICY)
    with guard.run(tenant="acme"):
        agent = framework(guard, shop.tools, [refund(80)]).start()
    guard.store.approve(agent.paused["c0"])
    with guard.run(tenant="globex"):
        agent.resume(c0=Say())
    assert shop.done == []


def test_a_halt_during_the_pause_beats_the_approval(framework, make_guard, shop):
    agent = framework(guard := make_guard(POLICY), shop.tools, [refund(80)]).start()
    guard.store.halt("fire drill", tool="refund")
    agent.resume(c0=Say())
    assert shop.done == [] and "fire drill" in agent.shown["c0"]


def test_a_limit_that_asks_pauses_too(framework, make_guard, shop):
    guard = make_guard(POLICY + '[[limit]]\nmatch = "refund"\nper = "global"\ncalls = 1\neffect = "ask"')
    agent = framework(guard, shop.tools, [refund(1)], [refund(2)]).start()
    assert list(agent.paused) == ["c1"]
    agent.resume(c1=Say())
    assert shop.done == [("A1", 1), ("A1", 2)]


def test_defaults_are_judged_and_pause_nothing(framework, make_guard, shop):
    events = []
    guard = make_guard(POLICY, listeners=[events.append])
    agent = framework(guard, shop.tools, [("refund", {"order": "A1"})]).start()
    assert agent.paused == {} and shop.done == [("A1", 10)]
    assert [it.kind for it in events if it.call.tool == "refund"] == ["decision", "started", "ended"]


def test_a_denial_is_a_tool_error_and_a_rewrite_is_what_runs(framework, make_guard, shop):
    def lower(call):
        return {**call.args, "order": call.args["order"].lower()} if call.tool == "refund" else None

    agent = framework(guard := make_guard(POLICY, rewrites=[lower]), shop.tools, [refund(2000)], [refund(5)])
    assert "too much" in agent.start().shown["c0"] and shop.done == [("a1", 5)]
    assert agent.errors == (set() if framework is OpenAIAgents else {"c0"})
    assert record(guard) == [("deny", "refused"), ("allow", "ok")]


@pytest.mark.parametrize(("approver", "runs"), [("deny-all", 0), (lambda it: False, 0), (lambda it: True, 1)])
def test_the_guards_own_approver_is_asked_in_place_of_a_pause(framework, make_guard, shop, approver, runs):
    agent = framework(guard := make_guard(POLICY, approver=approver), shop.tools, [refund(80)]).start()
    assert (agent.output, len(shop.done), len(record(guard))) == ("done", runs, 1)


def test_a_secret_reference_reaches_its_tool_and_never_the_model(framework, make_guard, shop, monkeypatch):
    monkeypatch.setenv("ORDER_KEY", "k3y-of-the-order")
    guard = make_guard(POLICY + '[secret.key]\nenv = "ORDER_KEY"\ntools = ["refund"]')
    agent = framework(guard, shop.tools, [refund(5, secret("key"))])
    agent.start(secret("key"))
    assert shop.done == [("k3y-of-the-order", 5)] and "k3y" not in str(agent.heard)


def test_a_paused_call_is_found_again_on_postgresql(framework, write_policy, postgres_url, shop):
    with Guard(write_policy(POLICY), postgres_url) as guard:
        framework(guard, shop.tools, [refund(80), refund(90)]).start().resume(c0=Say(), c1=Say(False))
        assert shop.done == [("A1", 80)] and guard.store.pending() == []


@pytest.mark.parametrize("where", ["store", "framework", "edit"])
def test_a_policy_tightened_during_the_pause_wins_at_once(
    framework, make_guard, shop, write_policy, monkeypatch, where
):
    monkeypatch.setattr("sayso._policy.watch._INTERVAL", 3600)
    agent = framework(guard := make_guard(POLICY), shop.tools, [refund(80)]).start()
    write_policy('deny = ["refund"]' + POLICY)
    if where == "store":
        guard.store.approve(agent.paused["c0"])
        agent.resume()
    else:
        agent.resume(c0=Say(args=refund(5)[1] if where == "edit" and framework is not OpenAIAgents else None))
    assert shop.done == [] and "denied" in agent.shown["c0"]


def test_a_frameworks_session_keeps_the_history_of_the_run_around_it(framework, make_guard, shop):
    guard = make_guard(POLICY + '[[rule]]\nmatch = "refund"\nafter = "customer"\neffect = "deny"')
    with guard.run():
        guard.tool(shop.tools[1])()
        framework(guard, shop.tools, [refund(5)]).start()
    assert shop.done == [] and record(guard) == [("deny", "refused")]


@pytest.mark.parametrize("framework", [LangChain, LangGraph, PydanticAI])
def test_the_model_is_told_of_an_edit_and_only_of_that(framework, make_guard, shop):
    # Pydantic AI converts arguments before they are judged, which is no edit.
    unedited = refund("72" if framework is PydanticAI else 72)
    agent = framework(make_guard(POLICY), shop.tools, [refund(70), refund(71), unedited]).start()
    agent.resume(c0=Say(args=refund(33)[1]), c1=Say(args=refund(2000)[1]), c2=Say())
    for label, amount, outcome in [("c0", 33, "refunded 33"), ("c1", 2000, "too much")]:
        assert all(it in agent.shown[label] for it in ("approver changed", f'"amount": {amount}', outcome))
    assert agent.shown["c2"] == "refunded 72"


@pytest.mark.parametrize("framework", [LangChain, LangGraph, PydanticAI])
@pytest.mark.parametrize(("edited", "approved"), [(33, []), (80, [(80, "approved")]), (2000, [])])
def test_an_edit_decides_the_request_that_it_replaces(
    framework, make_guard, shop, tmp_path, edited, approved
):
    keep = json.dumps(["sh", "-c", f"cat > {tmp_path}/$$.notice"])
    guard = make_guard(POLICY + f'[[notify]]\ncommand = {keep}\non = "decided"')
    framework(guard, shop.tools, [refund(70)]).start().resume(c0=Say(by="ann", args=refund(edited)[1]))
    for thread in threading.enumerate():
        if thread.name == "sayso-notice":
            thread.join()
    told = [json.loads(file.read_text())["request"] for file in tmp_path.glob("*.notice")]
    assert sorted((it["args"]["amount"], it["status"]) for it in told) == [(70, "rejected"), *approved]
    assert {it["answer"]["by"] for it in told} == {"ann"} and guard.store.pending() == []
