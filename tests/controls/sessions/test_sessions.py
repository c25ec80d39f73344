import asyncio
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import ApprovalRequired, Denied, InputError

pytestmark = pytest.mark.both_stores

POLICY = 'default = "allow"\nask = ["pay"]\ndeny = ["drop"]'


@pytest.fixture
def guard(make_guard):
    return make_guard(POLICY, approver="queue")


def names(guard, session):
    return [event["event"] for event in guard.store.events(session)]


def test_a_session_keeps_its_terms_messages_and_end(guard, tmp_path):
    blocks = [{"type": "tool_use", "input": {"$ref": 1.0}}]
    with (
        guard.run(agent="coder", tenant="acme"),
        guard.session(task="Fix it", cwd=tmp_path, model="m1", max_steps=9) as session,
    ):
        session.add_message("user", "hello")
        session.add_observation({"failing": 3})
        session.add_message("assistant", blocks)
        assert session.finish("Fixed") is None
    got = guard.store.session(session.id)
    assert (got.task, got.cwd, got.model, got.max_steps) == ("Fix it", str(tmp_path), "m1", 9)
    assert (got.status, got.final_text, got.agent, got.tenant) == ("complete", "Fixed", "coder", "acme")
    assert session.messages() == [
        {"role": "user", "content": "hello"},
        {"role": "assistant", "content": blocks},
    ]
    assert guard.store.observations(session.id) == [{"failing": 3}]
    assert guard.store.verify().ok


