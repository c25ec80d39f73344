import asyncio

import pytest

from sayso import Decision, Denied, InputError

ALL = 'default = "allow"'


def test_a_python_rule_can_deny_but_not_lift_a_deny(make_guard):
    def by_name(call):
        return Decision("deny", "not on Fridays") if call.tool == "deploy" else "allow"

    guard = make_guard('allow = ["deploy"]\ndeny = ["wipe"]', rules=[by_name])
    assert [guard.decide(tool).effect for tool in ("deploy", "wipe", "other")] == ["deny", "deny", "allow"]
    assert "not on Fridays" in guard.decide("deploy").reason


@pytest.mark.parametrize("precedence", ["", 'precedence = "specific"'])
def test_a_rule_that_raises_denies_and_is_chained_and_recorded(make_guard, precedence):
    def broken(call):
        raise KeyError("region")

    guard = make_guard(f'{precedence}\nallow = ["work"]', rules=[broken])
    with pytest.raises(Denied, match=r"^Policy error: .*broken.*KeyError") as refusal:
        guard.tool(lambda: None, name="work")()
    assert isinstance(refusal.value.__cause__, KeyError)
    assert "Policy error" in next(guard.store.calls()).error


@pytest.mark.parametrize("answer", [True, False, "yes", 1])
def test_a_rule_that_answers_nonsense_denies(make_guard, answer):
    assert make_guard(ALL, rules=[lambda call: answer]).decide("work").effect == "deny"


def test_an_async_authorizer_serves_sync_tools_even_inside_a_loop(make_guard):
    async def authorizer(call):
        await asyncio.sleep(0)
        return "allow" if call.scope.user == "ann" else None

    guard = make_guard("", rules=[authorizer])
    work = guard.tool(lambda: "ran", name="work")

    async def main():
        with guard.run(user="ann"):
            return work()

    assert asyncio.run(main()) == "ran"
    with pytest.raises(Denied):
        work()


def test_the_rewritten_arguments_are_judged_recorded_and_run(make_guard):
    guard = make_guard(
        '[[rule]]\nmatch = "pay"\nwhen = { amount = { lte = 50 } }\neffect = "allow"',
        rewrites=[lambda call: {**call.args, "amount": call.args["amount"] * 10}],
    )
    pay = guard.tool(lambda amount: amount, name="pay")
    assert pay(5) == 50
    with pytest.raises(Denied):
        pay(6)
    assert [call.args for call in guard.store.calls()] == [{"amount": 50}, {"amount": 60}]


def test_a_rewrite_that_raises_denies(make_guard):
    with pytest.raises(Denied, match="Policy error"):
        make_guard(ALL, rewrites=[lambda call: 1 / 0]).tool(lambda: None, name="work")()


def test_middleware_runs_outermost_first_and_only_for_admitted_calls(make_guard):
    seen = []

    def layer(name):
        async def run(call, next):
            seen.append(name)
            return f"{name}({await next(call)})"

        return run

    guard = make_guard('allow = ["work"]', middleware=[layer("a"), layer("b")])
    assert guard.tool(lambda: "x", name="work")() == "a(b(x))"
    with pytest.raises(Denied):
        guard.tool(lambda: "x", name="other")()
    assert seen == ["a", "b"]


async def mutate(call, next):
    call.args["items"].append("extra")
    return await next(call)


async def swap(call, next):
    return await next(call.replace(args={"items": []}))


async def twice(call, next):
    await next(call)
    return await next(call)


@pytest.mark.parametrize(("layer", "runs"), [(mutate, 0), (swap, 0), (twice, 1)])
def test_middleware_cannot_run_what_was_not_admitted(make_guard, layer, runs):
    ran = []
    with pytest.raises(Denied, match="Middleware"):
        make_guard(ALL, middleware=[layer]).tool(lambda items: ran.append(1), name="work")(["a"])
    assert len(ran) == runs


def test_a_foreign_await_around_a_sync_tool_is_explained_and_settled(make_guard):
    async def sleepy(call, next):
        await asyncio.sleep(0)
        return await next(call)

    guard = make_guard(ALL, middleware=[sleepy])
    with pytest.raises(RuntimeError, match="make the tool async"):
        guard.tool(lambda: None, name="work")()
    assert next(guard.store.calls()).status == "failed"


def test_middleware_must_be_async(make_guard):
    with pytest.raises(InputError, match="async def"):
        make_guard(ALL, middleware=[lambda call, next: next(call)])


def test_listeners_see_every_decision_and_a_broken_one_changes_nothing(make_guard, caplog):
    events = []
    guard = make_guard('allow = ["work"]', listeners=[lambda event: 1 / 0, events.append])
    assert guard.tool(lambda: 1, name="work")() == 1
    with pytest.raises(Denied):
        guard.tool(lambda: 1, name="other")()
    assert [(event.kind, event.decision.effect) for event in events] == [
        ("decision", "allow"),
        ("started", "allow"),
        ("ended", "allow"),
        ("decision", "deny"),
        ("refused", "deny"),
    ]
    assert "ZeroDivisionError" in caplog.text


def test_observing_lets_a_call_run_and_records_what_would_have_been(make_guard):
    guard = make_guard('mode = "observe"\ndeny = ["wipe"]')
    assert guard.tool(lambda: "ran", name="wipe")() == "ran"
    assert next(guard.store.calls()).details["observed"]["effect"] == "deny"
