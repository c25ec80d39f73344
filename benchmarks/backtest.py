"""Does `sayso backtest` take the same memory for a million recorded calls as for ten thousand?

The policy on trial changes the decision of every call.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from flat import fill

SIZES = (10_000, 1_000_000)
TARGET = 1.2
# Not getrusage, whose peak starts at that of the parent.
MEASURED = """
import sys, sayso._cli.main
sayso._cli.main.run(sys.argv[1:])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def peak(folder, size):
    fill(folder, size)
    (folder / "new.toml").write_text('ask = ["refund"]')
    command = [sys.executable, "-c", MEASURED, "backtest", "new.toml", "--store", "store.db"]
    started = time.perf_counter()
    shown = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert f"{size:,} of {size:,} calls change" in shown
    mebibytes = int(shown.split()[-1]) / 1024
    print(f"{size:>9,} calls: {mebibytes:.1f} MiB at the peak, {time.perf_counter() - started:.1f} s")
    return mebibytes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (peak(Path(scratch, str(size)), size) for size in SIZES)
    sys.exit(0 if large <= TARGET * small else f"more than {TARGET} times the memory")
