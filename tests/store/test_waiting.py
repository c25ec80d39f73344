"""Calls, and `doctor`, on a store that someone else has locked or that can't be written."""

import asyncio
import fcntl
import resource
import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest

from sayso import Store
from sayso._setup.doctor import examine
from sayso._store import sqlite
from sayso._store.postgres import database

POLICY = 'default = "allow"\n[[limit]]\nper = "global"\ncalls = 2'


@contextmanager
def lock(url, kind="the record"):
    if url.startswith("postgres"):
        address, _, schema = url.partition("?schema=")
        with psycopg.connect(address) as connection:
            connection.execute(f"LOCK {schema}.{'entries' if kind == 'the record' else 'halts'}")
            yield
    elif kind == "the record":
        with closing(sqlite3.connect(url, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield
    else:
        with open(f"{url}-files/lock") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


@pytest.mark.both_stores
@pytest.mark.parametrize("kind", ["the record", "another"])
def test_calls_that_time_out_behind_a_lock_end_and_spend_nothing(make_guard, store_url, kind):
    guard, ran = make_guard(POLICY), []

    @guard.tool
    async def work():
        ran.append(1)

    async def main():
        await work()
        with lock(store_url, kind):
            calls = [asyncio.create_task(asyncio.wait_for(work(), 0.3)) for _ in range(100)]
            # Without cancellation, the first would end only when the store's 10 seconds are over.
            _, late = await asyncio.wait(calls, timeout=8)
        assert not late and {type(call.exception()) for call in calls} == {TimeoutError}
        await work()

    asyncio.run(main())
    assert len(ran) == 2 and not list(guard.store.calls(open=True))


@pytest.mark.both_stores
def test_a_call_that_ran_ends_on_time_and_is_recorded_once_the_lock_is_free(make_guard, store_url):
    guard, held = make_guard(POLICY), lock(store_url)

    @guard.tool
    async def work():
        held.__enter__()
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    async def main():
        _, late = await asyncio.wait([asyncio.create_task(work())], timeout=8)
        held.__exit__(None, None, None)
        assert not late
        async with asyncio.timeout(20):
            while [call.status for call in guard.store.calls()] != ["cancelled"]:
                await asyncio.sleep(0.02)

    asyncio.run(main())


def verdict(tmp_path, url):
    return [finding for finding in examine(tmp_path, None, url, {}) if finding.topic == "store"]


@pytest.mark.both_stores
def test_doctor_finds_a_stuck_lock_and_leaves_no_trace(store_url, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "TIMEOUT", 0.2)
    monkeypatch.setattr(database, "TIMEOUT", 0.2)
    Store(store_url).halt(tool="x")
    assert [finding.level for finding in verdict(tmp_path, store_url)] == ["ok"]
    assert Store(store_url).verify().entries == 1
    with lock(store_url, "another") if "://" not in store_url else lock(store_url):
        assert [finding.level for finding in verdict(tmp_path, store_url)] == ["problem"]


def test_doctor_finds_that_the_store_cannot_grow(cli, store_url):
    with Store(store_url) as store:
        store.halt(tool="x")
    done = cli("doctor", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)))
    assert "problem store" in done.stdout and "full" in done.stdout


def test_doctor_finds_a_server_that_is_read_only(postgres_url, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.2)
    Store(postgres_url).halt(tool="x")
    (finding,) = verdict(tmp_path, f"{postgres_url}&options=-cdefault_transaction_read_only%3Don")
    assert finding.level == "problem" and "read-only" in finding.text
