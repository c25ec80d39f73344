from contextlib import nullcontext

import pytest

from sayso import Denied

pytestmark = pytest.mark.both_stores

POLICY = """
default = "allow"
[[rule]]
match = "send_*"
after = "fetch"
effect = "deny"
"""


def tools(guard):
    return guard.tool(lambda url: None, name="fetch"), guard.tool(lambda: "sent", name="send_mail")


def test_an_after_rule_holds_for_the_session_across_runs_and_guards(make_guard):
    guard = make_guard(POLICY)
    fetch, send = tools(guard)
    with guard.run(session="s1"):
        assert send() == "sent"
        fetch("https://example.com")
    other = make_guard(POLICY)
    with other.run(session="s1"), pytest.raises(Denied):
        tools(other)[1]()
    with guard.run(session="s2"):
        assert send() == "sent"


def test_without_a_session_it_holds_for_the_run_or_else_the_guard(make_guard):
    guard = make_guard(POLICY)
    fetch, send = tools(guard)
    with guard.run(), pytest.raises(Denied):
        fetch("https://example.com")
        send()
    assert send() == "sent"
    fetch("https://example.com")
    with pytest.raises(Denied):
        send()


def test_a_refused_call_does_not_count(make_guard):
    guard = make_guard('deny = ["fetch"]' + POLICY)
    fetch, send = tools(guard)
    with guard.run(session="s1"):
        with pytest.raises(Denied):
            fetch("https://example.com")
        assert send() == "sent"


def test_a_rule_added_later_counts_earlier_calls(make_guard):
    before = make_guard('default = "allow"')
    with before.run(session="s1"):
        tools(before)[0]("https://example.com")
    guard = make_guard(POLICY)
    with guard.run(session="s1"), pytest.raises(Denied):
        tools(guard)[1]()


def test_it_is_checked_again_on_admission(make_guard):
    def race(event):
        if event.kind == "decision" and event.call.tool == "send_mail":
            fetch("https://example.com")

    guard = make_guard(POLICY, listeners=[race])
    fetch, send = tools(guard)
    with guard.run(session="s1"), pytest.raises(Denied):
        send()


@pytest.mark.parametrize("outer", [{}, {"session": "outer"}])
@pytest.mark.parametrize("inner", [{}, {"agent": "helper"}, {"session": "inner"}])
@pytest.mark.parametrize("inwards", [True, False])
def test_a_run_inside_another_shares_its_history(make_guard, outer, inner, inwards):
    guard = make_guard(POLICY)
    fetch, send = tools(guard)
    with guard.run(**outer):
        assert send() == "sent"
        with nullcontext() if inwards else guard.run(**inner):
            fetch("https://example.com")
        with guard.run(**inner) if inwards else nullcontext(), pytest.raises(Denied):
            send()
    with guard.run(session="other"), guard.run(agent="helper"):
        assert send() == "sent"


def test_a_session_that_joins_a_run_keeps_its_history(make_guard):
    guard = make_guard(POLICY)
    fetch, send = tools(guard)
    with guard.run():
        fetch("https://example.com")
        with guard.session(task="Write"), pytest.raises(Denied):
            send()
