"""`import sayso`, loading a policy and a first decision, against only importing Microsoft's toolkit.

Each is timed inside a new process, so Python's own start counts for neither. On a first start there is
no store, and the policy is compiled from its text. On later ones its compiled copy lies with the store.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from install import fresh_python
from measure import Result, report, typical

ROUNDS = 21
TARGET = 0.1
TOOLKIT = "Microsoft's toolkit, import only"
LATER = "sayso, a later start"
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
    times = {"sayso": [], LATER: [], TOOLKIT: []}
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as used:
        for folder in (home, used):
            Path(folder, "sayso.toml").write_text(POLICY)
        seconds_of(fresh_python(), "import sayso; sayso.Store().pending(); sayso.Guard()", used)
        for _ in range(ROUNDS):
            times["sayso"].append(seconds_of(fresh_python(), DECIDE, home))
            times[LATER].append(seconds_of(fresh_python(), DECIDE, used))
            times[TOOLKIT].append(seconds_of(sys.executable, IMPORT, home))
    seconds = typical(times)
    yield Result("Import and a first decision", seconds, TOOLKIT, target=TARGET, charted=True)


if __name__ == "__main__":
    report(measure())
