import pickle
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from sayso import ApprovalRequired, BudgetExceeded, Denied, NotAllowed, RateLimited

pytestmark = pytest.mark.both_stores


def tool_of(guard, name="refund"):
    return guard.tool(lambda order="A", amount=1: "done", name=name)


def fits(call, *args, most=50):
    """How many such calls get through."""
    for count in range(most):
        try:
            call(*args)
        except BudgetExceeded:
            return count
    return most


def test_a_quota_admits_exactly_its_calls_and_says_whose_it_is(limited):
    guard = limited('[[limit]]\nid = "refunds"\nmatch = "refund"\nper = "tenant"\ncalls = 2')
    refund = tool_of(guard)
    with guard.run(tenant="acme"):
        assert fits(refund) == 2
        with pytest.raises(BudgetExceeded, match=r"2 calls of refund per tenant.*acme.*used up") as caught:
            refund()
        assert tool_of(guard, "lookup")() == "done"
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.limit, error.scope, error.key) == ("refunds", "tenant", "acme")
    assert [call.status for call in guard.store.calls(tool="refund")] == ["ok", "ok", "refused", "refused"]


@pytest.mark.parametrize("per", ["run", "session", "agent", "user", "tenant"])
def test_each_holder_has_an_allowance_and_calls_with_none_share_one(limited, per):
    guard = limited(f'[[limit]]\nper = "{per}"\ncalls = 2')
    refund = tool_of(guard)
    for name, expected in (("a", 2), ("b", 2), ("a", 0)):
        with guard.run(**{"id" if per == "run" else per: name}):
            assert fits(refund) == expected
    assert (fits(refund), fits(refund)) == (2, 0)


def test_a_limit_by_an_argument_is_not_escaped_by_changing_its_type(limited):
    refund = tool_of(limited('[[limit]]\nper = "args.order"\ncalls = 1'))
    assert [fits(refund, order) for order in (7, "7", 7.0, Decimal("7.00"), 8, None, None, [7])] == [
        1,
        0,
        0,
        0,
        1,
        1,
        0,
        1,
    ]


def test_a_card_number_that_is_a_limits_key_is_masked(limited):
    refund = tool_of(limited('[[limit]]\nper = "args.order"\ncalls = 1'))
    refund("4111 1111 1111 1111")
    with pytest.raises(BudgetExceeded) as caught:
        refund("4111 1111 1111 1111")
    assert "1111 1111" not in f"{caught.value} {caught.value.key}"


def test_a_call_that_fails_stays_spent(limited, used):
    guard = limited("[[limit]]\ncalls = 5\nsum = { amount = 10 }")

    @guard.tool
    def refund(amount):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        refund(3)
    assert used(guard) == ["1", "3"]


def test_a_call_that_one_limit_refuses_uses_up_no_other(limited, used):
    guard = limited('[[limit]]\ncalls = 5\nrate = "1/h"\nburst = 2\n[[limit]]\nsum = { amount = 10 }')
    refund = tool_of(guard)
    refund("A", 6)
    with pytest.raises(BudgetExceeded):
        refund("A", 6)
    refund("A", 1)
    with pytest.raises(RateLimited):
        refund("A", 1)
    assert used(guard) == ["2", "2", "7"]


def test_denied_and_held_calls_use_nothing(limited, used):
    guard = limited("[[limit]]\ncalls = 5", top='ask = ["held"]')
    with pytest.raises(Denied):
        tool_of(guard)()
    with pytest.raises(ApprovalRequired):
        tool_of(guard, "held")()
    assert used(guard) == ["0"]


def test_sums_are_exact(limited):
    refund = tool_of(limited("[[limit]]\nsum = { amount = 0.3 }"))
    assert fits(refund, "A", 0.1) == 3
    assert fits(refund, "A", Decimal("1e-30")) == 0
    assert refund("A", 0) == "done"


@pytest.mark.parametrize(
    "amount",
    [-1, -0.01, "5", None, True, float("nan"), float("inf"), Decimal("sNaN"), Decimal("1e999"), [1], 10**40],
)
def test_an_amount_that_is_negative_or_no_number_is_refused(limited, used, amount):
    guard = limited('[[limit]]\nsum = { amount = 10 }\neffect = "ask"')
    with pytest.raises(BudgetExceeded, match="its amount must be a finite number"):
        tool_of(guard)("A", amount)
    assert used(guard) == ["0"]


