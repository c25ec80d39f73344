import pytest

from sayso._policy.host_default import may_be_left_to_host


def outcome(desk):
    decision = desk.decide("deploy")
    return "host" if may_be_left_to_host(decision) else decision.effect


@pytest.mark.parametrize(
    ("locked", "lower", "expected"),
    [
        ("ask", "host", "ask"),
        ("deny", "host", "deny"),
        ("allow", "host", "host"),
        ("host", "allow", "host"),
        ("host", "ask", "ask"),
    ],
)
def test_it_lies_between_allow_and_ask(desk, locked, lower, expected):
    desk.write(managed=f'locked = true\ndefault = "{locked}"', user=f'default = "{lower}"')
    assert outcome(desk) == expected


def test_it_waits_for_trust(desk):
    desk.write(user='default = "ask"', project='default = "host"')
    assert outcome(desk) == "ask"
    desk.trust()
    assert outcome(desk) == "host"


def test_an_ask_that_is_locked_or_not_yet_accepted_is_never_left_to_the_host(desk):
    desk.write(user='default = "host"', project='ask = ["deploy"]')
    assert outcome(desk) == "ask"
    desk.write(managed='locked = true\nask = ["dep*"]', project='precedence = "specific"\nallow = ["deploy"]')
    desk.trust()
    assert outcome(desk) == "ask"
