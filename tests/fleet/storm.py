"""Workers under load while the server crashes, links are cut and workers are killed.

    python tests/fleet/storm.py CALLS [SEED]

Each worker appends what it did to one file: `ran` from inside a tool, `acked` once the call returned.
"""

import collections
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import servers

from sayso import Guard, NotAllowed, Refused, Store, StoreError

POLICY = """
allow = ["work", "spend"]
ask = ["release"]
[[limit]]
match = "spend"
per = "global"
sum = {{ amount = {budget} }}
"""


def worker(policy, url, log, seed):
    chance, guard = random.Random(seed), Guard(policy, url, approver="queue")
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)

    def note(*words):
        os.write(descriptor, " ".join(map(str, words)).encode() + b"\n")

    tools = {
        "work": guard.tool(lambda mark, amount: note("ran", "work", mark, amount), name="work"),
        "spend": guard.tool(lambda mark, amount: note("ran", "spend", mark, amount), name="spend"),
    }
    release = guard.tool(lambda: note("ran", "release", "-", 0), name="release")
    for n in range(10**9):
        try:
            if chance.random() < 0.03:
                release()
                continue
            name, mark = chance.choice(["work", "work", "spend"]), f"{seed}.{n}"
            with guard.run(session=f"s{seed}"):
                tools[name](mark, chance.randint(1, 5))
            note("acked", name, mark, 0)
        except Refused:
            pass


def storm(calls, seed, workers=16, between=1.0):
    """Run until `calls` are acknowledged and each fault has struck, check every guarantee, and count."""
    chance, budget, counts = random.Random(seed), calls // 2, collections.Counter()
    # Forked from a process that has only imported sayso, so that a replacement starts at once.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["sayso._api.guard", "sayso._store.postgres.database", "sayso._policy.load"]
    )
    with servers.Postgres() as server, tempfile.TemporaryDirectory() as folder:
        policy, log = Path(folder, "sayso.toml"), Path(folder, "log")
        policy.write_text(POLICY.format(budget=budget))
        log.touch()
        relay, store = servers.Relay(server.port), Store(server.url)
        relay.trap = lambda data, towards_server: (
            "cut" if b"COMMIT" in data and chance.random() < 0.002 else None
        )
        urls = [server.url, server.url.replace(f":{server.port}/", f":{relay.port}/")]

        def hire(slot):
            counts["workers"] += 1
            process = processes.Process(target=worker, args=(policy, urls[slot % 2], log, counts["workers"]))
            process.start()
            return process

        def kill():
            slot = chance.randrange(workers)
            assert crew[slot].is_alive()
            crew[slot].kill()
            crew[slot].join()
            crew[slot] = hire(slot)

        def crash():
            server.crash()
            server.start()

        faults = {"kills": kill, "cuts": relay.cut_all, "crashes": crash}
        crew, order = [hire(slot) for slot in range(workers)], []
        try:
            while (acked := log.read_bytes().count(b"acked")) < calls or not all(
                counts[name] for name in faults
            ):
                time.sleep(chance.uniform(0, between))
                try:
                    for request in store.pending():
                        store.approve(request.id)
                except (NotAllowed, StoreError):
                    pass
                if acked:
                    order = order or chance.sample(["kills"] * 4 + ["cuts"] * 2 + ["crashes"], 7)
                    faults[name := order.pop()]()
                    counts[name] += 1
        finally:
            for process in crew:
                process.kill()
                process.join()
            relay.close()
        return {**counts, **check(store, [line.split() for line in log.read_text().splitlines()], budget)}


def check(store, lines, budget):
    ran = collections.Counter(mark for what, tool, mark, _ in lines if what == "ran" and tool != "release")
    acked = {mark for what, _, mark, _ in lines if what == "acked"}
    spent = sum(int(amount) for what, tool, _, amount in lines if (what, tool) == ("ran", "spend"))
    released = sum(line[:2] == ["ran", "release"] for line in lines)
    started = [call for call in store.calls() if call.status not in ("refused", "held")]
    starts = collections.Counter(call.args["mark"] for call in started if call.tool != "release")
    ended = {call.args["mark"] for call in started if call.tool != "release" and call.status == "ok"}
    approvals = [call.details["request"] for call in started if call.tool == "release"]
    reserved = sum(call.args["amount"] for call in started if call.tool == "spend")

    assert spent <= reserved <= budget, "overspent"
    assert max(ran.values()) == max(starts.values()) == 1, "a call ran or was charged twice"
    assert released <= len(approvals) == len(set(approvals)), "an approval was used twice"
    assert set(ran) <= set(starts) and acked <= ended, "an entry was lost"
    verification = store.verify()
    assert verification.ok, verification.problem
    figures = {
        "acknowledged": len(acked),
        "reserved": reserved,
        "budget": budget,
        "approvals": len(approvals),
    }
    return {**figures, "entries": verification.entries}


if __name__ == "__main__":
    print(storm(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1))
