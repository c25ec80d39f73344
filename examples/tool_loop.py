"""A hand-written tool loop on OpenAI's own SDK, with a budget and approvals.

    python examples/tool_loop.py

It needs `pip install openai`, but no API key: the model's replies are a list. For a real model, pass a plain
`OpenAI()` to `guard.client`.
"""

import json
import tempfile
from pathlib import Path

import httpx2
from openai import OpenAI

import sayso

POLICY = """
default = "ask"
allow = ["model"]

[[rule]]
match = "refund"
when = { amount = { lte = 50 } }
effect = "allow"

[[limit]]
match = "model"
per = "tenant"
usd = 1
window = "1d"

[price."house-model"]
input = 1
output = 4
"""
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}, "amount": {"type": "integer"}}}
SCHEMAS = [{"type": "function", "function": {"name": "refund", "parameters": PARAMETERS}}]


def agent(guard: sayso.Guard, plain: OpenAI, question: str) -> str:
    client = guard.client(plain)

    @guard.tool
    def refund(order: str, amount: int) -> str:
        return f"refunded {amount} on {order}"

    def result_of(name: str, arguments: dict) -> str:
        try:
            result = {"refund": refund}[name](**arguments)
        except sayso.ApprovalRequired as held:
            # A service would save `messages` here, and make the same call again once someone has answered.
            operator(guard.store, held.id)
            return result_of(name, arguments)
        except sayso.Refused as refusal:
            print(f"{name}: {type(refusal).__name__}")
            return str(refusal)  # The text is written for the model.
        print(f"{name}: {result}")
        return result

    messages = [{"role": "user", "content": question}]
    while True:
        # A spent budget or a halt raises Refused here, and so ends the loop.
        reply = client.chat.completions.create(
            model="house-model", messages=messages, tools=SCHEMAS, max_completion_tokens=500
        )
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = result_of(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def operator(store: sayso.Store, id: str) -> None:
    """What a person would do with `sayso approve` and `sayso reject`, or in the console."""
    (request,) = (it for it in store.pending() if it.id == id)
    if request.args["amount"] < 500:
        print("The operator approves", request.args)
        store.approve(id)
    else:
        print("The operator rejects", request.args)
        store.reject(id, reason="That is more than the order was worth")


def scripted_model() -> OpenAI:
    plan = [("A1", 20), ("A2", 120), ("A3", 900)]

    def reply(request: httpx2.Request) -> httpx2.Response:
        message = {"role": "assistant", "content": "A1 and A2 are refunded."}
        if plan:
            order, amount = plan.pop(0)
            function = {"name": "refund", "arguments": json.dumps({"order": order, "amount": amount})}
            call = {"id": f"call-{order}", "type": "function", "function": function}
            message = {"role": "assistant", "tool_calls": [call]}
        usage = {"prompt_tokens": 1000, "completion_tokens": 50}
        return httpx2.Response(200, json={"choices": [{"message": message}], "usage": usage})

    return OpenAI(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(reply)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (policy := Path(folder, "sayso.toml")).write_text(POLICY)
        with sayso.Guard(policy, Path(folder, "state.db"), approver="queue") as guard:
            with guard.run("ticket-42", tenant="acme"):
                print("model:", agent(guard, scripted_model(), "Refund my three orders."))
            (budget,) = guard.store.usage(policy)
            print(f"acme has spent ${budget.used} on the model.")
