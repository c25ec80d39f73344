"""Budgets on the real Claude Code, whose usage comes from its own transcript."""

from hosts.claude_code import ClaudeCode

POLICY = """
allow = ["shell(./act *)"]

[[limit]]
match = "model"
per = "session"
tokens = 50
"""


def test_a_spent_token_budget_ends_the_turn(start):
    client = start(ClaudeCode)
    client.govern(POLICY)
    ran, shown = client.run(*(f"./act {number}" for number in range(30)), finishes=False)
    # Each reply is 15 tokens, so the fourth passes the budget. The transcript is written a little late.
    assert 3 <= len(ran) < 15
    assert len(shown) < 30
    assert "50 tokens" in client.listing("log")[-1]["error"]
    assert int(client.listing("usage")[0]["used"]) in range(60, 15 * len(ran) + 16, 15)
