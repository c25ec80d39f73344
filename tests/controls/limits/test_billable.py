from decimal import Decimal

import pytest

from sayso import ApprovalRequired, Billable, BudgetExceeded, Denied, Guard, SaysoError, current_intent

pytestmark = pytest.mark.both_stores


def test_a_billable_tool_reads_its_intent_as_rewritten(limited):
    guard = limited("", rewrites=[lambda call: {**call.args, "prompt": "a cat"}])

    @guard.tool(
        billable=Billable("image.generate", provider="acme", credential="hunter2", epoch=3, count="n")
    )
    def draw(prompt, n, model="v2"):
        return current_intent()

    first, second = draw("a dog", 2), draw("a dog", 2)
    assert (first.capability, first.provider, first.model, first.epoch) == ("image.generate", "acme", "v2", 3)
    assert (first.count, first.arguments) == (2, '{"model":"v2","n":2,"prompt":"a cat"}')
    assert [call.id for call in guard.store.calls()] == [first.operation_id, second.operation_id]
    assert first.idempotency_key != second.idempotency_key
    assert first.credential_fingerprint == second.credential_fingerprint
    assert "hunter2" not in repr([first, *guard.store.calls()])
    with pytest.raises(AttributeError):
        first.count = 1


def test_the_policy_can_declare_a_tool_billable(limited):
    guard = limited('[tool.search]\nbillable = "web.search"')
    inner = guard.tool(current_intent, name="other")
    capabilities = guard.tool(lambda: (inner(), current_intent().capability), name="search")()
    assert (capabilities, current_intent()) == ((None, "web.search"), None)


def test_a_quota_on_a_capability_counts_what_each_call_buys(limited):
    guard = limited('[[limit]]\nmatch = "image.*"\ncalls = 5')
    draw = guard.tool(lambda n: n, name="draw", billable=Billable("image.generate", count="n"))
    assert draw(4) == 4
    with pytest.raises(BudgetExceeded):
        draw(2)
    for count in (0, -1, 1.0, "1", None):
        with pytest.raises(Denied, match="whole number"):
            draw(count)
    assert draw(1) == 1


@pytest.mark.parametrize("changed", ["credential", "epoch"])
def test_an_approval_is_bound_to_the_intent_and_has_no_always(limited, changed):
    guard, terms = limited("", top='default = "ask"'), {"credential": "a", "epoch": "1"}
    billable = Billable("web.search", credential=lambda: terms["credential"], epoch=lambda: terms["epoch"])
    search = guard.tool(lambda: "found", name="search", billable=billable)
    with pytest.raises(ApprovalRequired) as held:
        search()
    with pytest.raises(SaysoError):
        guard.store.approve(held.value.id, always="forever")
    guard.store.approve(held.value.id)
    approved, terms[changed] = terms[changed], "other"
    with pytest.raises(ApprovalRequired):
        search()
    terms[changed] = approved
    assert search() == "found"


@pytest.mark.parametrize("number", [float("nan"), float("-inf"), Decimal("NaN"), Decimal("Infinity")])
def test_an_intent_holds_no_number_that_is_not_finite(limited, number):
    search = limited("").tool(lambda options: "found", name="search", billable="web.search")
    with pytest.raises(Denied, match="not finite"):
        search({"boost": [number]})
    assert search({"$float": "nan", "text": '{"$float":"nan"}', "n": 2.0}) == "found"


def test_an_observing_policy_lets_a_call_run_though_the_stores_key_is_out_of_reach(write_policy, tmp_path):
    (tmp_path / "junk.db").write_text("junk" * 999)
    policy = write_policy('mode = "observe"\n[[limit]]\nper = "args.query"\ncalls = 0')
    billable = Billable("web.search", credential="a-key")
    search = Guard(policy, tmp_path / "junk.db").tool(lambda query: "found", name="s", billable=billable)
    assert search("tides") == "found"
