"""Is a call's cost, in time and memory, the same after a million recorded calls as after a thousand?

    python benchmarks/flat.py [CALLS]

Each store is filled in bulk with copies of one real call's entries and charges, spread over the
past day: every charge is inside the rolling windows, and one leaves for each call that is timed.
The small store is put back before each batch, so that it stays small. The two are timed in turns.
Exits 1 if either ratio is above 1.2.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sayso import Guard
from sayso._model.amounts import ONE
from sayso._model.call import Scope
from sayso._model.digest import new_id
from sayso._store import meters, record
from sayso._text.jsontext import parse

POLICY = """
allow = ["refund"]

[[limit]]
match = "refund"
per = "tenant"
sum = { amount = 1e12 }
calls = 1_000_000_000
window = "1d"
warn = 0.8

[[limit]]
per = "session"
seconds = 1e9

[[limit]]
rate = "1000000/s"
"""
SMALL, DAY, START = 1_000, 86400, 1_800_000_000.0
ROUNDS, BATCH = 40, 200
SCOPE = Scope(run="run", session="session", tenant="acme")


class Agent:
    """A guarded tool on a clock that keeps the pace of the history."""

    def __init__(self, folder, history):
        self.guard = Guard(folder / "sayso.toml", folder / "store.db")
        self.database, self.pace, self.now = self.guard.store._database, DAY / history, START
        self.database.clock = lambda: self.now
        self.refund = self.guard.tool(lambda order, amount: {"refunded": amount}, name="refund")

    def call(self, count):
        """The mean seconds of a call, checkpoints and all."""
        with self.guard.run(SCOPE.run, session=SCOPE.session, tenant=SCOPE.tenant):
            started = time.perf_counter()
            for _ in range(count):
                self.now += self.pace
                self.refund("A1", 1)
            return (time.perf_counter() - started) / count


def fill(folder, history):
    folder.mkdir()
    (folder / "sayso.toml").write_text(POLICY)
    agent = Agent(folder, history)
    agent.now = START - DAY
    agent.call(1)

    def copy(tx, numbers):
        sql = "SELECT body FROM entries WHERE kind = ? ORDER BY seq LIMIT 1"
        start, end = (parse(tx.row(sql, kind)[0]) for kind in ("call", "end"))
        every = list(meters.of_limit(tx, ""))
        for number in numbers:
            tx.now, call = START - DAY + (number + 1) * agent.pace, new_id()
            record.append(tx, "call", start, call=call, tool="refund", scope=SCOPE, effect="allow")
            record.append(tx, "end", end, call=call)
            for meter in every:
                meter.charge(ONE)
        for meter in every:
            meter.save()

    for first in range(1, history, 20_000):
        agent.database.write(copy, range(first, min(first + 20_000, history)))
    agent.now = START
    assert history in [row.used for row in agent.guard.store.usage(folder / "sayso.toml")]
    agent.guard.close()


def peak_memory(folder, history):
    """In MiB, of a new process that makes 3,000 calls."""
    command = [sys.executable, __file__, "--memory", folder, str(history)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) / 1024


def report_memory(folder, history):
    Agent(Path(folder), int(history)).call(3000)
    # Not getrusage, whose peak starts at that of the parent.
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def main(large):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        fill(root / "small", SMALL)
        fill(root / "large", large)
        memory = [peak_memory(shutil.copytree(root / "small", root / "memory"), SMALL)]
        memory.append(peak_memory(root / "large", large))
        times, elapsed = [], 3000 * DAY / large
        for number in range(ROUNDS):
            agents = [
                Agent(shutil.copytree(root / "small", root / f"{number}"), SMALL),
                Agent(root / "large", large),
            ]
            agents[1].now += elapsed
            taken = [0.0, 0.0]
            for side in (0, 1) if number % 2 else (1, 0):
                agents[side].call(20)
                taken[side] = agents[side].call(BATCH)
                agents[side].guard.close()
            elapsed = agents[1].now - START
            times.append(taken)
    ratios = statistics.median(b / a for a, b in times), memory[1] / memory[0]
    for side, history in enumerate((SMALL, large)):
        micros = statistics.median(pair[side] for pair in times) * 1e6
        print(f"{history:>9,} recorded calls: {micros:6.0f} µs a call, {memory[side]:5.1f} MiB at the peak")
    print(f"ratio: {ratios[0]:.2f} in time, {ratios[1]:.2f} in memory")
    return int(max(ratios) > 1.2)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--memory"]:
        report_memory(*sys.argv[2:])
    else:
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
