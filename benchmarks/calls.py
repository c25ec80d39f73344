"""A recorded call on SQLite, beside two bare commits and a LangGraph step.

All use WAL with synchronous=NORMAL, in one folder. Each call, and each step, does nothing.
"""

import asyncio
import multiprocessing
import sqlite3
import sys
import tempfile
from pathlib import Path
from typing import TypedDict

from measure import in_turns

from sayso import Guard

CALLS, ROUNDS, PROCESSES = 1000, 9, 8
PLAIN = 'allow = ["refund"]'
GOVERNED = f"""{PLAIN}
[[limit]]
per = "session"
calls = 1_000_000_000
[[limit]]
match = "refund"
per = "tenant"
sum = {{ amount = 1e12 }}
window = "1d"
[[limit]]
rate = "1000000/s"
[[check]]
detect = ["secrets", "pii"]
action = "mask"
"""


def connect(path):
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    return connection


def bare(folder):
    connection = connect(folder / "bare.db")
    connection.execute("CREATE TABLE steps (id INTEGER PRIMARY KEY, body TEXT)")

    def run():
        for n in range(2 * CALLS):
            connection.execute("BEGIN IMMEDIATE")
            connection.execute("INSERT INTO steps (body) VALUES (?)", [f'{{"order": "A1", "amount": {n}}}'])
            connection.execute("COMMIT")

    return run


def langgraph(folder):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, StateGraph

    graph = StateGraph(TypedDict("State", {"n": int}))
    graph.add_node("step", lambda state: {"n": state["n"] + 1}).set_entry_point("step")
    graph.add_conditional_edges("step", lambda state: END if state["n"] == CALLS else "step")
    connection = connect(folder / "langgraph.db")
    connection.isolation_level = ""
    compiled, threads = graph.compile(checkpointer=SqliteSaver(connection)), iter(range(10**9))

    def run():
        settings = {"configurable": {"thread_id": next(threads)}, "recursion_limit": CALLS + 1}
        assert compiled.invoke({"n": 0}, settings, durability="sync") == {"n": CALLS}

    return run


def guard_in(folder, name, text):
    policy = folder / f"{name}.toml"
    if not policy.exists():
        policy.write_text(text)
    return Guard(policy, folder / f"{name}.db")


def guarded(folder, name, text, calls=CALLS):
    guard = guard_in(folder, name, text)
    refund = guard.tool(lambda order, amount: amount, name="refund")

    def run():
        with guard.run(session="s1"):
            assert all(refund("A1", n) == n for n in range(calls))

    return run


def awaited(folder):
    guard = guard_in(folder, "async", PLAIN)

    @guard.tool
    async def refund(order, amount):
        return amount

    async def run():
        with guard.run(session="s1"):
            assert all([await refund("A1", n) == n for n in range(CALLS)])

    return lambda: asyncio.run(run())


def share(folder, turn):
    run = guarded(folder, "shared", PLAIN, CALLS // PROCESSES)
    while True:
        turn.wait()
        run()
        turn.wait()


def together(folder):
    guard_in(folder, "shared", PLAIN)
    turn = multiprocessing.Barrier(PROCESSES + 1, timeout=120)
    for _ in range(PROCESSES):
        multiprocessing.Process(target=share, args=(folder, turn), daemon=True).start()
    return lambda: (turn.wait(), turn.wait())


def measure():
    """The seconds that one call takes, by rival."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rivals = {
            f"sayso, {PROCESSES} processes": together(folder),
            "sayso": guarded(folder, "plain", PLAIN),
            "sayso, three limits and a check": guarded(folder, "governed", GOVERNED),
            "sayso, async": awaited(folder),
            "LangGraph": langgraph(folder),
            "two bare commits": bare(folder),
        }
        return {name: seconds / CALLS for name, seconds in in_turns(rivals, ROUNDS).items()}


def main():
    times = measure()
    floor, peer = times["two bare commits"], times["LangGraph"]
    for name, seconds in times.items():
        shares = f"{floor / seconds:4.0%} of the floor  {peer / seconds:.1f}x LangGraph"
        print(f"{name:<32} {seconds * 1e6:6.0f} µs  {shares}")
    return floor / times["sayso"] >= 1 / 3 and peer / times["sayso"] >= 3


if __name__ == "__main__":
    sys.exit(0 if main() else "below the target of a third of the floor and 3x LangGraph")
