import pytest

POLICY = """
extends = ["coding"]
allow = ["search", "get-page", "docs.*"]
deny = ["drop"]

[[rule]]
match = "refund"
when = { amount = { lte = 50 } }
effect = "allow"

[[rule]]
match = "docs.edit"
effect = "deny"
mode = "observe"
"""
LOOP = []
LOOP.append(LOOP)
CALLS = [
    ("search", {}, "allow"),
    ("get_page", {"at": [1, 2]}, "allow"),
    ("docs.read", {}, "allow"),
    ("docs.edit", {}, "allow"),
    ("drop", {}, "deny"),
    ("refund", {"amount": 5}, "allow"),
    ("refund", {"amount": 80}, "ask"),
    ("search", {"at": LOOP}, "deny"),
    ("shell", {"command": "cat .env"}, "deny"),
]


@pytest.mark.parametrize("stored", [False, True])
def test_a_python_rule_with_nothing_to_say_changes_no_decision(make_guard, stored):
    alone, beside = make_guard(POLICY), make_guard(POLICY, rules=[lambda call: None])
    if stored:
        alone.store.pending()
    for tool, args, effect in CALLS:
        decision = alone.decide(tool, args)
        assert decision.effect == effect, tool
        assert decision == beside.decide(tool, args)


def test_each_decision_sees_the_disk_as_it_is_then(make_guard, tmp_path):
    guard, notes = make_guard(POLICY), tmp_path / "notes"
    read = {"command": "cat notes/today"}
    assert guard.decide("shell", read, cwd=tmp_path).effect == "allow"
    notes.mkdir()
    (notes / "today").symlink_to(tmp_path / ".env")
    assert guard.decide("shell", read, cwd=tmp_path).effect == "deny"
