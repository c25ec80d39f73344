"""One call is made while the clock runs ahead, and the clock is then corrected."""

import pytest

from sayso import BudgetExceeded, RateLimited

pytestmark = [pytest.mark.both_stores, pytest.mark.parametrize("ahead", [365 * 86400, 3 * 86400 + 7])]


def fits(tool):
    for count in range(50):
        try:
            tool()
        except (BudgetExceeded, RateLimited):
            return count
    raise AssertionError("nothing limits the tool")


@pytest.mark.parametrize(
    ("limit", "most", "window"),
    [
        ('rate = "10/s"', 10, 1),
        ('rate = "1/m"', 1, 60),
        ('calls = 3\nwindow = "1h"', 3, 3600),
        ('calls = 1\nwindow = "1h"', 1, 3600),
        ('calls = 1\nwindow = "day"', 1, 86400),
    ],
)
def test_a_limit_recovers_within_one_window(limited, clock, ahead, limit, most, window):
    work = limited(f"[[limit]]\n{limit}").tool(lambda: None, name="work")
    clock.now += ahead
    work()
    clock.now -= ahead
    assert fits(work) == most - 1
    for _ in range(2):
        clock.now += window
        assert fits(work) == most


def test_what_was_spent_before_counts_again(limited, clock, ahead):
    work = limited('[[limit]]\ncalls = 4\nwindow = "1h"').tool(lambda: None, name="work")
    work(), work()
    clock.now += ahead
    work()
    clock.now -= ahead
    assert fits(work) == 1
