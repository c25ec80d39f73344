"""Who may approve what a Python rule asks about."""

import pytest

from sayso import ApprovalRequired, Decision, Denied, NotAllowed, Rule

FINANCE = Rule("large", "pay", "ask", "billing", approvers=("role:finance",))
OTHERS = Rule("four-eyes", "pay", "ask", "billing", self_approve=False)
BOTH = FINANCE.replace(self_approve=False)


@pytest.mark.parametrize(
    "answers",
    [
        [Decision("ask", rule=BOTH)],
        [Decision("ask", rules=(BOTH,))],
        [Decision("ask", asking=(FINANCE, OTHERS))],
        ["ask", Decision("ask", rule=OTHERS), Decision("ask", rule=FINANCE)],
    ],
)
def test_its_approvers_and_self_approve_hold(make_guard, answers):
    rules = [lambda call, answer=answer: answer for answer in answers]
    guard = make_guard('default = "allow"', rules=rules, approver="queue")
    pay = guard.tool(lambda: "paid", name="pay")
    with guard.run(user="ann"):
        with pytest.raises(ApprovalRequired) as held:
            pay()
        with pytest.raises(NotAllowed, match="only role:finance"):
            guard.store.approve(held.value.id, by="bob")
        with pytest.raises(NotAllowed, match="someone else"):
            guard.store.approve(held.value.id, by="ann", roles=["finance"])
        guard.store.approve(held.value.id, by="fay", roles=["finance"])
        assert pay() == "paid"


@pytest.mark.parametrize("mistake", [{"approvers": "ann"}, {"self_approve": "false"}])
def test_a_malformed_restriction_denies(make_guard, mistake):
    guard = make_guard('default = "allow"', rules=[lambda _: Decision("ask", rule=BOTH.replace(**mistake))])
    with pytest.raises(Denied, match=f"Policy error.*{next(iter(mistake))} is"):
        guard.tool(lambda: "paid", name="pay")()
