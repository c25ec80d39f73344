"""Guarded calls a second on PostgreSQL, beside DBOS steps and two bare commits on the same server.

    python benchmarks/fleet.py [WORKERSxCALLS ...]

Each case is a number of worker processes, and of calls that each has in flight. The server is a throwaway
one on loopback, with fsync on, and every rival commits durably. With many calls in flight sayso's are
async, and DBOS counts at the better of async workflows and threads, with a connection for each.
"""

import asyncio
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import servers

CASES = ("1x1", "1x64", "4x16", "16x1")
ROUNDS, SECONDS = 3, 1.5
#: With this many calls in flight under one budget, sayso must reach this many times DBOS's rate.
IN_FLIGHT, TARGET = 64, 1.5
SHARED = "sayso, one budget"
POLICY = 'allow = ["work"]\n[[limit]]\nmatch = "work"\nper = "tenant"\nsum = { amount = 1000000000 }\n'


def repeat(step, until):
    done = 0
    while time.time() < until:
        assert step(1) == 1
        done += 1
    return done


async def repeat_async(step, until):
    done = 0
    while time.time() < until:
        assert await step(1) == 1
        done += 1
    return done


async def echo(amount):
    return amount


def in_tasks(flow, calls):
    """Turn `flow(task, until)` into a rival that runs it in so many tasks."""
    loop = asyncio.new_event_loop()

    async def run(until):
        return sum(await asyncio.gather(*[flow(task, until) for task in range(calls)]))

    return lambda until: loop.run_until_complete(run(until))


def bare(url):
    import psycopg

    connection = psycopg.connect(url, autocommit=True)

    def step(amount):
        for phase in ("start", "end"):
            connection.execute("INSERT INTO bare (body) VALUES (%s)", [phase])
        return amount

    return lambda until: repeat(step, until)


def guarded(url, policy, calls, tenant_of):
    from sayso import Guard

    guard = Guard(policy, url)
    work = guard.tool(echo if calls > 1 else lambda amount: amount, name="work")

    def run(until):
        with guard.run(tenant=tenant_of(0)):
            return repeat(work, until)

    async def flow(task, until):
        with guard.run(tenant=tenant_of(task)):
            return await repeat_async(work, until)

    return in_tasks(flow, calls) if calls > 1 else run


def dbos(url, n, calls):
    from dbos import DBOS

    settings = {"name": "bench", "system_database_url": url, "executor_id": n, "sys_db_pool_size": calls + 2}
    DBOS(config={**settings, "log_level": "ERROR", "run_admin_server": False})
    step, async_step = DBOS.step(name="step")(lambda amount: amount), DBOS.step(name="async_step")(echo)
    flow = DBOS.workflow(name="flow")(lambda until: repeat(step, until))

    @DBOS.workflow(name="async_flow")
    async def async_flow(task, until):
        return await repeat_async(async_step, until)

    DBOS.launch()
    if calls == 1:
        return {"DBOS": flow}
    threads = ThreadPoolExecutor(calls)
    return {
        "DBOS, threads": lambda until: sum(threads.map(flow, [until] * calls)),
        "DBOS, async": in_tasks(async_flow, calls),
    }


def worker(pipe, url, policy, n, calls):
    rivals = {
        **({"two bare commits": bare(url)} if calls == 1 else {}),
        **dbos(url, n, calls),
        SHARED: guarded(url, policy, calls, lambda task: "all"),
        "sayso, own budgets": guarded(url, policy, calls, lambda task: f"{n}.{task}"),
    }
    for run in rivals.values():
        run(time.time() + 0.2)
    pipe.send(list(rivals))
    while True:
        name, until = pipe.recv()
        pipe.send(rivals[name](until))


def rate(pipes, name):
    start = time.time()
    for pipe in pipes:
        pipe.send((name, start + SECONDS))
    return sum(pipe.recv() for pipe in pipes) / (time.time() - start)


def rates(url, policy, workers, calls):
    pipes, processes = [], []
    try:
        for n in range(workers):
            ours, theirs = multiprocessing.Pipe()
            arguments = (theirs, url, policy, f"{workers}x{calls}.{n}", calls)
            processes.append(multiprocessing.Process(target=worker, args=arguments))
            processes[-1].start()
            theirs.close()
            pipes.append(ours)
            if n == 0:
                names = ours.recv()  # The first worker makes the tables.
        for pipe in pipes[1:]:
            pipe.recv()
        rounds = [{name: rate(pipes, name) for name in names} for _ in range(ROUNDS)]
        return {name: statistics.median(one[name] for one in rounds) for name in names}
    finally:
        for process in processes:
            process.kill()
            process.join()


def main(cases):
    import psycopg

    met = True
    with servers.Postgres(fsync=True) as server, tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "sayso.toml")
        policy.write_text(POLICY)
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("CREATE TABLE bare (id BIGSERIAL PRIMARY KEY, body TEXT)")
        for case in cases:
            workers, calls = map(int, case.split("x"))
            speeds = rates(server.url, policy, workers, calls)
            peer = max(speed for name, speed in speeds.items() if name.startswith("DBOS"))
            for name, speed in speeds.items():
                print(f"{case:>5}  {name:<20} {speed:7,.0f}/s  {speed / peer:5.2f}x DBOS", flush=True)
            met &= workers * calls != IN_FLIGHT or speeds[SHARED] >= TARGET * peer
    return met


if __name__ == "__main__":
    missed = f"below the target of {TARGET}x DBOS with {IN_FLIGHT} calls in flight"
    sys.exit(0 if main(sys.argv[1:] or CASES) else missed)
