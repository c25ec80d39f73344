import json
import time

import pytest

from sayso import BudgetExceeded

pytestmark = pytest.mark.both_stores


@pytest.fixture
def busy(limited):
    guard = limited('[[limit]]\nid = "refunds"\nmatch = "refund"\nper = "tenant"\nsum = { amount = 500 }')

    @guard.tool
    def refund(amount, inner=0):
        if inner:
            refund(0, inner - 1)
        if amount == 25:
            time.sleep(0.02)
            raise ValueError

    with guard.run(tenant="[red]acme"):
        refund(100, 2)
        with pytest.raises(ValueError):
            refund(25)
        with pytest.raises(BudgetExceeded):
            refund(1000)
    return guard


def test_the_profile_has_each_tools_dispatched_calls(busy):
    (refund,) = busy.store.profile()
    assert (refund.tool, refund.calls, refund.failures, refund.peak_concurrency) == ("refund", 4, 1, 3)
    assert 0.02 <= refund.slowest < refund.seconds
    assert busy.store.profile(since="2030-01-01") == []


def test_usage_shows_a_bar_for_each_limit(busy, cli):
    lines = [" ".join(line.split()) for line in cli("usage", env={"PYTHONUTF8": "1"}).stdout.splitlines()]
    assert f"refunds [red]acme {'█' * 5}{'░' * 15} 25% 125 of 500" in lines
    assert lines[-1].startswith("refund 4 1 ")


def test_usage_as_json_keeps_amounts_exact(busy, cli):
    limit, tool = map(json.loads, cli("usage", "--json").stdout.splitlines())
    assert limit.items() >= {"kind": "limit", "unit": "sum.amount", "used": "125", "amount": "500"}.items()
    assert (tool["kind"], tool["calls"]) == ("tool", 4)


def test_usage_works_with_no_policy_and_an_empty_store(cli):
    done = cli("usage")
    assert (done.returncode, "No call has run." in done.stdout) == (0, True)