def test_it_resumes_where_a_killed_process_left_it(guard, write_policy, store_url):
    script = """
import os, sys, sayso
with sayso.Guard(*sys.argv[1:]).session("s1", task="t", max_steps=3) as session:
    for step in session.steps():
        session.add_message("assistant", f"step {step}")
        if step == 2:
            os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script, write_policy(POLICY), store_url]).returncode == 9
    with guard.session("s1") as session:
        assert [message["content"] for message in session.messages()] == ["step 1", "step 2"]
        assert list(session.steps()) == [3]
    assert session.status == "max_steps" and "session_resumed" in names(guard, "s1")


def test_only_a_higher_cap_reopens_a_capped_session(guard):
    taken = []
    for cap in (2, None, 2, 3):
        with guard.session("s1", task="t", max_steps=cap) as session:
            taken.append(list(session.steps()))
    assert taken == [[1, 2], [], [], [3]]


def test_racing_workers_share_the_step_cap(guard):
    def work(_):
        with guard.session("s1", task="t", max_steps=40) as session:
            return list(session.steps())

    with ThreadPoolExecutor(6) as workers:
        assert sorted(step for steps in workers.map(work, range(6)) for step in steps) == list(range(1, 41))
    assert [names(guard, "s1").count(name) for name in ("session_created", "session_completed")] == [1, 1]


def test_an_ended_session_takes_no_more(guard):
    with guard.session("s1", task="t") as session:
        session.abort("wrong repository")
    with guard.session("s1", max_steps=5) as session:
        assert (session.status, list(session.steps())) == ("aborted", [])
        for more in (session.finish, lambda: session.add_message("user", "x")):
            with pytest.raises(InputError, match="ended as aborted"):
                more()
    assert guard.store.session("s1").final_text == "wrong repository"


def test_events_tell_the_story_in_order_and_calls_are_stored_once(guard):
    inner = guard.tool(lambda: 1, name="inner")
    outer = guard.tool(lambda n: inner() + n, name="outer")
    with guard.session("s1", task="t") as session:
        for _ in session.steps():
            outer(2)
            for name, refusal in (("drop", Denied), ("pay", ApprovalRequired)):
                with pytest.raises(refusal):
                    guard.tool(lambda: 0, name=name)()
            session.finish("done")
    inner()
    events = list(guard.store.events("s1"))
    assert [" ".join(filter(None, map(event.get, ("event", "tool", "effect")))) for event in events] == [
        "session_created",
        "step_started",
        "policy_decision outer allow",
        "tool_call_started outer",
        "policy_decision inner allow",
        "tool_call_started inner",
        "tool_call_completed inner",
        "tool_call_completed outer",
        "policy_decision drop deny",
        "blocked drop",
        "policy_decision pay ask",
        "blocked pay",
        "step_completed",
        "session_completed",
    ]
    assert (events[3]["args"], events[7]["result"]) == ({"n": 2}, 3)
    # Four of the session's own, the policy, a request, two refusals, and three calls of two entries.
    assert guard.store.verify().entries == 14


def test_long_sessions_are_read_whole(guard):
    act = guard.tool(lambda n: n, name="act")
    with guard.session("s1", task="t") as session:
        for n in range(250):
            session.add_message("tool", act(n))
    assert [message["content"] for message in session.messages()] == list(range(250))
    events = list(guard.store.events("s1"))
    assert [event["result"] for event in events if "result" in event] == list(range(250))
    assert len(events) == 1001 and events == sorted(events, key=lambda event: event["seq"])


def test_all_that_is_stored_is_masked(guard):
    card = "4111 1111 1111 1111"
    with guard.session("s1", task=f"Refund {card}") as session:
        session.add_message("user", [{"text": card}])
        session.add_observation(card)
        session.finish(f"Refunded {card}")
    stored = repr([guard.store.session("s1"), *guard.store.events("s1")])
    assert card not in stored and "Refunded" in stored


def test_the_list_has_sessions_that_only_calls_have_named(guard):
    act = guard.tool(lambda: 1, name="act")
    with guard.run(session="plain", agent="bot"):
        act()
    with guard.session("done", task="t") as session:
        session.finish()
    with guard.session("going", task="t"):
        pass
    with guard.run(session="plain"):
        act()

    def ids(**filters):
        return [one.id for one in guard.store.sessions(**filters)]

    assert (ids(), ids(limit=1)) == (["done", "going", "plain"], ["plain"])
    assert (ids(status="open"), ids(status="complete"), ids(status="aborted")) == (
        ["going", "plain"],
        ["done"],
        [],
    )
    plain = guard.store.session("plain")
    assert (plain.task, plain.agent) == (None, "bot") and plain.time < plain.updated


def test_a_session_joins_its_run_and_keeps_its_ceiling(guard):
    look, send = (guard.tool(lambda: 1, name=level, level=level) for level in ("read_only", "network"))
    with guard.run("r1", ceiling="read_only"):
        with guard.session("outer", task="t"):
            look()
            with guard.session("inner", task="t"), pytest.raises(Denied, match="ceiling"):
                send()
        look()
    first, second, third = guard.store.calls()
    assert (first.run, first.session, second.session, third.session) == ("r1", "outer", "inner", None)


def test_a_session_within_a_session_draws_on_its_limits(make_guard):
    from sayso import BudgetExceeded

    guard = make_guard('default = "allow"\n[[limit]]\nmatch = "act"\nper = "session"\ncalls = 1')
    act = guard.tool(lambda: 1, name="act")
    with guard.session(task="t"):
        act()
        with guard.run(agent="child"), guard.session(task="u"), pytest.raises(BudgetExceeded):
            act()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "new"}, "give a task"),
        ({"id": "s1", "task": "other"}, "another task"),
        ({"task": " "}, "task"),
        ({"task": "t", "max_steps": 0}, "max_steps"),
        ({"task": "t", "max_repairs": 1.5}, "max_repairs"),
        ({"task": "t", "verify": ["make"]}, "verify"),
        ({"task": "t", "verify_timeout": float("nan")}, "verify_timeout"),
    ],
)
def test_bad_terms_are_refused(guard, options, message):
    with guard.session("s1", task="t"):
        pass
    with pytest.raises(InputError, match=message), guard.session(**options):
        pass
    assert len(guard.store.sessions()) == 1


def test_bad_messages_and_other_tenants_are_refused(guard):
    with guard.session("s1", task="t") as session:
        for role, content in (("robot", "x"), ("user", object()), ("user", "x" * (2**24 + 1))):
            with pytest.raises(InputError):
                session.add_message(role, content)
    assert session.messages() == []
    with guard.run(tenant="other"), pytest.raises(InputError, match="tenant"), guard.session("s1"):
        pass


def test_async_code_has_the_same_session_and_a_free_loop(guard, tmp_path):
    @guard.tool
    async def act():
        return "ok"

    async def agent():
        async with guard.session("s1", task="t", verify="sleep 0.5", cwd=tmp_path) as session:
            async for _ in session.steps():
                await session.add_message("tool", await act())
                await session.add_observation("seen")
                await session.finish("done")
            return session.status, await session.messages(), await session.observations()

    async def main():
        task, ticks = asyncio.create_task(agent()), 0
        while not task.done():
            await asyncio.sleep(0.01)
            ticks += 1
        return task.result(), ticks

    result, ticks = asyncio.run(main())
    assert result == ("complete", [{"role": "tool", "content": "ok"}], ["seen"]) and ticks > 10
    assert [call.tool for call in guard.store.calls(session="s1")] == ["act", "shell"]


def test_an_async_append_waits_for_a_busy_store_without_blocking_the_loop(guard):
    async def main():
        async with guard.session(task="t") as session:
            holder = asyncio.create_task(
                asyncio.to_thread(guard.store._database.write, lambda tx: time.sleep(1))
            )
            await asyncio.sleep(0.1)
            append = asyncio.create_task(session.add_message("user", "x"))
            await asyncio.sleep(0.05)
            assert not holder.done()
            await asyncio.gather(holder, append)

    asyncio.run(main())


def test_the_command_lists_shows_and_exports(guard, cli):
    with guard.session("s1", task="Fix \x1b[2J it") as session:
        session.add_message("user", "hi\nthere")
        guard.tool(lambda n: n, name="act")(1)
        session.finish("done")
    assert "Fix \\x1b[2J it" in cli("sessions").stdout
    assert cli("sessions", "--status", "open", "--json").stdout == ""
    shown = cli("sessions", "s1").stdout
    assert "s1: complete" in shown and "act(n=1)" in shown and "hi\\nthere" in shown
    assert json.loads(cli("sessions", "s1", "--json").stdout)["messages"] == session.messages()
    exported = cli("sessions", "s1", "--export").stdout.splitlines()
    assert list(map(json.loads, exported)) == list(guard.store.events("s1"))
    assert cli("sessions", "nope").returncode == 2
