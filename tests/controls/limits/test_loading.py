from decimal import Decimal
from fractions import Fraction
from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso import PolicyError
from sayso._model import amounts
from sayso._policy.load import load_text

pytestmark = pytest.mark.both_stores

BAD = [
    *(
        (f"{unit} = {value}", unit)
        for unit in ("calls", "tokens", "usd", "seconds", "bytes", "depth")
        for value in ("-1", "nan", "inf", '"5"', "true")
    ),
    *(
        (f'rate = "{rate}"', "rate")
        for rate in ("0/s", "-1/s", "nan/s", "inf/s", "10", "10/0s", "10/fortnight", "1,000/s", "5/M", "")
    ),
    *(
        (f'window = "{window}"\ncalls = 1', "window")
        for window in ("0s", "-1d", "1", "1y", "infd", "1mo", "daily", "")
    ),
    ("calls = 1.5", "whole number"),
    ('window = "1M"\ncalls = 1', "minutes or months"),
    ('window = "day Mars/Olympus"\ncalls = 1', "unknown time zone"),
    ('burst = 0\nrate = "1/s"', "burst"),
    ('burst = 1.5\nrate = "1/s"', "burst"),
    ("burst = 5\ncalls = 1", 'goes with "rate"'),
    ('wait = "0s"\nrate = "1/s"', "wait"),
    ('window = "1d"\nrate = "1/s"', "for a quota or a budget"),
    ("sum = {}", "needs an argument"),
    ("sum = { amount = -5 }", "sum.amount"),
    ('sum = { amount = "5" }', "sum.amount"),
    ("token = 5", 'did you mean "tokens"'),
    ("eur = 5", "unknown key"),
    ('per = "sesion"\ncalls = 1', 'did you mean "session"'),
    ('per = "args."\ncalls = 1', "per"),
    ("warn = 80\ncalls = 1", "share"),
    ("warn = 0\ncalls = 1", "share"),
    ("warn = nan\ncalls = 1", "share"),
    ("estimate = 1\ncalls = 1", "one budget"),
    ("estimate = 1\nusd = 1\ntokens = 5", "one budget"),
    ("estimate = -1\nusd = 1", "estimate"),
    ('effect = "allow"\ncalls = 1', "effect"),
    ('approvers = "dana"\ncalls = 1', "goes with effect"),
    ('match = "shell(git"\ncalls = 1', "bad pattern"),
    ("match = []\ncalls = 1", "empty"),
]


@pytest.mark.parametrize(("text", "complaint"), BAD)
def test_a_bad_limit_is_an_error_at_its_line(text, complaint):
    with pytest.raises(PolicyError, match=rf"sayso\.toml:2: .*{complaint}"):
        load_text(f"[[limit]]\n{text}")


def test_a_limit_needs_an_amount():
    with pytest.raises(PolicyError, match="needs an amount"):
        load_text('[[limit]]\nmatch = "refund"')


@pytest.mark.parametrize("text", ["input = 1", "input = -1\noutput = 1", "input = 1\noutput = nan"])
def test_a_bad_price_is_an_error(text):
    with pytest.raises(PolicyError, match=r"input|output"):
        load_text(f'[price."mine"]\n{text}')


@given(st.decimals(0, 10**20) | st.floats(0, 1e20) | st.integers(0, 10**20))
def test_an_amount_is_its_printed_digits_rounded_up_and_survives_the_store(number):
    amount = amounts.amount_of(number, "it")
    assert amount == ceil(Fraction(Decimal(str(number))) * amounts.ONE)
    assert amounts.read(amounts.write(amount)) == amount


def test_an_extended_file_that_observes_does_so_for_its_own_limits_and_checks(limited, write_policy):
    from sayso import BudgetExceeded

    write_policy("").with_name("trial.toml").write_text(
        'mode = "observe"\n[[limit]]\ncalls = 0\n[[check]]\ndetect = "email"\non = "output"\naction = "block"'
    )
    guard = limited('[[limit]]\nid = "own"\ncalls = 1', top='extends = "trial.toml"\ndefault = "allow"')
    tool = guard.tool(lambda: "ann@example.com", name="tool")
    assert tool() == "ann@example.com"
    assert next(iter(guard.store.calls())).details["observed_limits"]
    with pytest.raises(BudgetExceeded, match="own"):
        tool()
