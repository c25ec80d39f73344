"""Workers under load while the server crashes, links are cut and workers are killed.

    python tests/fleet/storm.py CALLS [SEED]

Each worker appends what it did to one file: `ran` from inside a tool, `acked` once the call returned.
A log shipper follows `sayso events` all along, and is killed and started again too.
"""

import collections
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack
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
    """Every third worker has four calls in flight, which then share their transactions."""
    guard, descriptor = Guard(policy, url, approver="queue"), os.open(log, os.O_WRONLY | os.O_APPEND)
    threading.excepthook = lambda failure: (traceback.print_exception(failure.exc_value), os._exit(1))
    for thread in range(3 * (seed % 3 == 0)):
        threading.Thread(target=make_calls, args=(guard, descriptor, f"{seed}-{thread}"), daemon=True).start()
    make_calls(guard, descriptor, seed)


def make_calls(guard, descriptor, seed):
    chance = random.Random(seed)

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


class Shipper:
    """Appends `sayso events --follow` to a file, and goes on from that file's last whole line."""

    def __init__(self, url, file):
        self._url, self._file, self._process = url, file, None
        file.touch()

    def _whole_lines(self):
        data = self._file.read_bytes()
        return data[: data.rfind(b"\n") + 1]

    def start(self):
        self.stop()
        os.truncate(self._file, len(lines := self._whole_lines()))
        after = ["--after", json.loads(lines.splitlines()[-1])["cursor"]] if lines else []
        command = [sys.executable, "-m", "sayso", "events", "--follow", "--store", self._url, *after]
        self._began_at = len(lines)
        with self._file.open("ab") as output:
            self._process = subprocess.Popen(command, stdout=output)

    def is_under_way(self):
        return self._file.stat().st_size > self._began_at

    def keep_running(self):
        """It exits if the server is down when it starts, and a supervisor would then start it again."""
        if self._process.poll() is not None:
            self.start()

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def check(self, store):
        recorded = store._database.read(lambda tx: tx.rows("SELECT seq, hash FROM entries ORDER BY seq"))
        deadline = time.monotonic() + 60
        while self._whole_lines().count(b"\n") < len(recorded) and time.monotonic() < deadline:
            self.keep_running()
            time.sleep(0.2)
        events = [json.loads(line) for line in self._whole_lines().splitlines()]
        assert sorted((it["seq"], it["hash"]) for it in events) == recorded, "an event was missed or repeated"
        begun, highest, late = set(), 0, 0
        for event in events:
            assert event["kind"] != "end" or event["call"] in begun, "a call ended before it began"
            begun.add(event.get("call"))
            late, highest = late + (event["seq"] < highest), max(highest, event["seq"])
        return {"shipped": len(events), "shipped late": late}


def storm(calls, seed, workers=16, between=1.0):
    """Run until `calls` are acknowledged and each fault has struck, check every guarantee, and count."""
    chance, budget, counts = random.Random(seed), calls // 2, collections.Counter()
    # Forked from a process that has only imported sayso, so that a replacement starts at once.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["sayso._api.guard", "sayso._store.postgres.database", "sayso._policy.load"]
    )
    with servers.Postgres() as server, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        policy, log = Path(folder, "sayso.toml"), Path(folder, "log")
        policy.write_text(POLICY.format(budget=budget))
        log.touch()
        relay, store = servers.Relay(server.port), Store(server.url)
        relay.trap = lambda data, towards_server: (
            "cut" if b"COMMIT" in data and chance.random() < 0.002 else None
        )
        urls = [server.url, server.url.replace(f":{server.port}/", f":{relay.port}/")]

        stack.callback(relay.close)
        shipper = Shipper(urls[1], Path(folder, "events"))
        stack.callback(shipper.stop)
        shipper.start()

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
                counts[name] for name in (*faults, "shipper kills")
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
                    if name == "kills" and shipper.is_under_way():
                        shipper.start()
                        counts["shipper kills"] += 1
                shipper.keep_running()
        finally:
            for process in crew:
                process.kill()
                process.join()
        figures = check(store, [line.split() for line in log.read_text().splitlines()], budget)
        return {**counts, **figures, **shipper.check(store)}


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
