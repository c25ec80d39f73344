"""Kill an agent with SIGKILL, resume it, and check what sayso promises.

    python tests/crash/campaign.py --named --random 1000 --seed 1

The agent is a forked process. Its named points are set from here, around each of its transactions
and inside its tools: the product has no hooks for them. The ledger file is the outside world.
"""

import argparse
import collections
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from decimal import Decimal
from pathlib import Path

import sayso

RESERVED, USED, BUDGET = 30, 20, 80
POLICY = f"""
default = "allow"
ask = ["mail"]

[[limit]]
match = "pay"
per = "run"
sum = {{ amount = {BUDGET} }}
"""
#: A transaction is named after the nearest of these functions that it was started from.
TRANSACTIONS = {"Admission._admit": "admit", "Admission.readmit": "readmit", "Settlement._write": "settle"}
#: The record is verified twice in each trial, so a store is left behind before it grows long.
TRIALS_A_STORE = 10


def append(path, *fields):
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps(fields).encode() + b"\n")
    os.close(descriptor)


def lines(path):
    return [tuple(json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []


def watch_transactions(database, point):
    write = database.write

    def watched(work, *args, **options):
        callers = (frame.f_code.co_qualname for frame, _ in traceback.walk_stack(sys._getframe()))
        name = next((TRANSACTIONS[it] for it in callers if it in TRANSACTIONS), work.__name__)

        def inside(tx, *args):
            result = work(tx, *args)
            point(f"inside {name}")
            return result

        point(f"before {name}")
        result = write(inside, *args, **options)
        point(f"after {name}")
        return result

    database.write = watched


class Trial:
    def __init__(self, folder, store, name):
        self.policy, self.store, self.run = folder / "sayso.toml", store, name
        self.ledger, self.acknowledged, self.trace = (
            folder / f"{name}.{it}" for it in ("ledger", "ack", "trace")
        )

    def agent(self, point):
        guard = sayso.Guard(self.policy, self.store, approver=lambda request: True)
        watch_transactions(guard.store._database, point)
        failures = [OSError("try again")]

        def act(tool, key):
            point("before effect")
            append(self.ledger, tool, key, receipt := f"{os.getpid()}")
            point("after effect")
            return receipt

        @guard.tool
        def pay(key, amount):
            sayso.report_usage(sayso.Usage(sums={"amount": USED}))
            return act("pay", key)

        @guard.tool
        def mail(key):
            return act("mail", key)

        @guard.tool
        def feed(key):
            yield "a"
            yield act("feed", key)

        @guard.tool(idempotent=True, retry=sayso.Retry(delay=0))
        def sync(key):
            act("sync", sayso.idempotency_key())
            if failures:
                raise failures.pop()
            return f"{os.getpid()}"

        calls = [("sync", 0), ("pay", 1), ("mail", 2), ("pay", 3), ("feed", 4), ("pay", 5), ("pay", 6)]
        tools = {"pay": lambda key: pay(key, RESERVED), "feed": lambda key: "".join(feed(key))}
        with guard.run(self.run, replay=True):
            for tool, key in calls:
                try:
                    result = {"mail": mail, "sync": sync, **tools}[tool](key)
                except sayso.BudgetExceeded:
                    continue
                point("before acknowledging")
                append(self.acknowledged, tool, key, result)

    def start(self, kill_at=None, trace=False):
        """Fork the agent. It kills itself at its point number `kill_at`."""
        if child := os.fork():
            return child
        passed = iter(range(10**9))

        def point(name):
            if trace:
                append(self.trace, name)
            if next(passed) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            self.agent(point)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    def finish(self, child):
        """True if it was killed."""
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL), f"the agent of {self.run} failed"
        return code != 0

    def recover(self):
        """Settle as a person would, from the ledger, and resume. Returns how many steps were in doubt."""
        with sayso.Store(self.store) as store:
            # A dead holder's lease would take seconds to run out. SQLite has none.
            store._database.write(lambda tx: tx.run("UPDATE leases SET ends = 0"))
            self.check(store)
            doubts = store.in_doubt()
            effects = {line[:2]: line[2] for line in lines(self.ledger)}
            for step in doubts:
                receipt = effects.get((step.tool, step.args["key"]))
                result = ["a", receipt] if receipt and step.tool == "feed" else receipt
                store.settle(step.id, "done" if receipt else "afresh", result)
            assert not self.finish(self.start())
            self.check(store)
            assert not store.in_doubt() and not list(store.calls(open=True)), "a call was left open"
            assert {"sync", "pay", "mail", "feed"} == {line[0] for line in lines(self.acknowledged)}
            done = {line[:2] for line in lines(self.ledger) if line[0] != "sync"}
            assert done <= {line[:2] for line in lines(self.acknowledged)}, "an effect was never reported"
        return len(doubts)

    def check(self, store):
        verification = store.verify()
        assert verification, verification.problem
        calls, ledger = list(store.calls(run=self.run)), lines(self.ledger)
        acknowledged = set(lines(self.acknowledged))
        assert len(acknowledged) == len({line[:2] for line in acknowledged}), "a step had two results"
        recorded = {(it.tool, it.args["key"], "".join(it.result)) for it in calls if it.status == "ok"}
        assert acknowledged <= recorded, "an acknowledged result was lost"
        effects = [line[:2] for line in ledger if line[0] != "sync"]
        assert len(effects) == len(set(effects)), "a tool that is not idempotent ran twice"
        assert len({line[1] for line in ledger if line[0] == "sync"}) <= 1, "an idempotency key changed"
        dispatched = [it for it in calls if it.status not in ("refused", "held")]
        assert set(effects) <= {(it.tool, it.args["key"]) for it in dispatched}, "an effect has no start"
        # A call that was settled by sayso holds what it used, and one that was cut off its estimate.
        owed = sum(USED if it.usage else RESERVED for it in dispatched if it.tool == "pay")
        held = sum(Decimal(it.used) for it in store.usage(self.policy) if it.key == self.run)
        assert held == owed, f"the budget holds {held}, and the record accounts for {owed}"
        assert USED * sum(tool == "pay" for tool, _ in effects) <= held <= BUDGET, "the budget was passed"


def campaign(folder, store, named, moments, seed):
    (folder / "sayso.toml").write_text(POLICY)
    numbers, report = iter(range(10**9)), collections.Counter()

    def new_trial():
        number = next(numbers)
        location = store or str(folder / f"store-{number // TRIALS_A_STORE}.db")
        return Trial(folder, location, f"run-{number}")

    # Once in this process, so that no child spends its time on imports.
    new_trial().agent(lambda name: None)
    trial, start = new_trial(), time.monotonic()
    assert not trial.finish(trial.start(trace=True))
    seconds, points = time.monotonic() - start, [name for (name,) in lines(trial.trace)]
    for number, name in enumerate(points if named else []):
        if named == "all" or points[:number].count(name) < 2:
            trial = new_trial()
            assert trial.finish(trial.start(kill_at=number)), f"the agent never reached {name}"
            report.update({name: 1, "in doubt": trial.recover()})
    chance = random.Random(seed)
    while report["random"] < moments:
        child = (trial := new_trial()).start()
        time.sleep(chance.uniform(0, seconds))
        os.kill(child, signal.SIGKILL)
        if trial.finish(child):
            report.update({"random": 1, "random, mid-run": trial.ledger.exists()})
            report["in doubt"] += trial.recover()
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    about = "kill at each pass of every named point, or at its first two"
    parser.add_argument("--named", nargs="?", const="all", choices=("all", "first"), help=about)
    parser.add_argument("--random", type=int, default=0, metavar="N", help="kill at N random moments")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--store", help="an empty store to use (default: temporary SQLite files)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        print(json.dumps(campaign(Path(scratch), args.store, args.named, args.random, args.seed)))
