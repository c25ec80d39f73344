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


def test_a_model_with_no_price_is_explained_to_the_model_and_by_doctor(start):
    client = start(ClaudeCode)
    client.flags = (*client.flags, "--model", "claude-unlisted-9")
    client.govern(POLICY.replace("tokens = 50", "usd = 5"))
    assert "hasn't run here yet" in client.sayso("doctor")
    _, shown = client.run(*(f"./act {number}" for number in range(30)), finishes=False)
    # `claude -p` prints only what its model says, so the model has to hear of it.
    assert '[price."claude-unlisted-9"]' in shown[-1] and "tell the user" in shown[-1]
    assert len(shown) < 30
    assert '[price."claude-unlisted-9"]' in client.sayso("doctor", code=1)
    with (client.project / "sayso.toml").open("a") as policy:
        policy.write('[price."claude-*"]\ninput = 5\noutput = 25\n')
    assert "price" not in client.sayso("doctor") + client.sayso("usage")
