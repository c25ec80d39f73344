"""Limits with selectors, and holders with amounts of their own."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest

from sayso import (
    ApprovalRequired,
    BudgetExceeded,
    Denied,
    InputError,
    NotAllowed,
    PolicyError,
    RateLimited,
    Store,
)

pytestmark = pytest.mark.both_stores

PLAN = '[[limit]]\nid = "plan"\nper = "tenant"\ncalls = 2\n'
DAY = 86400


@pytest.fixture
def policy(tmp_path):
    return tmp_path / "project" / "sayso.toml"


def admitted(guard, tries=8, args=None, tool="act", **scope):
    act, count = guard.tool(lambda **args: "ran", name=tool), 0
    with guard.run(**scope):
        for _ in range(tries):
            with suppress(BudgetExceeded, RateLimited):
                count += act(**args or {}) == "ran"
    return count


@pytest.mark.parametrize("key", ["agent", "user", "tenant", "role"])
def test_a_limit_holds_only_for_those_it_selects(limited, key):
    guard = limited(f'[[limit]]\n{key} = ["trial-*", "demo"]\ncalls = 2')

    def scope(name):
        return {"roles": ["other", name]} if key == "role" else {key: name}

    assert (admitted(guard, **scope("pro")), admitted(guard)) == (8, 8)
    assert (admitted(guard, **scope("trial-1")), admitted(guard, **scope("demo"))) == (2, 0)


def test_limits_that_differ_only_in_their_selectors_count_apart(limited):
    guard = limited("".join(f'[[limit]]\ntenant = "{name}"\ncalls = 2\n' for name in "ab"))
    assert (admitted(guard, tenant="a"), admitted(guard, tenant="b")) == (2, 2)


def test_tiers_with_one_id_keep_what_was_used_and_list_their_own_holders(limited, policy):
    tier = '[[limit]]\nid = "plan"\nper = "user"\n{}\ncalls = {}\n'.format
    guard = limited(tier('role = "free"', 2) + tier('role = "pro"', 5))
    assert [admitted(guard, user="ann", roles=[role]) for role in ("free", "pro")] == [2, 3]
    guard = limited(tier('user = "a*"', 2) + tier('user = "b*"', 5))
    assert [(row.key, row.amount) for row in guard.store.usage(policy)] == [("ann", 2), (None, 5)]


def test_when_selects_as_a_deny_rule_does(limited):
    guard = limited("[[limit]]\nwhen = { amount = { gt = 100 } }\ncalls = 3")
    assert admitted(guard, args={"amount": 100}) == 8
    assert admitted(guard, 1, {"amount": 101}) + admitted(guard, 1, {"amount": "1"}) + admitted(guard) == 3


def test_when_tests_the_facts_of_a_command(limited):
    guard = limited('[[limit]]\nmatch = "shell"\nwhen = { kind = "push" }\ncalls = 1')
    assert admitted(guard, 3, {"command": "ls", "kind": "push"}, "shell") == 3
    assert admitted(guard, 3, {"command": "ls && git push"}, "shell") == 1


def test_a_subagent_draws_on_the_limit_that_selects_its_parent(limited, policy):
    guard = limited('[[limit]]\nagent = "intern"\nper = "agent"\ncalls = 2')
    with guard.run(agent="intern"):
        assert admitted(guard, agent="child") == 2
    assert [row.key for row in guard.store.usage(policy)] == ["intern"]


@pytest.mark.parametrize(
    ("line", "said"), [("tenant = []", "is empty"), ("when = { n = { over = 1 } }", "unknown operator")]
)
def test_a_bad_selector_is_an_error_at_its_line(limited, line, said):
    with pytest.raises(PolicyError, match=f":4: .*{said}"):
        limited(f"[[limit]]\ncalls = 1\n{line}")


def test_one_holder_gets_an_amount_of_its_own(limited, policy):
    guard = limited(PLAN)
    assert admitted(guard, tenant="acme") == 2
    row = guard.store.set_limit("plan", 5, holder="acme", policy=policy)
    assert (row.key, row.used, row.amount, row.policy_amount) == ("acme", 2, 5, 2)
    guard.store.set_limit("plan", 0, holder="late", policy=policy)
    assert [admitted(guard, tenant=name) for name in ("acme", "other", "late")] == [3, 2, 0]
    amounts = [(row.key, row.amount) for row in guard.store.usage(policy)]
    assert amounts == [("acme", 5), ("other", 2), ("late", 0)]
    with guard.run(tenant="acme"), pytest.raises(BudgetExceeded, match=r"changed to 5 .*5 used"):
        guard.tool(lambda: 1, name="act")()
    guard.store.set_limit("plan", None, holder="late", policy=policy)
    assert admitted(guard, tenant="late") == 2


@pytest.mark.parametrize(("window", "later"), [('window = "day"', 2), ('window = "1d"', 2), ("", 0)])
def test_credit_adds_up_and_lasts_for_the_window(limited, policy, clock, window, later):
    guard = limited(PLAN + window)
    for amount in (1, "2"):
        row = guard.store.credit_limit("plan", amount, holder="acme", policy=policy)
    assert (row.amount, row.credit, admitted(guard, tenant="acme")) == (5, 3, 5)
    clock.now += DAY
    assert admitted(guard, tenant="acme") == later


def test_an_amount_outlasts_a_prune_but_not_its_window(limited, policy, clock):
    guard = limited(PLAN + 'window = "month"')
    guard.store.set_limit("plan", 6, holder="acme", policy=policy)
    assert admitted(guard, tenant="acme") == 6
    clock.now += 40 * DAY
    guard.store.prune("1s")
    assert admitted(guard, tenant="acme") == 6
    assert admitted(limited(PLAN + 'window = "hour"'), tenant="acme") == 0


def test_a_rate_and_its_burst_follow_the_amount(limited, policy, clock):
    guard = limited('[[limit]]\nid = "pace"\nper = "user"\nrate = "2/m"')
    guard.store.set_limit("pace", 6, holder="ann", policy=policy)
    assert (admitted(guard, user="ann"), admitted(guard, user="bob")) == (6, 2)
    clock.now += 30
    assert (admitted(guard, user="ann"), admitted(guard, user="bob")) == (3, 1)


def test_a_stream_is_cut_and_warned_of_at_the_holders_amount(limited, policy):
    events = []
    guard = limited('[[limit]]\nid = "out"\nbytes = 10\nwarn = 0.5', listeners=[events.append])
    guard.store.set_limit("out", 40, policy=policy)

    @guard.tool
    def flow():
        yield from ["x" * 10] * 9

    items = []
    with pytest.raises(BudgetExceeded):
        for item in flow():
            items.append(item)
    assert len(items) == 4
    assert [it.detail["amount"] for it in events if it.kind == "warning"] == ["40"]


def test_a_holder_can_be_an_arguments_value_and_a_limit_can_ask(limited, policy):
    guard = limited('[[limit]]\nid = "each"\nper = "args.order"\ncalls = 1\neffect = "ask"')
    guard.store.set_limit("each", 3, holder="7", policy=policy)
    assert admitted(guard, 3, {"order": 7}) == 3
    with pytest.raises(ApprovalRequired) as held:
        admitted(guard, 1, {"order": 7})
    guard.store.approve(held.value.id)
    assert admitted(guard, 1, {"order": 7}) == 1


def test_nothing_passes_a_locked_limit(limited, policy):
    before = limited(PLAN)
    before.store.set_limit("plan", 7, holder="early", policy=policy)
    guard = limited(PLAN, top='default = "allow"\nlocked = true')
    for change, amount in ((guard.store.set_limit, 3), (guard.store.credit_limit, 1)):
        with pytest.raises(NotAllowed, match="locked limit"):
            change("plan", amount, holder="acme", policy=policy)
    guard.store.set_limit("plan", 1, holder="low", policy=policy)
    assert [admitted(guard, tenant=name) for name in ("acme", "early", "low")] == [2, 2, 1]


def test_a_limit_under_a_locked_one_can_be_raised_up_to_it(limited, policy):
    policy.parent.mkdir(exist_ok=True)
    policy.with_name("base.toml").write_text("locked = true\n" + PLAN.replace("2", "5"))
    guard = limited(PLAN, top='default = "allow"\nextends = "base.toml"')
    guard.store.credit_limit("plan", 2, holder="acme", policy=policy)
    with pytest.raises(NotAllowed, match=r"base\.toml:2"):
        guard.store.credit_limit("plan", 2, holder="acme", policy=policy)
    assert admitted(guard, tenant="acme") == 4


def test_racing_credits_all_count_and_racing_calls_never_pass_them(limited, policy, store_url):
    guard = limited(PLAN, real_time=True)

    def race(number):
        with Store(store_url) as store:
            store.credit_limit("plan", 1, holder="acme", policy=policy)
        return admitted(guard, 3, tenant="acme")

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(race, range(16))) == 18


@pytest.mark.parametrize(
    ("id", "amount", "more", "said"),
    [
        ("plna", 1, {"holder": "t1"}, "its ids are both, pace, plan, twice"),
        ("plan", 1, {}, "say which one"),
        ("plan", 1, {"holder": "x"}, "doesn't apply to the tenant 'x'"),
        ("plan", 1, {"holder": ""}, "holder"),
        *[("plan", bad, {"holder": "t1"}, "amount") for bad in (-1, "NaN", "1,5", "$5", True, "1e99")],
        ("both", 1, {}, "counts calls and usd"),
        ("both", 1, {"unit": "usd", "holder": "t1"}, "name no holder"),
        ("twice", 1, {}, "give each its own id"),
        ("pace", 0, {"holder": "r"}, "rate"),
    ],
)
def test_a_change_that_is_unclear_does_nothing(limited, policy, id, amount, more, said):
    twice = "".join(f'[[limit]]\nid = "twice"\ncalls = 9\nwindow = "{it}"\n' for it in ("day", "week"))
    others = '[[limit]]\nid = "both"\ncalls = 1\nusd = 1\n[[limit]]\nid = "pace"\nrate = "1/s"\n'
    store = limited(f'{PLAN}tenant = "t*"\n{others}{twice}').store
    for change in (store.set_limit, store.credit_limit):
        with pytest.raises(InputError, match=said):
            change(id, amount, policy=policy, **more)
    assert store.verify().entries == 0


def test_the_commands_are_on_the_record(limited, cli):
    guard = limited('[[limit]]\nid = "plan"\nper = "tenant"\nusd = 5')
    said = cli("limit", "set", "plan", "--for", "acme", "$20", "--reason", "upgraded").stdout
    assert said == "The limit plan for tenant acme is now $20.00. Used so far: $0.00.\n"
    row = json.loads(cli("limit", "credit", "plan", "0.1", "--for", "acme", "--json").stdout)
    assert Decimal(row["amount"]) == Decimal("20.1")
    assert "$0.00 of $20.10 (others: $5.00)" in cli("usage").stdout
    assert "is now $5.00" in cli("limit", "reset", "plan", "--for", "acme").stdout
    events = cli("events").stdout.splitlines()
    assert len(events) == 3 and all('"acme"' in line for line in events) and "upgraded" in events[0]
    assert guard.store.verify().ok


@pytest.mark.parametrize("words", ["set plan --for me 9", "credit plan --for me 9", "reset plan --for me"])
def test_the_agent_may_not_run_them(limited, words):
    with pytest.raises(Denied, match="may not control sayso"):
        admitted(limited(PLAN), 1, {"command": f"sayso limit {words}"}, "shell")
