"""Erasing a user, a tenant or a session leaves none of their content, and all of everyone else's."""

import contextlib
import gzip
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from hosts.hook import Hook
from released import write_store
from store.traces import traces

import sayso
from sayso import ApprovalRequired, BudgetExceeded, InDoubt, InputError, Refused, Store, StoreError
from sayso._run.sandbox.tickets import Tickets
from sayso._store.tables import TABLES, Erasure

both_stores = pytest.mark.both_stores
POLICY = """
default = "allow"
ask = ["publish"]
deny = ["shell(echo *)"]
tool.run.shell = "command"

[[origin]]
match = "send"
args = ["to"]
from = ["user"]

[[limit]]
match = "refund"
per = "args.order"
calls = 1
rate = "1/h"
warn = 0.5

[[limit]]
match = "refund"
per = "user"
sum = { amount = 100 }
"""
ANN, BOB = "annscanary", "bobscanary"


def sql(store, statement, *values):
    act = "rows" if statement.startswith("SELECT") else "run"
    return store._database.write(lambda tx: getattr(tx, act)(statement, *values))


def live(guard, name, canary):
    """Send the canary down every path that ends in the store."""
    store = guard.store

    def tool(name, result=None, **options):
        def work(**args):
            if isinstance(result, Exception):
                raise result
            return result

        return guard.tool(work, name=name, **options)

    def stream():
        yield from ("A stream of ", canary)

    whose = {"user": name, "tenant": f"firm-{name}", "session": f"chat-{name}"}
    with (
        guard.run(f"run-{name}", **whose, replay=True, prompt=canary),
        guard.session(f"chat-{name}", task=f"Help {canary}", cwd=f"/home/{canary}") as session,
    ):
        session.add_message("user", canary)
        session.add_observation({"seen": canary})
        messages = [{"role": "user", "content": f"{n} {canary} " * 20} for n in range(40)]
        for count in (20, 40):
            tool("model", {"reply": canary})(messages=messages[:count], file=canary * 200)
        tool("report", f"{canary} " * 3000)()
        tool("login", {"token": canary}, secrets={"token": "refund"})()
        list(guard.tool(stream)())
        tool("refund")(order=canary, amount=80)
        with pytest.raises(ValueError, match=canary):
            tool(
                "flaky",
                ValueError(canary),
                idempotent=True,
                retry=sayso.Retry(1, delay=0, when=lambda _: True),
            )()
        for refused, args in (
            ("run", {"command": f"echo {canary}"}),
            ("send", {"to": f"{canary}@example.com"}),
        ):
            with pytest.raises(Refused):
                tool(refused)(**args)
        for page, always in enumerate(("forever", "session", None)):
            with pytest.raises(ApprovalRequired) as held:
                tool("publish", idempotent=True)(page=page, text=canary * 200)
            if always:
                store.approve(held.value.id, always=always, by="operator")
            else:
                store.reject(held.value.id, f"Not {canary}", by="operator")
        with contextlib.suppress(KeyboardInterrupt):
            guard.tool(lambda text: (_ for _ in ()).throw(KeyboardInterrupt), name="crash")(canary)
        session.finish(f"Done, {canary}")
    store.settle(store.in_doubt()[-1].id, "done", canary, reason=canary)
    corrected = store.correct(next(store.calls(user=name, tool="run")).id, reason=f"{canary} may")
    store.lift(corrected.correction_id, canary)


def all_of(store, name):
    calls = list(store.calls(user=name))
    large = [store.content(call.content["digest"]).value for call in calls if call.content]
    owned = [it for it in (*store.pending(), *store.standing()) if it.user == name]
    corrections = [it for it in store.corrections() if it.trace_id == f"run-{name}"]
    return calls, large, owned, corrections, store.session(f"chat-{name}"), list(store.events(f"chat-{name}"))


def covered_rows(store):
    covered = [name for name, table in TABLES.items() if table.erasure is Erasure.COVERED]
    return {name: sql(store, f"SELECT * FROM {name}") for name in covered}


@pytest.fixture
def guard(make_guard):
    guard = make_guard(POLICY, approver="queue")
    live(guard, "ann", ANN)
    live(guard, "bob", BOB)
    return guard


@both_stores
@pytest.mark.parametrize("whose", [{"user": "ann"}, {"tenant": "firm-ann"}, {"session": "chat-ann"}], ids=str)
def test_a_canary_is_nowhere_after_an_erasure(guard, store_url, whose):
    store = guard.store
    others, checkpoint, before = all_of(store, "bob"), store.checkpoint(), covered_rows(store)
    assert traces(store_url, ANN) and store.erase_subject(**whose, reason="On request") > 20
    assert traces(store_url, ANN) == set() and traces(store_url, BOB)
    assert all_of(store, "bob") == others and store.verify(checkpoint).ok
    # Some of what goes is encrypted or a digest, which no canary shows.
    after = covered_rows(store)
    assert [name for name in before if not set(before[name]) - set(after[name])] == []
    for table in ("vault_fields", "origin_lessons", "origin_values", "pieces"):
        assert 0 < len(after[table]) < len(before[table]) * 0.7, table
    assert store.erase_subject(**whose) == 0


