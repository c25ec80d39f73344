import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.both_stores

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "refund_agent.py"


def test_the_refund_agent_is_killed_resumes_waits_for_approval_and_hits_its_budget():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert [line.strip() for line in lines if line.startswith(" ")] == [
        "agent: Receipt(order='A1', amount=20)",
        "agent: Receipt(order='A1', amount=20)",
        "agent: InDoubt for A2",
        "agent: Receipt(order='A1', amount=20)",
        "agent: Receipt(order='A2', amount=30)",
        "operator: approves {'order': 'A3', 'amount': 120}",
        "agent: Receipt(order='A3', amount=120)",
        "agent: BudgetExceeded for A4",
    ]
    assert lines[-2:] == ["The bank paid: A1 20, A2 30, A3 120", "The record verifies."]