def test_a_sum_reaches_into_objects(limited):
    @dataclass
    class Order:
        total: Decimal

    assert fits(tool_of(limited("[[limit]]\nsum = { order.total = 10 }")), Order(Decimal("2.50"))) == 4


def test_the_broadest_breached_scope_is_named(limited):
    guard = limited("".join(f'[[limit]]\nper = "{per}"\ncalls = 1\n' for per in ("run", "tenant", "session")))
    with guard.run(tenant="acme", session="s"), pytest.raises(BudgetExceeded) as caught:
        tool_of(guard)(), tool_of(guard)()
    assert caught.value.scope == "tenant"


def test_changing_a_limit_or_restarting_keeps_what_was_used(limited, clock):
    assert fits(tool_of(limited("[[limit]]\ncalls = 2"))) == 2
    clock.now += 600
    assert fits(tool_of(limited('[[limit]]\ncalls = 5\nwindow = "1h"'))) == 3
    clock.now += 60
    assert fits(tool_of(limited('[[limit]]\ncalls = 5\nwindow = "5m"'))) == 2
    assert fits(tool_of(limited('[[limit]]\ncalls = 8\nwindow = "1d"'))) == 1


def test_a_limit_with_an_id_keeps_what_was_used_when_its_match_changes(limited):
    assert fits(tool_of(limited('[[limit]]\nid = "x"\nmatch = "refund"\ncalls = 2'))) == 2
    assert fits(tool_of(limited('[[limit]]\nid = "x"\nmatch = "ref*"\ncalls = 3'))) == 1


def test_two_limits_that_differ_only_in_window_both_hold(limited, clock):
    refund = tool_of(limited('[[limit]]\ncalls = 2\nwindow = "1m"\n[[limit]]\ncalls = 5\nwindow = "1h"'))
    admitted = []
    for _ in range(4):
        admitted.append(fits(refund))
        clock.now += 60
    assert admitted == [2, 2, 1, 0]


def test_a_rolling_window_frees_each_charge_on_time(limited, clock):
    refund = tool_of(limited('[[limit]]\ncalls = 2\nwindow = "1d"'))
    refund()
    clock.now += 3600
    refund()
    clock.now += 82799.5
    assert fits(refund) == 0
    clock.now += 0.5
    assert fits(refund) == 1


@pytest.mark.parametrize(
    ("window", "start", "end"),
    [
        ("day", "2026-03-04T00:00Z", "2026-03-05T00:00Z"),
        ("Day america/new_york", "2026-03-08T00:00-05:00", "2026-03-09T00:00-04:00"),
        ("day America/Santiago", "2026-09-05T00:00-04:00", "2026-09-06T01:00-03:00"),
        ("hour Asia/Kolkata", "2026-03-04T10:00+05:30", "2026-03-04T11:00+05:30"),
        ("hour Europe/Berlin", "2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"),
        ("week Europe/Berlin", "2026-03-23T00:00+01:00", "2026-03-30T00:00+02:00"),
        ("month Asia/Tokyo", "2028-02-01T00:00+09:00", "2028-03-01T00:00+09:00"),
        ("month", "2026-12-01T00:00Z", "2027-01-01T00:00Z"),
        ("year", "2026-01-01T00:00Z", "2027-01-01T00:00Z"),
    ],
)
def test_a_calendar_window_starts_anew_in_its_own_time_zone(limited, clock, window, start, end):
    refund = tool_of(limited(f'[[limit]]\ncalls = 1\nwindow = "{window}"'))
    start, end = (datetime.fromisoformat(it).timestamp() for it in (start, end))
    for clock.now, expected in ((start - 0.01, 1), (start, 1), (end - 0.01, 0), (end, 1)):
        assert fits(refund) == expected


def test_a_clock_that_goes_back_frees_nothing(limited, clock):
    refund = tool_of(limited('[[limit]]\ncalls = 2\nwindow = "1h"'))
    refund()
    clock.now -= 7200
    assert fits(refund) == 1
    clock.now += 7200
    assert fits(refund) == 0


def test_pruning_forgets_nothing_that_still_counts(limited, clock, used):
    guard = limited('[[limit]]\ncalls = 9\nwindow = "1h"\n[[limit]]\nsum = { amount = 9 }')
    refund = tool_of(guard)
    for _ in range(4):
        refund()
        clock.now += 1500
    guard.store.prune(datetime.fromtimestamp(clock.now, UTC))
    assert guard.store._database.read(lambda tx: tx.row("SELECT count(*) FROM charges"))[0] == 2
    assert used(guard) == ["2", "4"]
    clock.now += 600
    assert used(guard) == ["1", "4"]


