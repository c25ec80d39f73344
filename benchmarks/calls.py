"""A recorded call on SQLite, beside two bare commits and a LangGraph step.

All use WAL with synchronous=NORMAL, in one folder. Each call, and each step, does nothing.
"""

import asyncio
import multiprocessing
import sqlite3
import tempfile
from pathlib import Path
from typing import TypedDict

from measure import Result, in_turns, report

from sayso import Guard

CALLS, ROUNDS, PROCESSES, IN_FLIGHT = 1024, 9, 8, 64
FLOOR, MANY = "two bare commits", f"sayso, {IN_FLIGHT} async calls at once"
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


def awaited(folder, in_flight):
    guard = guard_in(folder, f"async-{in_flight}", PLAIN)

    @guard.tool
    async def refund(order, amount):
        return amount

    async def one_by_one():
        assert all([await refund("A1", n) == n for n in range(CALLS // in_flight)])

    async def run():
        with guard.run(session="s1"):
            await asyncio.gather(*[one_by_one() for _ in range(in_flight)])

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


def times():
    """The seconds that one call takes, by rival."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rivals = {
            f"sayso, {PROCESSES} processes": together(folder),
            "sayso": guarded(folder, "plain", PLAIN),
            "sayso, three limits and a check": guarded(folder, "governed", GOVERNED),
            "sayso, async": awaited(folder, 1),
            MANY: awaited(folder, IN_FLIGHT),
            "LangGraph": langgraph(folder),
            FLOOR: bare(folder),
        }
        return {name: seconds / CALLS for name, seconds in in_turns(rivals, ROUNDS).items()}


def measure():
    seconds = times()

    def result(work, ours, against, target, charted=False):
        rivals = {"sayso": seconds[ours], "LangGraph": seconds["LangGraph"], FLOOR: seconds[FLOOR]}
        return Result(work, rivals, against, target, charted)

    yield Result("A recorded call on SQLite", seconds, FLOOR, target=1 / 0.18)
    yield result("A call, decided and recorded on SQLite", "sayso", "LangGraph", 1 / 3, charted=True)
    yield result(f"Each of {IN_FLIGHT} async calls at once on SQLite", MANY, FLOOR, 1 / 0.2)


if __name__ == "__main__":
    report(measure())
