"""Calls that are in flight together share a transaction, and each ends as it would have alone."""

import asyncio
import collections
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
import servers

from sayso import BudgetExceeded, Denied, Guard, Halted, RateLimited, Store, Usage, report_usage
from sayso._controls import entries
from sayso._store import meters, writer
from sayso._store.postgres import connection, database

OPEN = 'default = "allow"\n'
SHARED = OPEN + '[[limit]]\nper = "global"\ncalls = {}\n'
EACH = OPEN + '[[limit]]\nid = "each"\nper = "tenant"\nsum = { amount = 1000000 }\n'
both_stores = pytest.mark.both_stores


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine a group could run out of patience, and these tests count transactions."""
    monkeypatch.setattr(writer, "PATIENCE", 30)


class Agent:
    """A guard's tool, with what it ran and the transactions that were committed."""

    def __init__(self, guard):
        self.guard, self.ran, self.commits = guard, [], []
        self.before_commit = lambda: None
        self.work = guard.tool(self._work, name="work")
        self.sync = guard.tool(lambda amount: self.ran.append(amount), name="work")
        self.database = guard.store._database
        self.database.key()
        write = self.database.write

        def counted(work, *args, **options):
            def inside(tx, *args):
                result = work(tx, *args)
                self.before_commit()
                return result

            result = write(inside, *args, **options)
            self.commits.append((threading.get_ident(), options))
            return result

        self.database.write = counted

    async def _work(self, amount):
        self.ran.append(amount)
        return amount

    async def call(self, amount, tenant="t"):
        with self.guard.run(tenant=tenant):
            return await self.work(amount)

    def together(self, amounts, tenant=lambda amount: "t"):
        async def main():
            return await asyncio.gather(*[self.call(n, tenant(n)) for n in amounts], return_exceptions=True)

        return asyncio.run(main())

    @contextmanager
    def holding_the_turn(self):
        """Stop a call of another thread just before it commits, so that all others are queued."""
        reached, go = threading.Event(), threading.Event()
        self.before_commit = lambda: (reached.set(), go.wait(20))
        thread = threading.Thread(target=self.sync, args=(0,))
        thread.start()
        assert reached.wait(20)
        try:
            yield
        finally:
            go.set()
            thread.join()

    def until_queued(self, count):
        deadline = time.monotonic() + 20
        while len(writer.WRITER._queues.get(self.database, ())) < count:
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def statuses(self):
        assert self.guard.store.verify().ok
        return collections.Counter(call.status for call in self.guard.store.calls())


@both_stores
def test_calls_in_flight_together_share_their_commits(make_guard):
    agent = Agent(make_guard(SHARED.format(100)))
    assert agent.together(range(64)) == list(range(64))
    assert len(agent.commits) == 2 and agent.statuses() == {"ok": 64}


@both_stores
def test_threads_share_their_commits_too(make_guard):
    agent = Agent(make_guard(OPEN))
    with ThreadPoolExecutor(20) as threads, agent.holding_the_turn():
        calls = [threads.submit(agent.sync, n) for n in range(20)]
        agent.until_queued(20)
    assert [call.result() for call in calls] == [None] * 20
    # One commit admitted all twenty. How their ends fall into groups depends on the threads' timing.
    assert len(agent.commits) <= 2 + 1 + 20 and agent.statuses() == {"ok": 21}


@both_stores
@pytest.mark.parametrize(
    ("limit", "refusal"),
    [("calls = 5", BudgetExceeded), ('rate = "5/d"', RateLimited)],
    ids=["quota", "rate"],
)
def test_each_call_is_admitted_or_refused_on_its_own(make_guard, limit, refusal):
    agent = Agent(make_guard(f'{OPEN}[[limit]]\nper = "tenant"\n{limit}'))
    agent.guard.store.halt(tenant="2")
    got = agent.together(range(60), tenant=lambda n: str(n % 3))
    assert sorted(agent.ran) == [n for n in range(15) if n % 3 != 2]
    assert [type(it) for it in got] == [
        Halted if n % 3 == 2 else int if n < 15 else refusal for n in range(60)
    ]
    assert agent.statuses() == {"ok": 10, "refused": 50}
    assert isinstance(agent.together([1], tenant=lambda n: "0")[0], refusal)


@both_stores
def test_a_group_settles_each_reservation_to_what_was_used(make_guard):
    guard = make_guard(OPEN + '[[limit]]\nper = "global"\nsum = { amount = 200 }')
    agent = Agent(guard)

    @guard.tool
    async def cheap(amount):
        report_usage(Usage(sums={"amount": 1}))

    async def main():
        await asyncio.gather(*[cheap(10) for _ in range(20)])

    asyncio.run(main())
    assert [type(it) for it in agent.together([181, 180, 1])] == [BudgetExceeded, int, BudgetExceeded]