def test_a_warning_comes_once_at_its_share(limited):
    events = []
    guard = limited('[[limit]]\nid = "x"\ncalls = 5\nwarn = 0.6', listeners=[events.append])
    assert fits(tool_of(guard)) == 5
    assert [event.detail for event in events if event.kind == "warning"] == [
        {"limit": "x", "scope": "global", "key": None, "used": "3", "amount": "5"}
    ]
    assert guard.store.verify()


@pytest.mark.parametrize(("top", "own"), [('mode = "observe"', ""), ("", 'mode = "observe"')])
def test_an_observed_limit_records_what_it_would_refuse(limited, used, top, own):
    guard = limited(f'[[limit]]\ncalls = 1\nrate = "1/h"\n{own}', top=f'default = "allow"\n{top}')
    assert fits(tool_of(guard), most=2) == 2
    assert [len(call.details.get("observed_limits", ())) for call in guard.store.calls()] == [0, 2]
    assert used(guard)[0] == "2"


def test_a_limit_can_ask_and_each_approval_lets_one_call_past(limited, used):
    guard = limited('[[limit]]\ncalls = 1\neffect = "ask"\napprovers = ["dana"]')
    refund = tool_of(guard)
    refund()
    with pytest.raises(ApprovalRequired, match="limit of 1 calls is used up") as held:
        refund()
    assert not guard.store.request(held.value.id).always
    with pytest.raises(NotAllowed):
        guard.store.approve(held.value.id, by="eve")
    guard.store.approve(held.value.id, by="dana")
    assert refund() == "done"
    with pytest.raises(ApprovalRequired):
        refund()
    assert used(guard) == ["2"]


def test_an_approval_for_a_rule_does_not_lift_a_limit(limited):
    guard = limited('[[limit]]\ncalls = 1\neffect = "ask"', top='ask = ["refund"]\nallow = ["other"]')
    with pytest.raises(ApprovalRequired) as held:
        tool_of(guard)()
    guard.store.approve(held.value.id)
    tool_of(guard, "other")()
    with pytest.raises(ApprovalRequired, match="used up"):
        tool_of(guard)()


def test_a_rule_and_a_limit_that_both_ask_make_one_question(limited):
    asked = []
    guard = limited(
        '[[limit]]\ncalls = 0\neffect = "ask"',
        top='default = "ask"',
        approver=lambda it: not asked.append(it),
    )
    assert tool_of(guard)() == "done"
    assert [len(request.rules) for request in asked] == [2]


def test_nobody_is_asked_about_a_call_that_a_limit_would_refuse(limited):
    guard = limited(
        '[[limit]]\ncalls = 0\neffect = "ask"\n[[limit]]\nsum = { amount = 0 }', top='default = "ask"'
    )
    with pytest.raises(BudgetExceeded):
        tool_of(guard)()
    assert guard.store.pending() == []


def test_a_sub_agent_draws_on_its_parents_budgets(limited):
    guard = limited('[[limit]]\nper = "run"\ncalls = 3')
    refund = tool_of(guard)
    with guard.run("parent", agent="lead"):
        refund()
        with guard.run("child", agent="helper"), guard.run("step"):
            assert fits(refund) == 2
        with pytest.raises(BudgetExceeded) as caught, guard.run(agent="another"):
            refund()
        assert (caught.value.key, fits(refund)) == ("parent", 0)


def test_sub_agents_are_capped_in_depth(limited):
    guard = limited("[[limit]]\ndepth = 1")
    refund = tool_of(guard)
    with guard.run(agent="a"), guard.run(agent="a"):
        refund()
        with guard.run(agent="a"), pytest.raises(BudgetExceeded, match="2 deep"):
            refund()


@pytest.mark.parametrize("per", ["run", "agent", "global"])
def test_sub_agents_are_capped_in_number(limited, per):
    guard = limited(f'[[limit]]\nper = "{per}"\nsubagents = 2')
    refund, admitted = tool_of(guard), []
    with guard.run(agent="lead"):
        for name in "abca":
            with guard.run(name, agent=name):
                admitted.append(fits(refund, most=3))
        assert (admitted, refund()) == ([3, 3, 0, 3], "done")
