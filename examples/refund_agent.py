"""A refund agent that is killed mid-run, resumes, waits for approval, and hits its budget.

    python examples/refund_agent.py

It needs no API key: the model's plan is a list, and the bank is a file in a temporary folder.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import sayso

POLICY = """
default = "ask"

[[rule]]
match = "refund"
when = { amount = { lte = 50 } }
effect = "allow"

[[limit]]
match = "refund"
per = "tenant"
sum = { amount = 200 }
window = "1d"
"""
PLAN = [("A1", 20), ("A2", 30), ("A3", 120), ("A4", 45)]


@dataclass
class Receipt:
    order: str
    amount: int


def agent(folder: Path) -> None:
    """The same code starts the run and resumes it."""
    guard = sayso.Guard(folder / "sayso.toml", folder / "state.db", approver="queue", wait=60)

    @guard.tool
    def refund(order: str, amount: int) -> Receipt:
        with open(folder / "bank.txt", "a") as bank:
            print(order, amount, file=bank)
        if order == "A2":
            time.sleep(60)  # The bank has paid, and its answer is slow.
        return Receipt(order, amount)

    with guard.run("ticket-42", agent="support", tenant="acme", replay=True):
        for order, amount in PLAN:
            try:
                print(f"  agent: {refund(order, amount)}", flush=True)
            except sayso.Refused as refusal:
                print(f"  agent: {type(refusal).__name__} for {order}", flush=True)
                return


def wait_for(found):
    deadline = time.monotonic() + 60
    while not (answer := found()):
        if time.monotonic() > deadline:
            sys.exit("The agent is stuck.")
        time.sleep(0.02)
    return answer


def operator(folder: Path) -> None:
    """What a person would do with `sayso settle`, `sayso approve` and `sayso verify`."""
    (folder / "sayso.toml").write_text(POLICY)
    (bank := folder / "bank.txt").touch()
    store, command = sayso.Store(folder / "state.db"), [sys.executable, __file__, str(folder)]

    print("The agent starts, and is killed while the bank pays A2.", flush=True)
    with subprocess.Popen(command) as process:
        wait_for(lambda: "A2" in bank.read_text())
        process.kill()

    print("It resumes. A1 is served from the record, and A2 is in doubt.", flush=True)
    subprocess.run(command, check=True)
    (step,) = store.in_doubt()
    store.settle(step.id, "done", {"order": "A2", "amount": 30}, reason="on the bank's statement")

    print("With A2 settled it resumes, waits for approval of A3, and has no budget for A4.", flush=True)
    with subprocess.Popen(command):
        (request,) = wait_for(store.pending)
        print(f"  operator: approves {request.args}", flush=True)
        store.approve(request.id)

    print("The bank paid:", ", ".join(bank.read_text().splitlines()))
    print("The record verifies." if store.verify() else "The record is damaged.")
    store.close()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        agent(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            operator(Path(scratch))