@both_stores
def test_what_remains(guard, cli, tmp_path):
    store = guard.store
    facts = [(it.id, it.time, it.tool, it.effect, it.status, it.seconds) for it in store.calls(user="ann")]
    store.erase_subject(user="ann")
    calls = list(store.calls(user="ann"))
    assert [(it.id, it.time, it.tool, it.effect, it.status, it.seconds) for it in calls] == facts
    assert all(it.args == {} and it.result is None and it.details["erased"] for it in calls)
    assert store.messages("chat-ann") == store.observations("chat-ann") == [] and list(
        store.events("chat-ann")
    )
    assert store.profile() and len(store.sessions()) == 2 and store.usage(tmp_path / "project" / "sayso.toml")
    assert "refund (erased)" in cli("log", "--user", "ann").stdout
    for command in (
        ["backtest", "sayso.toml"],
        ["suggest"],
        ["sessions"],
        ["corrections"],
        ["review", "chat-ann"],
    ):
        assert "Traceback" not in cli(*command).stderr
    refund = guard.tool(lambda **args: pytest.fail("it ran"), name="refund")
    with guard.run(user="ann"), pytest.raises(BudgetExceeded):
        refund(order="another", amount=21)
    with guard.run(user="eve"), pytest.raises(Refused):
        refund(order=ANN, amount=1)
    with (
        guard.run("run-ann", user="ann", tenant="firm-ann", replay=True),
        pytest.raises(InDoubt, match="erased"),
    ):
        refund(order=ANN, amount=80)


@both_stores
def test_several_names_narrow_it_and_shared_content_stays_for_the_rest(make_guard, store_url):
    guard = make_guard('default = "allow"')
    chat = guard.tool(lambda messages: "the same large result " * 999, name="model")
    common = [f"Rule {n}. " * 30 for n in range(30)]
    for tenant, session in (("a", "one"), ("a", "two"), ("b", "one")):
        with guard.run(user="ann", tenant=tenant, session=session):
            chat([*common, f"said-{tenant}-{session} " * 30])
    kept = list(guard.store.calls())[1:]
    assert guard.store.erase_subject(tenant="a", session="one") == 2 and not traces(store_url, "said-a-one")
    assert list(guard.store.calls())[1:] == kept and guard.store.content(kept[0].content["digest"]).value
    with guard.run(user="ann", tenant="a", session="one"):
        chat(again := [*common, "said-a-one " * 30])
    assert list(guard.store.calls())[-1].args == {"messages": again} and guard.store.verify().ok


@both_stores
@pytest.mark.parametrize(
    "tampering",
    [
        # Blank another's call, with no erasure entry or with one that doesn't name it.
        """UPDATE entries SET body = '{"erased":999}' WHERE user_name = 'bob'""",
        "UPDATE entries SET body = (SELECT body FROM entries WHERE user_name = 'ann') WHERE user_name > 'b'",
        """UPDATE entries SET body = replace(body, '"ok"', '"failed"') WHERE body LIKE '{"erased"%'""",
        """UPDATE entries SET body = replace(body, '}', ',"result":1}') WHERE body LIKE '{"erased"%'""",
        """UPDATE entries SET body = replace(body, 'main', 'mail') || ' ' WHERE kind = 'erasure'""",
        "DELETE FROM entries WHERE kind = 'erasure'",
    ],
)
def test_verify_accepts_only_the_blanks_that_an_erasure_names(make_guard, tampering):
    guard = make_guard('default = "allow"')
    for user in ("ann", "bob"):
        with guard.run(user=user):
            guard.tool(lambda: 1, name="work")()
    guard.store.erase_subject(user="ann")
    assert guard.store.verify().ok and sql(guard.store, tampering) and not guard.store.verify().ok


def test_an_erasure_hides_no_earlier_tampering(guard, store_url):
    sql(guard.store, "UPDATE entries SET body = replace(body, ':80', ':8') WHERE user_name = 'ann'")
    guard.store.erase_subject(user="ann")
    assert not traces(store_url, ANN) and "was changed" in guard.store.verify().problem


def test_pruning_keeps_the_erasure_that_a_blank_relies_on(make_guard):
    guard = make_guard('default = "allow"')
    with guard.run(user="ann"):
        guard.tool(lambda: 1, name="work")()
    guard.store._database.clock = lambda: 1e9
    guard.store.erase_subject(user="ann")
    assert guard.store.prune("1d") == 0 and guard.store.verify().ok


KILLED = """
import os, sys
from sayso import Store
from sayso._store import erasure, pieces
erasure.BATCH = pieces._BATCH = 8
store, left = Store(sys.argv[1]), int(sys.argv[2])
write = store._database.write
def dying(*args, **options):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
    return write(*args, **options)
store._database.write = dying
store.erase_subject(user="ann")
"""


