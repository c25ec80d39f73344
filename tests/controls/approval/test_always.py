"""What "always" may cover."""

from dataclasses import dataclass
from decimal import Decimal

import pytest
from hosts.hook import Hook

from sayso import ApprovalRequired, Decision, Guard, InputError, PolicyError, Rule, Store
from sayso._api.records import what_always_covers

ASK = 'ask = ["pay"]\n'
ONCE = '[[rule]]\nid = "pay"\nmatch = "pay"\neffect = "ask"\nalways = false'


@dataclass
class Order:
    amount: int


def request_for(guard, **args):
    """The id of the call's request, or None if it ran."""
    try:
        guard.tool(lambda **args: "paid", name="pay")(**args)
    except ApprovalRequired as held:
        return held.id
    return None


def once(call):
    return Decision("ask", "Each time", rule=Rule("once", "pay", "ask", "billing", always=False))


@pytest.mark.parametrize(
    ("text", "rules"), [(ONCE, []), (ASK + ONCE.replace('id = "pay"', ""), []), (ASK, [once])]
)
def test_a_rule_forbids_always(make_guard, text, rules):
    guard = make_guard(text, rules=rules)
    request = request_for(guard, amount=1)
    assert not guard.store.request(request).always
    with pytest.raises(InputError, match="always = false"):
        guard.store.approve(request, always="forever")
    guard.store.approve(request)
    assert request_for(guard, amount=1) is None and request_for(guard, amount=1)


def test_forbidding_always_ends_what_was_given_before(make_guard):
    guard = make_guard(ONCE.replace("false", "true"))
    guard.store.approve(request_for(guard, amount=1), always="forever", pattern="pay")
    waiting = request_for(guard, amount=2)
    guard = make_guard(ONCE)
    assert request_for(guard, amount=0)
    assert request_for(guard, amount=2) == waiting and not guard.store.request(waiting).always


def test_only_an_ask_takes_always(make_guard):
    with pytest.raises(PolicyError, match='"always" needs effect = "ask"'):
        make_guard(ONCE.replace('"ask"', '"allow"'))


@pytest.mark.parametrize("command", ["make deploy", "make $TARGET"])
def test_such_a_rule_is_not_put_to_a_hosts_dialog(tmp_path, store_url, command):
    hook = Hook(
        "claude-code", tmp_path, 'default = "ask"\n' + ONCE.replace('h = "pay"', 'h = "shell(make deploy)"')
    )
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "hook_event_name": "PreToolUse"}
    reply = hook.send(call, "--store", str(store_url), "--wait", "0")
    assert reply["hookSpecificOutput"]["permissionDecision"] == "deny"
    with Store(store_url) as store:
        assert [request.always for request in store.pending()] == [False]


@pytest.mark.parametrize(
    ("approved", "covered", "larger"),
    [
        ({"n": 80}, [{"n": 80.0}, {"n": "5"}, {"n": Decimal(1)}], [{"n": 80.01}, {"n": -81}, {"n": "1e9"}]),
        ({"n": "80.00"}, [{"n": "79"}], [{"n": "all"}, {"n": None}, {}, {"n": 1, "tip": 5}, {"n": 10**40}]),
        ({"n": 8, "orderId": 1}, [{"n": 8, "orderId": 2, "note": "x"}], [{"n": [8, 8]}, {"n": {"x": 9}}]),
        ({"items": [{"n": 5}, {"n": 5}]}, [{"items": [{"n": 10}]}], [{"items": [{"n": 4}] * 3}]),
        ({"order": Order(5)}, [{"order": Order(4)}], [{"order": Order(6)}]),
        ({"amount": "$80"}, [], [{"amount": "$8000"}]),
        ({"to": "ann"}, [{"to": "bob"}], [{"to": "ann", "amount": 1}]),
    ],
)
def test_a_pattern_covers_no_larger_amount(make_guard, approved, covered, larger):
    guard = make_guard(ASK)
    guard.store.approve(request_for(guard, **approved), always="forever", pattern="pay")
    assert request_for(guard, **approved) is None
    assert [args for args in covered + larger if request_for(guard, **args)] == larger


def test_a_waiting_call_is_released_only_within_the_bound(make_guard):
    guard = make_guard(ASK)
    first, _, _, largest = (request_for(guard, amount=it) for it in (80, 5, 100, 101))
    guard.store.approve(first, always="forever", pattern="pay", up_to={"amount": 100})
    assert [request.id for request in guard.store.pending()] == [largest]


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("flags", "up_to", "words", "asks"),
    [
        (["--up-to", "amount=500"], {"amount": 500}, "with amount up to 500", [False, True]),
        (["--any-amount"], "any", "of any amount", [False, False]),
    ],
)
def test_the_approver_may_say_otherwise_and_is_told_what_that_covers(
    make_guard, cli, flags, up_to, words, asks
):
    guard = make_guard(ASK)
    with guard.run(user="ann"):
        request = request_for(guard, amount=80)
        preview = what_always_covers(guard.store.request(request), "forever", "pay", up_to)
        assert preview == f"Covers every call like pay, {words}, from now on, for user ann."
        assert preview in cli("approve", request, "--always", "--pattern", "pay", *flags).stdout
        assert [bool(request_for(guard, amount=it)) for it in (500, 501)] == asks
    assert guard.store.standing()[0].covers in preview


@pytest.mark.parametrize(
    ("pattern", "up_to"),
    [(None, "any"), ("pay", 5), ("pay", {"n": -1}), ("pay", {"n": "x"}), ("pay", {"misspelt": 5})],
)
def test_a_bad_bound_approves_nothing(make_guard, pattern, up_to):
    guard = make_guard(ASK)
    with pytest.raises(InputError):
        guard.store.approve(request_for(guard, n=1), always="forever", pattern=pattern, up_to=up_to)
    assert len(guard.store.pending()) == 1 and not guard.store.standing()


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("first", "second", "outlives"),
    [
        ('name = "a"', 'name = "a"', True),
        ('name = "a"', 'name = "b"', False),
        ("", "", False),
        ('extends = "../base.toml"', 'extends = "../base.toml"', False),
    ],
)
def test_standing_approvals_follow_a_named_policy(tmp_path, store_url, first, second, outlives):
    (tmp_path / "base.toml").write_text('name = "shared"')

    def release(folder, line):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "sayso.toml").write_text(ASK + line)
        return Guard(tmp_path / folder / "sayso.toml", store=store_url, approver="queue")

    with release("v1", first) as guard:
        guard.store.approve(request_for(guard, n=1), always="forever", pattern="pay")
        assert request_for(guard, n=0) is None
    with release("v2", second) as guard:
        assert (request_for(guard, n=0) is None) is outlives
