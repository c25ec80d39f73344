"""What a halt, and a store that someone else has locked, do to a running proxy."""

import fcntl
import sqlite3
from contextlib import closing, contextmanager

import pytest

POLICY = 'default = "allow"'


def test_a_halt_covers_resources_and_prompts(puppet, store):
    wire = puppet(POLICY).shake_hands()
    store.halt()
    for method in ("resources/read", "prompts/get", "completion/complete"):
        assert "halted" in wire.ask(method)["error"]["message"] and wire.heard(method) == []
    assert "result" in wire.ask("resources/list")
    assert [call.status for call in store.calls()] == ["refused"] * 3
    store.resume()
    assert "result" in wire.ask("resources/read")


@contextmanager
def held_by_sayso(path):
    with open(f"{path}-files/lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def held_by_another_program(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("held", [held_by_sayso, held_by_another_program])
def test_a_locked_store_holds_up_only_calls_and_they_can_be_cancelled(puppet, store_url, held):
    wire = puppet(POLICY).shake_hands()
    for _ in range(20):
        wire.call("act")
    with held(store_url):
        for id in (1, 2):
            wire.send(id=id, method="tools/call", params={"name": "act", "arguments": {"n": id}})
            assert wire.is_quiet()
        wire.send(method="notifications/cancelled", params={"requestId": 1})
        assert wire.is_quiet()
    assert not (reply := wire.read())["result"].get("isError") and reply["id"] == 2
    assert wire.is_quiet() and [call["params"]["arguments"] for call in wire.heard()[20:]] == [{"n": 2}]