def test_an_erasure_that_is_killed_can_be_run_again(guard, store_url):
    others, kills = all_of(guard.store, "bob"), 0
    while code := subprocess.run(
        [sys.executable, "-c", KILLED, store_url, str(2 + kills * 2)], check=False
    ).returncode:
        kills += 1
        assert code == -9 and guard.store.verify().ok
    assert kills >= 3 and not traces(store_url, ANN) and all_of(guard.store, "bob") == others


def test_the_command(guard, cli, store_url):
    for arguments, code, message in (
        (["--yes"], 2, "name the user, the tenant or the session"),
        (["--user", "", "--yes"], 2, "user must be printable"),
        (["--user", "Ann", "--yes"], 2, "has no record of the user 'Ann'"),
        (["--user", "ann", "--tenant", "firm-bob"], 2, "has no record of"),
        (["--session", "chat", "--yes"], 2, "has no record of"),
        (["--user", "ann"], 1, "give --yes"),
    ):
        done = cli("erase", *arguments)
        assert (done.returncode, message in done.stderr) == (code, True), done.stderr
    assert not sql(guard.store, "SELECT 1 FROM entries WHERE kind = 'erasure'")
    assert "Erased the content of" in cli("erase", "--user", "ann", "--yes").stdout and not traces(
        store_url, ANN
    )


def test_a_store_that_is_not_there_is_not_made(store_url):
    with pytest.raises(InputError, match="no record"):
        Store(store_url).erase_subject(user="ann")
    assert not os.path.exists(store_url)


@pytest.mark.parametrize(
    "command", ["sayso erase --user ann --yes", "python -m sayso --store x erase --tenant a"]
)
def test_an_agent_may_not_erase(make_guard, command):
    decision = make_guard('default = "allow"\nallow = ["shell(*)"]').decide("shell", {"command": command})
    assert decision.effect == "deny" and "control sayso" in decision.reason


def test_the_stores_that_a_restore_kept_are_erased_too(guard, cli, store_url, tmp_path):
    assert (
        cli("backup", tmp_path / "copy.db").returncode == cli("restore", tmp_path / "copy.db").returncode == 0
    )
    (kept,) = Path(store_url + "-files").glob("replaced-*.db")
    guard.store.erase_subject(user="ann")
    assert not traces(store_url, ANN) and traces(store_url, BOB) == {"store.db", kept.name}
    kept.write_bytes(b"not a store " + BOB.encode())
    with pytest.raises(StoreError, match=f"{kept.name}.* delete that file"):
        guard.store.erase_subject(user="bob")
    assert traces(store_url, BOB) == {kept.name}


def test_a_reader_that_keeps_the_log_alive_is_reported(guard, store_url, monkeypatch):
    monkeypatch.setattr("sayso._store.sqlite.TIMEOUT", 0.2)
    with contextlib.closing(sqlite3.connect(store_url, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM entries").fetchone()
        with pytest.raises(StoreError, match="another process is reading"):
            guard.store.erase_subject(user="ann")
    assert guard.store.erase_subject(user="ann") == 0 and not traces(store_url, ANN)


def test_a_coding_agents_session_and_its_snapshots(tmp_path, store_url):
    hook = Hook("claude-code", tmp_path, 'default = "allow"\n[undo]\nenabled = true')
    for session, canary in (("theirs", BOB), ("hers", ANN)):
        file = hook.project / f"{session}.txt"
        call = {"tool_name": "Write", "tool_input": {"file_path": str(file), "content": canary}}
        call |= {"session_id": session, "tool_use_id": session}
        hook.send({**call, "hook_event_name": "PreToolUse"}, "--store", store_url)
        file.write_text(canary)
        hook.send({**call, "hook_event_name": "PostToolUse", "tool_response": canary}, "--store", store_url)
    assert len(traces(store_url, ANN)) > 1
    Store(store_url).erase_subject(session="hers")
    assert not traces(store_url, ANN) and len(traces(store_url, BOB)) > 1


def test_a_sandboxed_sessions_commands(guard):
    folders = {name: Path(Tickets(f"chat-{name}").folder) for name in ("ann", "bob")}
    for name in folders:
        Tickets(f"chat-{name}").note_free(f"echo {name}")
    guard.store.erase_subject(user="ann")
    assert [name for name, folder in folders.items() if folder.exists()] == ["bob"]


@both_stores
def test_entries_of_format_1(tmp_path, store_url, monkeypatch):
    monkeypatch.setenv("SAYSO_KEY", write_store.KEY)
    released = Path(write_store.__file__).parent
    (tmp_path / "old").mkdir()
    (old := tmp_path / "old" / "store.db").write_bytes(
        gzip.decompress((released / "store-1.db.gz").read_bytes())
    )
    if store_url.startswith("postgresql"):
        Store(old).move(url := store_url)
    else:
        url = str(old)
    canaries, store = ("Write the report", "Hello", "line\\"), Store(url)
    assert all(traces(url, it) for it in canaries) and store.erase_subject(session="session-1")
    assert not any(traces(url, it) for it in canaries)
    assert store.verify((released / "checkpoint-1.txt").read_text()).ok
    assert next(store.calls(tool="refund")).args == {"amount": 80}
