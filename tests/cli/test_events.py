"""`sayso events`: every entry once, whatever happens between two readings."""

import json
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import pytest

from sayso import Guard
from sayso._cli.main import run
from sayso._store import feed, record


@pytest.fixture
def guard(write_policy, store_url):
    with Guard(write_policy('allow = ["note"]'), store_url) as guard:
        guard.note = guard.tool(lambda text: text, name="note")
        yield guard


@pytest.fixture
def events(store_url, capsys):
    def read(after=None, status=0, store=store_url):
        """The events or, if it fails, the message."""
        capsys.readouterr()
        assert run(["events", "--store", store, *([] if after is None else ["--after", after])]) == status
        printed = capsys.readouterr()
        return printed.err if status else [json.loads(line) for line in printed.out.splitlines()]

    return read


def prune(guard):
    time.sleep(0.01)
    assert guard.store.prune(before=datetime.now(UTC))


def notes(events):
    return [it["data"]["args"]["text"] for it in events if it["kind"] == "call"]


@pytest.mark.both_stores
def test_every_entry_is_printed_and_each_cursor_gives_the_rest(guard, events, monkeypatch):
    monkeypatch.setattr(feed, "_PAGE", 2)
    assert events() == []
    large = "many words " * 5000
    with guard.run(session="s1", tenant="acme"):
        guard.note(large), guard.note("key 4111111111111111"), guard.note({"$date": b"x"})
    guard.store.halt()
    every = events()
    assert [it["kind"] for it in every] == ["policy", *["call", "end"] * 3, "halt"]
    assert notes(every)[::2] == [large, {"$date": "x"}] and "4111111111111111" not in repr(every)
    start, end = every[1:3]
    assert [start[name] for name in ("tool", "effect", "session", "tenant")] == [
        "note",
        "allow",
        "s1",
        "acme",
    ]
    assert (end["call"], end["data"]["status"]) == (start["call"], "ok")
    for n, event in enumerate(every):
        assert events(event["cursor"]) == every[n + 1 :]
    assert events(f"\ufeff{start['cursor']}\r\n") == every[2:]


@pytest.mark.parametrize("store_url", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True)
def test_an_entry_that_commits_late_is_not_missed(guard, events, monkeypatch):
    monkeypatch.setattr(feed, "_NEAR", 1)
    guard.note("first")
    written, may_commit = threading.Event(), threading.Event()

    def slow(tx):
        record.append(tx, "slow", {})
        tx.flush()
        written.set()
        may_commit.wait(30)

    writer = threading.Thread(target=guard.store._database.write, args=(slow,))
    writer.start()
    written.wait(30)
    guard.note("second"), guard.note("third")
    early = events()
    may_commit.set()
    writer.join()
    guard.note("fourth")
    late = events(early[-1]["cursor"])
    assert notes(early) == ["first", "second", "third"]
    assert [it["kind"] for it in late] == ["slow", "call", "end"] and late[0]["seq"] < early[-1]["seq"]


@pytest.mark.both_stores
def test_a_prune_matters_only_if_it_removes_what_was_not_read(guard, events):
    guard.note("read")
    cursor = events()[-1]["cursor"]
    prune(guard)
    guard.note("read later")
    later = events(cursor)
    assert notes(later) == ["read later"]
    guard.note("lost")
    prune(guard)
    guard.note("kept")
    message = events(later[-1]["cursor"], status=1)
    assert "a prune has removed entries that come after this cursor, 2 in all" in message
    assert notes(events(message.split()[-1])) == ["kept"]
    # A reader that begins now has lost nothing, also if it stops before the pruned stretch.
    first, *rest = events()
    assert first["kind"] == "policy" and events(first["cursor"]) == rest


def test_a_restore_is_noticed_even_after_the_record_has_grown_again(guard, events, store_url, tmp_path):
    guard.note("saved")
    saved, backup = events()[-1]["cursor"], str(tmp_path / "backup.db")
    assert run(["backup", backup, "--store", store_url]) == 0
    guard.note("rolled back")
    rolled_back = events()[-1]["cursor"]
    assert run(["restore", backup, "--store", store_url]) == run(["resume", "--store", store_url]) == 0
    guard.note("new")
    assert "restored from an earlier backup" in events(rolled_back, status=1)
    assert events(saved)[0]["kind"] == "restore" and notes(events(saved)) == ["new"]
    assert "is another store" in events(saved, status=1, store=str(tmp_path / "other.db"))


def test_a_cursor_outlasts_a_move(guard, events, store_url, postgres_url):
    guard.note("before")
    cursor = events()[-1]["cursor"]
    guard.note("after")
    assert run(["move", postgres_url, "--store", store_url]) == 0
    assert notes(events(cursor, store=postgres_url)) == ["after"]


def test_an_entry_that_was_deleted_by_hand_is_not_passed_over(guard, events):
    guard.note("one"), guard.note("two")
    guard.store._database.write(lambda tx: tx.run("DELETE FROM entries WHERE seq = 3"))
    assert "entry 3 of chain" in events(status=1)


@pytest.mark.parametrize("cursor", ["", "null", "17", "v1.0_main.1.1.abc", "v1.0" + "_a.1" * 50_000], ids=len)
def test_a_malformed_cursor_is_an_input_error(events, cursor):
    assert "is not a cursor" in events(cursor, status=2)


def test_a_follower_prints_each_entry_as_it_comes(guard, store_url):
    guard.note("old")
    command = [sys.executable, "-m", "sayso", "events", "--follow", "--store", store_url]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        try:
            assert notes(json.loads(follower.stdout.readline()) for _ in range(3)) == ["old"]
            guard.note("new")
            assert notes([json.loads(follower.stdout.readline())]) == ["new"]
        finally:
            follower.kill()
