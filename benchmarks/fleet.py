"""Guarded calls a second on PostgreSQL, beside DBOS steps and two bare commits on the same server.

The server is a throwaway one on loopback, with fsync on. Every rival commits durably.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import servers

WORKERS = (1, 4, 16)
ROUNDS, SECONDS = 3, 2.0
TARGET = 2
POLICY = 'allow = ["work"]\n[[limit]]\nmatch = "work"\nper = "tenant"\nsum = { amount = 1000000000 }\n'


def repeat(step, until):
    done = 0
    while time.time() < until:
        assert step(1) == 1
        done += 1
    return done


def bare(url, policy, n):
    import psycopg

    connection = psycopg.connect(url, autocommit=True)

    def step(amount):
        for phase in ("start", "end"):
            connection.execute("INSERT INTO bare (body) VALUES (%s)", [phase])
        return amount

    return lambda until: repeat(step, until)


def guarded(url, policy, tenant):
    from sayso import Guard

    guard = Guard(policy, url)
    work = guard.tool(lambda amount: amount, name="work")

    def run(until):
        with guard.run(tenant=str(tenant)):
            return repeat(work, until)

    return run


def shared(url, policy, n):
    return guarded(url, policy, "all")


def dbos(url, policy, n):
    from dbos import DBOS

    settings = {"name": "bench", "system_database_url": url, "executor_id": str(n), "sys_db_pool_size": 3}
    DBOS(config={**settings, "log_level": "ERROR", "run_admin_server": False})
    step = DBOS.step(name="step")(lambda amount: amount)
    flow = DBOS.workflow(name="flow")(lambda until: repeat(step, until))
    DBOS.launch()
    return flow


RIVALS = {"two bare commits": bare, "DBOS": dbos, "sayso, one budget": shared, "sayso, own budgets": guarded}


def worker(pipe, url, policy, n):
    rivals = {name: make(url, policy, n) for name, make in RIVALS.items()}
    for run in rivals.values():
        run(time.time() + 0.2)
    pipe.send(None)
    while True:
        name, until = pipe.recv()
        pipe.send(rivals[name](until))


def rate(pipes, name):
    start = time.time()
    for pipe in pipes:
        pipe.send((name, start + SECONDS))
    return sum(pipe.recv() for pipe in pipes) / (time.time() - start)


def main():
    import psycopg

    met, pipes, processes = True, [], []
    with servers.Postgres(fsync=True) as server, tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "sayso.toml")
        policy.write_text(POLICY)
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("CREATE TABLE bare (id BIGSERIAL PRIMARY KEY, body TEXT)")
        try:
            for count in WORKERS:
                while len(pipes) < count:
                    ours, theirs = multiprocessing.Pipe()
                    arguments = (theirs, server.url, policy, len(pipes))
                    processes.append(multiprocessing.Process(target=worker, args=arguments))
                    processes[-1].start()
                    theirs.close()
                    ours.recv()
                    pipes.append(ours)
                rounds = [{name: rate(pipes, name) for name in RIVALS} for _ in range(ROUNDS)]
                rates = {name: statistics.median(one[name] for one in rounds) for name in RIVALS}
                for name, speed in rates.items():
                    print(
                        f"{count:>2} workers  {name:<20} {speed:7,.0f}/s  {speed / rates['DBOS']:5.2f}x DBOS"
                    )
                met &= all(speed >= TARGET * rates["DBOS"] for name, speed in rates.items() if name != "DBOS")
        finally:
            for process in processes:
                process.kill()
    return met


if __name__ == "__main__":
    sys.exit(0 if main() else f"below the target of {TARGET}x DBOS")