@both_stores
@pytest.mark.parametrize("fault", [RuntimeError("broken"), Denied("late"), "a rejected statement"])
def test_a_call_that_fails_after_its_reservation_spoils_no_other(make_guard, monkeypatch, fault):
    agent, shown = Agent(make_guard(SHARED.format(9))), entries._first_entry

    def failing(state, tx, effect, outcome):
        if state.call.args["amount"] == 4 and effect == "allow":
            if not isinstance(fault, str):
                raise fault
            tx.send("INSERT INTO policies (digest) VALUES (?)", state.policy.digest)
        shown(state, tx, effect, outcome)

    monkeypatch.setattr(entries, "_first_entry", failing)
    agent.sync(0)
    got = agent.together(range(1, 9))
    assert isinstance(got.pop(3), Denied) and got == [1, 2, 3, 5, 6, 7, 8]
    # What the failed call had reserved is free, and nothing was counted twice.
    assert [type(it) for it in agent.together([9, 10])] == [int, BudgetExceeded]
    assert agent.statuses()["ok"] == 9


@both_stores
def test_no_tool_starts_before_its_commit(make_guard, store_url):
    agent, seen = Agent(make_guard(OPEN)), []
    agent.before_commit = lambda: (time.sleep(0.1), seen.append(len(agent.ran)))

    @agent.guard.tool
    async def look(n):
        agent.ran.append(n)
        return n in [call.args["n"] for call in other.calls(open=True)]

    async def main():
        return await asyncio.gather(*map(look, range(10)))

    with Store(store_url) as other:
        assert asyncio.run(main()) == [True] * 10 and seen[0] == 0


@both_stores
def test_a_lone_call_waits_for_nobody(make_guard):
    agent = Agent(make_guard(OPEN))
    agent.sync(1)
    assert [thread for thread, _ in agent.commits] == [threading.get_ident()] * 2

    async def main():
        loop = asyncio.get_running_loop()
        loop.call_at = lambda *args, **options: pytest.fail("a timer was set")
        return await agent.call(2)

    assert asyncio.run(main()) == 2 and len(agent.commits) == 4


@both_stores
def test_a_cancelled_call_that_was_only_queued_spends_nothing(make_guard):
    agent = Agent(make_guard(SHARED.format(3)))

    async def main():
        with agent.holding_the_turn():
            calls = [asyncio.create_task(agent.call(n)) for n in (1, 2, 3)]
            await asyncio.to_thread(agent.until_queued, 3)
            calls[0].cancel()
            await asyncio.wait(calls[:1], timeout=10)
            assert calls[0].cancelled()
        return await asyncio.gather(*calls[1:])

    assert asyncio.run(main()) == [2, 3] and agent.statuses() == {"ok": 3, "refused": 1}


@both_stores
def test_a_call_that_is_cancelled_inside_its_group_spends_nothing(make_guard, monkeypatch):
    agent, shown, calls = Agent(make_guard(SHARED.format(3))), entries._first_entry, []

    def cancelling(state, tx, effect, outcome):
        if state.call.args["amount"] == 3 and not calls[0].cancelling():
            loop = calls[0].get_loop()
            loop.call_soon_threadsafe(calls[0].cancel)
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0.05), loop).result()
        shown(state, tx, effect, outcome)

    async def main():
        calls.extend(asyncio.create_task(agent.call(n)) for n in (1, 2, 3))
        await asyncio.wait(calls)

    monkeypatch.setattr(entries, "_first_entry", cancelling)
    asyncio.run(main())
    assert calls[0].cancelled() and agent.together([4]) == [4] and sorted(agent.ran) == [2, 3, 4]


@both_stores
def test_a_group_is_durable_if_one_of_its_calls_must_be(make_guard):
    agent = Agent(make_guard(OPEN))
    writes = [writer.Write(agent.database) for _ in range(3)]
    writes[1].durable, done = True, threading.Event()
    for write in writes:
        write.apply, write.conclude, write.wake = lambda tx: None, lambda error: error, lambda _: done.set()
        writer.WRITER.add(write)
    writer.WRITER.call(agent.database)
    assert done.wait(20) and [options for _, options in agent.commits] == [{"durable": True}]


@both_stores
def test_a_group_that_is_killed_before_its_commit_leaves_nothing(write_policy, store_url):
    def victim():
        agent = Agent(Guard(policy, store_url))
        agent.together(range(5))
        agent.before_commit = lambda: os.kill(os.getpid(), signal.SIGKILL)
        agent.together(range(5))

    policy = write_policy(SHARED.format(10))
    process = multiprocessing.get_context("fork").Process(target=victim)
    process.start()
    process.join(60)
    agent = Agent(Guard(policy, store_url))
    assert process.exitcode == -signal.SIGKILL and agent.statuses() == {"ok": 5}
    assert [type(it) for it in agent.together(range(6))] == [int] * 5 + [BudgetExceeded]


