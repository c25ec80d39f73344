"""A small support agent under guard: `python -m sayso.demo`.

Its "model" is a script, so it needs no API key. All that it writes is in a temporary folder.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sayso import ApprovalRequired, Guard, Refused

__all__: list[str] = []

_POLICY = """\
default = "ask"
allow = ["lookup_*"]
deny = ["delete_*"]

[[rule]]
match = "refund"
when = { amount = { lte = 50 } }
effect = "allow"
"""

#: The tool calls that the model asks for, in turn.
_PLAN: list[tuple[str, dict[str, Any]]] = [
    ("lookup_order", {"order": "A1"}),
    ("refund", {"order": "A1", "amount": 20}),
    ("delete_customer", {"name": "acme"}),
    ("refund", {"order": "A2", "amount": 80}),
]


def _tools(guard: Guard) -> dict[str, Callable[..., Any]]:
    @guard.tool
    def lookup_order(order: str) -> dict[str, Any]:
        return {"order": order, "total": 120}

    @guard.tool
    def refund(order: str, amount: int) -> str:
        return f"refunded {amount} on {order}"

    @guard.tool
    def delete_customer(name: str) -> str:
        return f"deleted {name}"

    return {"lookup_order": lookup_order, "refund": refund, "delete_customer": delete_customer}


def _operator(guard: Guard, *arguments: str) -> None:
    """What a person would type in another terminal."""
    print(f"\n$ sayso {' '.join(arguments)}", flush=True)
    subprocess.run([sys.executable, "-m", "sayso", *arguments, "--store", guard.store.location], check=True)


def _agent(guard: Guard) -> None:
    tools = _tools(guard)
    for name, args in _PLAN:
        print(f"\nagent: {name}({', '.join(f'{key}={value!r}' for key, value in args.items())})")
        try:
            print(f"  allowed: {tools[name](**args)}")
        except ApprovalRequired as held:
            print(f"  held for approval as {held.id}")
            _operator(guard, "pending")
            _operator(guard, "approve", held.id)
            print(f"\nagent: the same call again\n  approved: {tools[name](**args)}")
        except Refused as refusal:
            print(f"  denied: {refusal}")


def _main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "sayso.toml")
        policy.write_text(_POLICY)
        print(f"# sayso.toml\n{_POLICY}", end="")
        with Guard(policy, store=Path(folder, "store.db"), approver="queue") as guard:
            with guard.run("ticket-42", agent="support"):
                _agent(guard)
            _operator(guard, "log")
            _operator(guard, "verify")


if __name__ == "__main__":
    try:
        _main()
    except BrokenPipeError:
        os._exit(0)  # The reader, such as `head`, has all that it wants.
