import ast
import subprocess
import sys
from pathlib import Path

import servers


def test_sixteen_workers_keep_every_guarantee_through_crashes_cuts_and_kills(missing):
    if not servers.POSTGRES:
        missing("PostgreSQL")
    script = Path(__file__).with_name("storm.py")
    done = subprocess.run([sys.executable, script, "1500"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    counts = ast.literal_eval(done.stdout)
    assert counts["reserved"] > counts["budget"] - 5 and counts["approvals"] > 0
    assert counts["shipped"] >= counts["entries"]
