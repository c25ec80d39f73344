POLICY = """
allow = ["model", "customer", "refund"]

[[rule]]
match = "refund"
when = { amount = { gt = 1000 } }
effect = "deny"
reason = "too much"

[[rule]]
match = "refund"
when = { amount = { gt = 500 } }
effect = "ask"
approvers = ["role:finance"]

[[rule]]
match = "refund"
when = { amount = { gt = 50 } }
effect = "ask"
"""


def refund(amount, order="A1"):
    return "refund", {"order": order, "amount": amount}


def record(guard, tool="refund"):
    return [(call.effect, call.status) for call in guard.store.calls() if call.tool == tool]


def used(guard):
    return [float(row.used) for row in guard.store.usage(guard._gateway.policy().path)]
