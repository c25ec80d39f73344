"""What a session's append and the list of sessions cost as the record grows. Run it with no arguments."""

import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

from sayso import Guard

# Rows that stand in for calls. Their hashes are false, which neither figure depends on.
FILL = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
INSERT INTO entries (chain, n, kind, at, session, digest, hash, body)
SELECT 'filler', n, 'call', 0, 's' || (n % ?), '', '', '{}' FROM numbers"""


def median(work, times):
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def appends(guard):
    with guard.session(task="Talk") as session:

        def append():
            session.add_message("user", "word " * 40)

        first = median(append, 1000)
        median(append, 18_000)
        last = median(append, 1000)
    print(f"append: {first * 1e6:.0f} µs at first, {last * 1e6:.0f} µs at 20,000 ({last / first:.2f}x)")


def listing(guard, calls, sessions):
    guard.store.sessions()
    connection = sqlite3.connect(guard.store.location)
    with connection:
        connection.execute(FILL, (calls, sessions))
    connection.close()
    taken = median(lambda: guard.store.sessions(limit=50), 5)
    print(f"last 50 of {sessions:,} sessions in {calls:,} calls: {taken * 1e3:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "sayso.toml")
        policy.write_text('default = "allow"')
        with Guard(policy, Path(folder, "appends.db")) as guard:
            appends(guard)
        for calls, sessions in ((10_000, 10_000), (1_000_000, 10_000)):
            with Guard(policy, Path(folder, f"{calls}.db")) as guard:
                listing(guard, calls, sessions)
