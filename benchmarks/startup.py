"""`import sayso`, loading a policy and a first decision, against only importing Microsoft's toolkit.

Each is timed inside a new process, so Python's own start counts for neither. sayso is timed with the
policy compiled by an earlier process, and again with a policy that it has never seen.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from install import fresh_python
from measure import Result, report

ROUNDS = 11
TARGET = 0.1
TOOLKIT = "Microsoft's toolkit, import only"
POLICY = """
allow = ["search"]

[[rule]]
match = "refund"
when = { amount = { gt = 50 } }
effect = "ask"
"""
DECIDE = 'import sayso; assert sayso.Guard().decide("refund", {"amount": 80}).effect == "ask"'
IMPORT = "from agent_os.policies import PolicyEvaluator"


def seconds_of(python, code, home):
    timed = f"import time; start = time.perf_counter(); {code}; print(time.perf_counter() - start)"
    options = {"cwd": home, "env": {"HOME": home, "OTEL_SDK_DISABLED": "true"}, "check": True}
    return float(subprocess.run([python, "-Wignore", "-c", timed], stdout=subprocess.PIPE, **options).stdout)


def measure():
    new, known, theirs = [], [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as home:
            Path(home, "sayso.toml").write_text(POLICY)
            new.append(seconds_of(fresh_python(), DECIDE, home))
            known.append(seconds_of(fresh_python(), DECIDE, home))
            theirs.append(seconds_of(sys.executable, IMPORT, home))
    new, known, theirs = map(statistics.median, (new, known, theirs))
    yield Result(
        "Import and a first decision", {"sayso": known, TOOLKIT: theirs}, target=TARGET, charted=True
    )
    yield Result("The same with a new or edited policy", {"sayso": new, TOOLKIT: theirs})


if __name__ == "__main__":
    report(measure())
