import asyncio
import os
from datetime import UTC, datetime, timedelta

import pytest

from sayso import ApprovalRequired, BudgetExceeded, Denied, InputError, RateLimited
from sayso.testing import Clock, Trial

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
LIMITED = 'default = "allow"\n[[limit]]\nmatch = "act"\nper = "global"\n'


def act_of(guard, **options):
    return guard.tool(lambda: "ran", name="act", **options)


def test_the_guard_is_lent_a_throwaway_store_and_given_back(make_guard):
    guard = make_guard('default = "ask"', approver="deny-all")
    act = act_of(guard)
    with Trial(guard) as trial:
        trial.will_approve()
        assert act() == "ran" and guard.store is trial.store
        trial.store.halt()
    assert not os.path.exists(os.path.dirname(trial.store.location))
    assert (list(guard.store.calls()), guard.store.halts()) == ([], [])
    with pytest.raises(Denied, match="nobody to ask"):
        act()


def test_answers_are_given_in_order_by_the_named_people(make_guard):
    guard = make_guard('default = "ask"', wait=600)
    act = act_of(guard)
    with Trial(guard) as trial:
        trial.will_approve(by="dana")
        trial.will_reject("not today", by="lee")
        act()
        with pytest.raises(Denied, match="Rejected by lee: not today"):
            act()
        with pytest.raises(ApprovalRequired):
            act()
        assert [request.tool for request in trial.asked] == ["act"] * 3
        assert next(trial.store.calls()).approver == "dana"


def test_the_policy_still_says_who_may_approve(make_guard):
    guard = make_guard('[[rule]]\nmatch = "act"\neffect = "ask"\napprovers = ["role:finance"]')
    with Trial(guard) as trial:
        trial.will_approve(by="intern")
        trial.will_approve(by="dana", roles=["finance"])
        with pytest.raises(ApprovalRequired):
            act_of(guard)()
        assert act_of(guard)() == "ran"


def test_an_answer_that_nobody_asked_for_fails_the_test(make_guard):
    guard = make_guard('default = "allow"')
    with pytest.raises(AssertionError, match="unused"), Trial(guard) as trial:
        trial.will_approve()
        act_of(guard)()


def test_the_clock_drives_hours_expiry_and_the_record(make_guard):
    guard = make_guard("""
        default = "ask"
        [[rule]]
        match = "act"
        effect = "allow"
        hours = "09:00-17:00 UTC"
        expires = 2026-03-04T00:00:00Z
    """)
    with Trial(guard, now=START) as trial:
        act_of(guard)()
        assert next(trial.store.calls()).time == START
        effects = []
        for length in ("8h", timedelta(hours=16), 86400):
            trial.clock.advance(length)
            effects.append(guard.decide("act").effect)
        assert effects == ["ask", "allow", "ask"]
        with pytest.raises(ApprovalRequired) as held:
            act_of(guard)()
        trial.clock.advance("25h")
        assert trial.store.request(held.value.id).status == "expired"


@pytest.mark.parametrize(
    ("limit", "refusal"), [('calls = 1\nwindow = "1h"', BudgetExceeded), ('rate = "1/h"', RateLimited)]
)
def test_the_clock_drives_limits(make_guard, limit, refusal):
    guard = make_guard(LIMITED + limit)
    act = act_of(guard)
    with Trial(guard) as trial:
        act()
        trial.clock.advance("59m")
        with pytest.raises(refusal):
            act()
        trial.clock.advance("61s")
        assert act() == "ran"


def test_a_wait_for_a_rate_moves_the_clock_instead_of_sleeping(make_guard):
    guard = make_guard(LIMITED + 'rate = "1/h"\nwait = "2h"')
    with Trial(guard, now=START) as trial:
        assert [act_of(guard)() for _ in range(3)] == ["ran"] * 3
        assert trial.clock.now == START + timedelta(hours=2)


def test_so_does_a_wait_for_a_retry(make_guard):
    guard, seen = make_guard('default = "allow"'), []

    @guard.tool(idempotent=True, retry=12)
    def flaky():
        seen.append(trial.clock.now)
        raise OSError

    with Trial(guard, now=START) as trial, pytest.raises(OSError):
        flaky()
    assert len(seen) == 13 and seen[-1] - START > timedelta(seconds=60)


def test_an_async_stream_leaves_the_clock_alone(make_guard):
    guard = make_guard('default = "allow"')

    @guard.tool
    async def words():
        await asyncio.sleep(0.3)
        yield "a"

    async def main():
        return [word async for word in words()]

    with Trial(guard, now=START) as trial:
        assert (asyncio.run(main()), trial.clock.now) == (["a"], START)


@pytest.mark.parametrize("length", [-1, float("inf"), float("nan"), "soon", None])
def test_a_bad_length_is_refused(length):
    with pytest.raises(InputError):
        Clock().advance(length)
