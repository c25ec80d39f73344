"""A snapshot against `git status`, in repositories of 5,000 and 50,000 files.

    python benchmarks/snapshots.py [FILES ...]

Each snapshot opens the archive, scans the workspace, notes its call and commits, as in a hook. The files
hold about 1 KB each, 20 to a folder, beside an ignored node_modules. `git status` has a fresh index.
"""

import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import Result, in_turns, report

from sayso._controls.undo import coverage_of
from sayso._policy.load import load_text
from sayso._snapshots import archive
from sayso._snapshots.tables import Window
from sayso._store.connect import connect

SIZES, ROUNDS, TARGET = (5_000, 50_000), 30, 2
FLOOR = "git status"


def git(root, *arguments):
    options = ["-c", "user.name=b", "-c", "user.email=b@example.org", "-c", "gc.auto=0"]
    environment = {"PATH": os.defpath, "HOME": str(root.parent)}
    subprocess.run(["git", *options, *arguments], cwd=root, env=environment, check=True, capture_output=True)


def make_repository(root, files):
    draw = random.Random(0)
    for number in range(files):
        path = root / f"package{number // 500}" / f"module{number // 20}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(draw.randbytes(500).hex())
    (root / "node_modules" / "left-pad").mkdir(parents=True)
    (root / ".gitignore").write_text("node_modules/\n__pycache__/\n*.log\n.env\n")
    git(root, "init")
    git(root, "add", "-A")
    git(root, "commit", "-m", "Start")
    # Git reads again any file that is as new as its index.
    time.sleep(1.1)
    git(root, "status")
    os.sync()


def measure_in(folder, files):
    root = folder / "project"
    make_repository(root, files)
    database, policy, calls = connect(folder / "store.db"), load_text(""), itertools.count()

    def snapshot():
        with archive.opened(archive.path_for(database, str(root))) as opened:
            opened.set_up(str(root), coverage_of(policy, database, str(root)))
            number = opened.snapshot()
            opened.tables.put_window(Window(str(next(calls)), "session", time.time(), number))
        assert not opened.warnings, opened.warnings
        return number

    def after_an_edit():
        (root / "package0" / "module0" / "file0.py").write_text(str(next(calls)))
        numbers.append(snapshot())

    began = time.perf_counter()
    numbers = [snapshot()]
    print(f"The first snapshot of {files:,} files takes {time.perf_counter() - began:.2f} s.")
    for work, how in ((snapshot, "with no change"), (after_an_edit, "after an edit")):
        times = in_turns({"sayso": work, FLOOR: lambda: git(root, "status")}, ROUNDS)
        yield Result(f"A snapshot of {files:,} files, {how}", times, target=TARGET)
    assert len(set(numbers)) == ROUNDS + 1, "an edit went unseen"


def measure(sizes=SIZES):
    for files in sizes:
        with tempfile.TemporaryDirectory() as folder:
            yield from measure_in(Path(folder).resolve(), files)


if __name__ == "__main__":
    report(measure([int(size) for size in sys.argv[1:]] or SIZES))