@both_stores
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_neither_commits_nor_waits_for_its_parents_queue(make_guard):
    agent, queued = Agent(make_guard(OPEN)), writer.WRITER
    agent.together(range(3))

    async def main():
        call = asyncio.create_task(agent.call(7))
        await asyncio.sleep(0)
        assert queued._queues[agent.database]
        child = multiprocessing.get_context("fork").Process(target=in_child)
        child.start()
        child.join(20)
        child.kill()
        return child.exitcode, await call

    def in_child():
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(agent.together, [8, 9]).result() == [8, 9]

    assert asyncio.run(main()) == (0, 7)
    assert sorted(call.args["amount"] for call in agent.guard.store.calls()) == [0, 1, 2, 7, 8, 9]
    assert agent.statuses() == {"ok": 6}


def test_a_group_takes_as_many_round_trips_as_one_call(write_policy, postgres_url, monkeypatch):
    agent, trips, exchange = (
        Agent(Guard(write_policy(EACH), postgres_url)),
        [],
        connection.Connection.exchange,
    )
    agent.together([1])
    monkeypatch.setattr(connection.Connection, "exchange", lambda *args: trips.append(1) or exchange(*args))
    agent.together([1])
    assert len(trips) == 4
    agent.together(range(64), tenant=lambda n: str(n % 8))
    assert len(trips) == 8


def test_groups_that_want_the_same_budgets_in_opposite_orders_do_not_deadlock(write_policy, postgres_url):
    policy = write_policy(EACH)
    agents = [Agent(Guard(policy, postgres_url)) for _ in range(2)]
    agents[0].together([1])

    def run(agent, order):
        for _ in range(8):
            assert agent.together(order, tenant=str) == order

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run, agents, [list(range(1, 17)), list(range(16, 0, -1))]))
    # A group that met a deadlock would have left each of its calls to commit alone.
    assert [len(agent.commits) for agent in agents] == [18, 16] and agents[0].statuses() == {"ok": 257}


def test_a_budget_that_is_locked_holds_up_only_its_own_calls(write_policy, postgres_url, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE", 0.2)
    agent, locked, go = Agent(Guard(write_policy(EACH), postgres_url)), threading.Event(), threading.Event()
    agent.together([1], tenant=lambda n: "stuck")

    def hold(tx):
        meters.lock(tx, [meter.id for meter in meters.of_limit(tx, "")])
        tx.flush()
        locked.set()
        go.wait(7)

    async def main():
        stuck, free = (asyncio.create_task(agent.call(2, tenant)) for tenant in ("stuck", "free"))
        assert await free == 2 and await agent.call(3, "later") == 3 and not stuck.done()
        go.set()
        assert await stuck == 2

    with ThreadPoolExecutor(1) as thread, Store(postgres_url) as other:
        thread.submit(other._database.write, hold)
        assert locked.wait(20)
        asyncio.run(main())
    assert agent.statuses() == {"ok": 4}


@pytest.fixture
def relay(postgres_server, postgres_url):
    relay = servers.Relay(postgres_server.port)
    relay.url = postgres_url.replace(f":{postgres_server.port}/", f":{relay.port}/")
    yield relay
    relay.close()


@pytest.mark.parametrize("lost", ["the commit", "its answer"])
@pytest.mark.parametrize("nth", [1, 2], ids=["admit", "settle"])
def test_a_groups_commit_that_is_cut_off_counts_exactly_once(write_policy, relay, lost, nth):
    agent, commits, cuts = Agent(Guard(write_policy(SHARED.format(9)), relay.url)), [], []
    agent.sync(0)
    agent.before_commit = lambda: commits.append(1)

    def trap(data, towards_server):
        if (
            len(commits) == nth
            and not cuts
            and (towards_server if lost == "the commit" else b"COMMIT" in data)
        ):
            cuts.append(data)
            return "cut"
        return None

    relay.trap = trap
    assert agent.together(range(1, 6)) == [1, 2, 3, 4, 5] and cuts
    assert [type(it) for it in agent.together(range(4))] == [int, int, int, BudgetExceeded]
    assert agent.statuses() == {"ok": 9, "refused": 1}


def test_a_commit_that_cannot_be_confirmed_is_not_made_again(write_policy, relay, postgres_url, monkeypatch):
    agent = Agent(Guard(write_policy(OPEN), relay.url))
    agent.sync(0)
    monkeypatch.setattr(database, "TIMEOUT", 0.3)
    agent.before_commit = lambda: setattr(relay, "trap", lambda data, out: None if out else "cut")
    got = agent.together(range(1, 6))
    assert all(isinstance(it, Denied) and "may have been committed" in str(it) for it in got)
    with psycopg.connect(postgres_url.partition("?")[0]) as direct:
        count = f"SELECT count(*) FROM {agent.database.schema}.open_calls"
        assert agent.ran == [0] and direct.execute(count).fetchone() == (5,)
