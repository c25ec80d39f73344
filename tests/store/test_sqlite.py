import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from sayso import Denied, Guard, Store, StoreError
from sayso._store import schema, sqlite

pytestmark = pytest.mark.both_stores


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "store.db"


@pytest.fixture
def work(write_policy, path):
    """A tool on a store that has been used and closed. `work.ran` counts its later runs."""
    guard, ran = Guard(write_policy('default = "allow"'), path), []
    tool = guard.tool(lambda text="": ran.append(1), name="work")
    tool()
    guard.close()
    ran.clear()
    tool.ran, tool.guard = ran, guard
    return tool


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_the_store_is_private(work, path):
    work()
    assert len(list(path.parent.iterdir())) >= 4
    assert [
        file for file in (path.parent, *path.parent.rglob("*")) if stat.S_IMODE(file.stat().st_mode) & 0o77
    ] == []


def test_a_locked_store_blocks_the_call_and_recovers(work, path, monkeypatch):
    monkeypatch.setattr(sqlite, "TIMEOUT", 0.1)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Denied, match="locked"):
            work()
    assert not work.ran
    work()
    assert work.ran


def test_a_full_store_blocks_the_call(work):
    work.guard.store._database.read(lambda tx: tx.rows("PRAGMA max_page_count = 1"))
    with pytest.raises(Denied, match="full"):
        work("x" * 100_000)
    assert not work.ran and work.guard.store.verify().ok


def test_a_corrupt_store_blocks_the_call_and_is_left_as_it_is(work, path):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(Denied, match="corrupt"):
        work()
    assert not work.ran and path.read_bytes() == b"not a database" * 100


def test_a_newer_store_blocks_the_call(work, path):
    execute(path, "UPDATE meta SET value = '99' WHERE name = 'format'")
    with pytest.raises(Denied, match=r"format 99, newer.*upgrade sayso"):
        work()


def test_another_programs_database_is_left_alone(tmp_path):
    execute(tmp_path / "app.db", "CREATE TABLE orders (id)")
    with pytest.raises(StoreError, match="another program"):
        Store(tmp_path / "app.db").pending()
    assert execute(tmp_path / "app.db", "SELECT name FROM sqlite_master") == [("orders",)]


def test_observing_runs_the_call_even_with_the_store_down(write_policy, tmp_path, caplog):
    (tmp_path / "bad.db").write_bytes(b"junk" * 100)
    guard = Guard(write_policy('mode = "observe"'), tmp_path / "bad.db")
    assert guard.tool(lambda: "ran", name="work")() == "ran" and "unrecorded" in caplog.text


def test_the_caller_gets_the_result_when_the_end_cannot_be_recorded(work, path, caplog):
    def break_store():
        execute(path, "DROP TABLE open_calls")
        return "result"

    assert work.guard.tool(break_store)() == "result" and "could not be recorded" in caplog.text


@pytest.mark.parametrize("broken", [False, True])
def test_a_migration_applies_whole_or_not_at_all(work, path, tmp_path, monkeypatch, broken):
    folder, current = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations"), schema.FORMAT
    (folder / str(current + 1)).mkdir()
    (folder / str(current + 1) / "a.sql").write_text("CREATE TABLE later (id TEXT);" + "nonsense;" * broken)
    monkeypatch.setattr(schema, "MIGRATIONS", str(folder))
    monkeypatch.setattr(schema, "FORMAT", current + 1)
    if broken:
        with pytest.raises(Denied):
            work()
    else:
        assert len(list(work.guard.store.calls())) == 1 and work.guard.store.verify().ok
    assert execute(path, "SELECT value FROM meta WHERE name = 'format'") == [(str(current + (not broken)),)]
    assert bool(execute(path, "SELECT 1 FROM sqlite_master WHERE name = 'later'")) != broken
