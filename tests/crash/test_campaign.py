import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.both_stores


def test_every_promise_holds_after_a_kill_at_any_point(store_url):
    store = ["--store", store_url] if "://" in store_url else []
    command = [sys.executable, Path(__file__).with_name("campaign.py"), "--named", "first", "--random", "10"]
    done = subprocess.run([*command, *store], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    around = {
        f"{when} {it}" for when in ("before", "inside", "after") for it in ("admit", "readmit", "settle")
    }
    assert {*around, "before effect", "after effect", "before acknowledging"} <= report.keys()
    assert report["random"] == 10 and report["in doubt"] > 0
