import json
import subprocess
import sys
import threading
import time

import psycopg
import pytest
import servers

from sayso import ApprovalRequired, BudgetExceeded, Denied, Guard, Halted, InputError, Store, StoreError
from sayso._store.postgres import database

POLICY = """
allow = ["work"]
ask = ["pay"]
[[limit]]
match = "work"
per = "global"
calls = 3
"""


@pytest.fixture
def relay(postgres_server, postgres_url):
    relay = servers.Relay(postgres_server.port)
    relay.url = postgres_url.replace(f":{postgres_server.port}/", f":{relay.port}/")
    yield relay
    relay.close()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.3)


def tool(guard, name="work"):
    ran = []
    work = guard.tool(lambda: ran.append(1), name=name)
    work.ran = ran
    return work


def exhaust(work):
    with pytest.raises(BudgetExceeded):
        for _ in range(10):
            work()
    return len(work.ran)


def test_an_unreachable_server_refuses_the_call_and_keeps_the_password_to_itself(
    write_policy, impatient, missing
):
    url = f"postgresql://me:s3cr%40t@127.0.0.1:{servers.free_port()}/db?password=other-s3cr"
    work = tool(Guard(write_policy(POLICY), url))
    with pytest.raises(Denied, match=r"me@127\.0\.0\.1.*can't be reached.*refused") as refusal:
        work()
    assert not work.ran and "s3cr" not in f"{refusal.value} {refusal.value.__cause__}"


@pytest.mark.parametrize("password", ["s3cr/et", "s3cr@et", "s3cr#et", "s3cr?et"])
def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(InputError, match="percent-encode") as error:
        Store(f"postgresql://me:{password}@127.0.0.1/db")
    assert "s3cr" not in str(error.value)


def test_a_silent_server_refuses_the_call_and_the_guard_recovers(write_policy, relay, impatient):
    work = tool(Guard(write_policy(POLICY), relay.url))
    work()
    relay.trap = lambda data, towards_server: "drop"
    with pytest.raises(Denied, match="can't be reached"):
        work()
    relay.trap = lambda data, towards_server: None
    assert exhaust(work) == 3


@pytest.mark.parametrize("lost", ["the commit", "its answer"])
@pytest.mark.parametrize("nth", [1, 2], ids=["admit", "settle"])
def test_a_commit_that_is_cut_off_counts_exactly_once(write_policy, relay, lost, nth):
    guard = Guard(write_policy(POLICY), relay.url)
    work, commits = tool(guard), []
    guard.store.pending()
    guard.close()

    def trap(data, towards_server):

        # A call's entries travel in the same batch as their commit.
        if towards_server and (b'"args":' in data or b'"status":"ok"' in data):
            commits.append(data)
            return "cut" if len(commits) == nth and lost == "the commit" else None
        if not towards_server and len(commits) == nth and lost == "its answer" and b"COMMIT" in data:
            commits.append(data)
            return "cut"
        return None

    relay.trap = trap
    assert exhaust(work) == 3 and len(commits) > nth
    assert [call.status for call in guard.store.calls()] == ["ok", "ok", "ok", "refused"]
    assert guard.store.verify().ok


def test_processes_that_start_together_migrate_once(postgres_url):
    code = "import sys, sayso; s = sayso.Store(sys.argv[1]); print(flush=True); sys.stdin.read(); s.halt()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    starters = [subprocess.Popen([sys.executable, "-c", code, postgres_url], **pipes) for _ in range(5)]
    for starter in starters:
        starter.stdout.readline()
    for starter in starters:
        starter.stdin.close()
    assert [starter.wait() for starter in starters] == [0] * 5
    assert Store(postgres_url).verify().entries == 5


def test_unrelated_calls_do_not_wait_for_a_busy_chain(write_policy, postgres_url):
    guard = Guard(write_policy(POLICY), postgres_url)
    work = tool(guard)
    work()

    def hold_a_chain(tx):
        tx.head()
        work()

    guard.store._database.write(hold_a_chain)
    assert len(work.ran) == 2 and guard.store.verify().ok


def test_the_servers_clock_rules_expiry(write_policy, postgres_url, monkeypatch):
    guard = Guard(write_policy(POLICY), postgres_url)
    with pytest.raises(ApprovalRequired):
        tool(guard, "pay")()
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 7 * 86400)
    assert len(guard.store.pending()) == 1


def test_an_answer_wakes_a_wait_without_polling(postgres_url):
    waiting, woken = Store(postgres_url), threading.Event()
    waiting._database.subscribe(woken.set)
    for _ in range(40):
        Store(postgres_url).halt()
        if woken.wait(0.1):
            break
    assert woken.is_set()


def test_all_works_behind_a_transaction_pooler(write_policy, postgres_server, postgres_url, missing):
    if not servers.PGBOUNCER:
        missing("PgBouncer")
    with servers.pgbouncer(postgres_server) as port:
        url = postgres_url.replace(f":{postgres_server.port}/", f":{port}/")
        guard = Guard(write_policy(POLICY), url, wait=30)
        work, pay = tool(guard), tool(guard, "pay")
        threads = [threading.Thread(target=exhaust, args=[work]) for _ in range(8)]
        for thread in [*threads, waiter := threading.Thread(target=pay)]:
            thread.start()
        while not guard.store.pending():
            time.sleep(0.02)
        guard.store.approve(guard.store.pending()[0].id)
        for thread in [*threads, waiter]:
            thread.join()
        assert (len(work.ran), len(pay.ran)) == (3, 1) and guard.store.verify().ok


