"""The tool `model`, in each framework that lets its model be wrapped."""

import pytest
from frameworks.policy import POLICY, record, refund, used

from sayso import BudgetExceeded, CheckFailed, Denied, Halted

EMAIL = "ann@example.com"
PRICE = '[price."house-model"]\ninput = 1000\noutput = 2000\n'


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def agent(request, framework, make_guard, shop):
    def make(policy, *turns, **attributes):
        made = framework(make_guard(policy), shop.tools, *turns)
        vars(made).update(attributes, streams=request.param)
        return made

    return make


def check(on, action):
    return POLICY + f'[[check]]\nmatch = "model"\ndetect = ["email"]\non = "{on}"\naction = "{action}"\n'


def test_all_that_the_model_is_sent_is_masked(agent):
    made = agent(check("input", "mask"), [("customer", {})], instructions="Escalate to bob@example.com")
    made.start(f"I am {EMAIL}")
    assert all(kept in made.heard[-1] for kept in ("Escalate to", "I am", "orders"))
    assert "@example.com" not in str(made.heard)


def test_a_blocked_message_is_never_sent(agent):
    with pytest.raises(CheckFailed):
        (made := agent(check("input", "block"))).start(f"I am {EMAIL}")
    assert made.heard == []


def test_the_reply_is_masked_however_it_is_cut(agent):
    made = agent(check("output", "mask"), reply=["Write to a", "nn@exam", "ple.com", " today", " or later"])
    made.start()
    assert made.output.startswith("Write to ") and made.output.endswith(" today or later")
    assert "exam" not in made.output and "".join(made.streamed) == made.output * made.streams


def test_real_usage_is_charged_at_the_models_price(agent):
    made = agent(POLICY + PRICE + '[[limit]]\nper = "global"\nusd = 1', [refund(5)]).start()
    assert used(made.guard) == [0.04]


def test_a_call_whose_most_output_does_not_fit_is_not_made(agent):
    made = agent(POLICY + '[[limit]]\nper = "global"\ntokens = 1000', max_tokens=1001)
    with pytest.raises(BudgetExceeded):
        made.start()
    assert made.heard == [] and record(made.guard, "model") == [("deny", "refused")]


def test_a_stream_is_cut_at_the_budget(framework, make_guard):
    made = framework(make_guard(POLICY + '[[limit]]\nper = "global"\noutput_tokens = 20'), [])
    made.streams, made.reply = True, ["four"] * 500
    with pytest.raises(BudgetExceeded):
        made.start()
    assert len("".join(made.streamed)) <= 80 and made.pieces_made < 30


def test_a_halt_or_a_policy_without_the_model_ends_the_run(agent):
    with pytest.raises(Denied, match="model"):
        agent('allow = ["refund"]').start()
    made = agent(POLICY)
    made.guard.store.halt()
    with pytest.raises(Halted):
        made.start()