def test_a_store_moves_whole_and_the_old_one_is_halted(make_guard, write_policy, cli, postgres_url):
    old = make_guard(POLICY)
    tool(old)()
    with pytest.raises(ApprovalRequired) as held:
        tool(old, "pay")()
    old.store.approve(held.value.id)
    before = cli("log", "--json").stdout

    moved = cli("move", postgres_url)
    assert moved.returncode == 0 and "verifies" in moved.stdout
    assert cli("log", "--json", "--store", postgres_url).stdout == before and json.loads(
        before.splitlines()[0]
    )
    new = Guard(write_policy(POLICY), postgres_url)
    tool(new, "pay")()
    assert exhaust(tool(new)) == 2 and new.store.verify().ok
    with pytest.raises(Halted, match="moved"):
        tool(old)()
    again = cli("move", postgres_url)
    assert again.returncode == 2 and "in use already" in again.stderr


def test_a_newer_store_is_refused(postgres_url):
    Store(postgres_url)._database.write(
        lambda tx: tx.run("UPDATE meta SET value = '99' WHERE name = 'format'")
    )
    with pytest.raises(StoreError, match="upgrade sayso"):
        Store(postgres_url).pending()


def test_the_manuals_agent_role_can_work_but_not_approve_resume_or_rewrite(
    write_policy, postgres_url, worker_url
):
    operator, guard = Store(postgres_url), Guard(write_policy(POLICY), worker_url)
    with guard.run("r1", replay=True):
        assert exhaust(tool(guard)) == 3
    with pytest.raises(ApprovalRequired) as held:
        tool(guard, "pay")()
    operator.halt(tool="other")
    for forbidden in (
        lambda: guard.store.approve(held.value.id),
        lambda: guard.store.resume(tool="other"),
        lambda: guard.store._database.write(lambda tx: tx.run("UPDATE entries SET body = '{}'")),
        lambda: guard.store._database.write(lambda tx: tx.run("DELETE FROM entries")),
    ):
        with pytest.raises(StoreError, match="refused a statement"):
            forbidden()
    operator.approve(held.value.id)
    tool(guard, "pay")()
    assert operator.verify().ok


def test_a_dump_restores_whole(write_policy, postgres_server, postgres_url, tmp_path):
    schema, dump = postgres_url.rpartition("=")[2], tmp_path / "dump"
    tool(Guard(write_policy(POLICY), postgres_url))()
    restored = postgres_server.url.removesuffix("postgres") + schema
    for program, *arguments in (
        ("pg_dump", f"--schema={schema}", "--format=custom", f"--file={dump}", postgres_server.url),
        ("createdb", f"--maintenance-db={postgres_server.url}", schema),
        ("pg_restore", f"--dbname={restored}", dump),
    ):
        subprocess.run([servers.POSTGRES / program, *arguments], check=True)
    guard = Guard(write_policy(POLICY), f"{restored}?schema={schema}")
    assert exhaust(tool(guard)) == 2 and guard.store.verify().ok


def test_a_list_of_hosts_leads_to_the_primary(write_policy, postgres_server, postgres_url):
    with servers.Postgres() as standby:
        standby.crash()
        (standby.folder / "data" / "standby.signal").touch()
        standby.start()
        guard = Guard(write_policy(POLICY), postgres_url.replace("@", f"@127.0.0.1:{standby.port},"))
        assert exhaust(tool(guard)) == 3


def test_a_moment_of_read_only_is_waited_out(write_policy, postgres_server, postgres_url):
    name = postgres_url.rpartition("=")[2]
    with psycopg.connect(postgres_server.url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN SUPERUSER")
        Store(postgres_url).pending()
        admin.execute(f"ALTER ROLE {name} SET default_transaction_read_only = on")
        work = tool(Guard(write_policy(POLICY), postgres_url.replace("//sayso@", f"//{name}@")))
        threading.Timer(0.5, admin.execute, [f"ALTER ROLE {name} RESET ALL"]).start()
        assert exhaust(work) == 3


@pytest.mark.parametrize("setting", ["lock_timeout", "statement_timeout"])
def test_the_servers_own_time_outs_are_retried(write_policy, postgres_server, postgres_url, setting):
    Store(postgres_url).pending()
    work = tool(Guard(write_policy(POLICY), f"{postgres_url}&options=-c{setting}%3D100"))
    with psycopg.connect(postgres_server.url) as other:
        other.execute(f"LOCK {postgres_url.rpartition('=')[2]}.entries")
        threading.Timer(0.6, other.rollback).start()
        assert exhaust(work) == 3


def test_a_statement_that_is_given_up_is_cancelled(write_policy, postgres_server, postgres_url, impatient):
    work = tool(Guard(write_policy(POLICY), postgres_url))
    work()
    with psycopg.connect(postgres_server.url) as other:
        other.execute(f"LOCK {postgres_url.rpartition('=')[2]}.halts")
        with pytest.raises(Denied):
            work()
        deadline = time.monotonic() + 5
        while other.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall():
            assert time.monotonic() < deadline
            time.sleep(0.02)
