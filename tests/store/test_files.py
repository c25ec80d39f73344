"""What people do to a SQLite store's files, and how they name a store."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from sayso import Denied, Guard, Halted, InputError, Store
from sayso._store import sqlite

ALLOW = 'default = "allow"'


@pytest.fixture
def path(store_url):
    return Path(store_url)


@pytest.fixture
def busy(monkeypatch):
    """No connection counts as idle, however slow the machine."""
    monkeypatch.setattr(sqlite, "IDLE", 600)


def remove(path, *endings):
    for ending in endings:
        os.unlink(f"{path}{ending}")


CHANGES = {
    "deleted": lambda path, other: remove(path, ""),
    "deleted with its log": lambda path, other: remove(path, "", "-wal", "-shm"),
    "its folder deleted": lambda path, other: shutil.rmtree(path.parent),
    "its folder moved": lambda path, other: path.parent.rename(other.with_name("elsewhere")),
    "moved": lambda path, other: path.rename(other.with_name("moved.db")),
    "replaced": lambda path, other: other.replace(path),
    "overwritten": lambda path, other: shutil.copy(other, path),
    "emptied": lambda path, other: os.truncate(path, 0),
}


@pytest.mark.parametrize("first", ["the halt", "a call"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_running_guard_follows_the_path(make_guard, cli, path, tmp_path, caplog, busy, change, first):
    with Store(other := tmp_path / "other.db") as store:
        store.halt(tool="unrelated")
    guard, ran = make_guard(ALLOW), []
    work = guard.tool(lambda: ran.append(1), name="work")
    work()
    CHANGES[change](path, other)
    if first == "a call":
        work()
    assert cli("halt").returncode == 0
    for _ in range(3):
        with pytest.raises(Halted):
            work()
    assert caplog.text.count("changed: it was deleted, moved or replaced") == 1
    guard.close()
    with Store(path) as store:
        assert [call.status for call in store.calls()] == ["ok"] * (len(ran) - 1) + ["refused"] * 3
        assert store.verify().ok
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT count(*) FROM entries WHERE kind = 'policy'").fetchall() == [(1,)]
    if change == "moved":
        assert [call.status for call in Store(tmp_path / "moved.db").calls()] == ["ok"]


def test_a_link_that_is_pointed_elsewhere_is_followed(write_policy, tmp_path):
    Store(tmp_path / "b.db").halt()
    (link := tmp_path / "link.db").symlink_to("a.db")
    work = Guard(write_policy(ALLOW), link).tool(lambda: None, name="work")
    work()
    link.unlink()
    link.symlink_to("b.db")
    with pytest.raises(Halted):
        work()


def test_another_programs_checkpoint_is_no_change(make_guard, path, caplog, busy):
    guard = make_guard(ALLOW)
    work = guard.tool(lambda: None, name="work")
    for mode in ("PASSIVE", "TRUNCATE"):
        work()
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(f"PRAGMA wal_checkpoint({mode})")
        work()
        Store(path).halt(tool="other")
    assert len(list(Store(path).calls())) == 4 and not caplog.text


def test_an_idle_guards_store_is_whole_in_one_file(make_guard, path, tmp_path, caplog):
    work = make_guard(ALLOW).tool(lambda: None, name="work")
    work()
    deadline = time.monotonic() + 20
    while os.path.exists(f"{path}-wal"):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert len(list(Store(shutil.copy(path, tmp_path / "copy.db")).calls())) == 1
    work()
    assert not caplog.text


def killed_after_halting(path):
    code = "import os, sys, sayso; s = sayso.Store(sys.argv[1]); s.halt('last words'); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert os.path.getsize(f"{path}-wal")


def test_a_killed_processs_log_is_kept_in_a_copy_and_refused_beside_another_store(make_guard, path, tmp_path):
    with Store(other := tmp_path / "other.db") as store:
        store.pending()
    killed_after_halting(path)
    copy = shutil.copytree(path.parent, tmp_path / "copy")
    assert Store(copy / path.name).halts()[0].reason == "last words"
    shutil.copy(other, path)
    work = make_guard(ALLOW).tool(lambda: "ran", name="work")
    with pytest.raises(Denied, match="-wal would corrupt it; delete that file"):
        work()
    remove(path, "-wal")
    assert work() == "ran"


@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")])
def test_a_store_in_a_read_only_folder_is_read(path, left):
    killed_after_halting(path)
    if not left:
        Store(path).halts()
    elif "-shm" not in left:
        remove(path, "-shm")
    # Root can write anywhere, so the reader gives that up once it has imported sayso.
    code = """if True:
        import os, sys
        from sayso import Store, StoreError
        os.geteuid() or os.setuid(65534)
        store = Store(sys.argv[1])
        print(store.verify().entries, store.halts()[0].reason, list(store.calls()))
        try:
            store.resume()
        except StoreError as error:
            print(error)
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(shutil.copytree(path.parent, name, dirs_exist_ok=True))
        before = sorted(folder.rglob("*"))
        for each in (*before, folder):
            each.chmod(0o555 if each.is_dir() else 0o444)
        done = subprocess.run(
            [sys.executable, "-c", code, folder / path.name], capture_output=True, text=True
        )
        assert done.stdout.startswith("1 last words []\n") and "is read-only" in done.stdout, done.stderr
        assert sorted(folder.rglob("*")) == before


def test_commits_ask_macos_for_a_full_sync(path):
    assert Store(path)._database.read(lambda tx: tx.rows("PRAGMA fullfsync")) == [(1,)]


@pytest.mark.parametrize(
    "address",
    [
        "host=db dbname=a password=s3cr",
        "password = s3cr host=/run/postgresql sslrootcert=file://x",
        "Server=db;Database=a;Password=s3cr",
        "service=agents",
        "SAYSO_STORE=postgresql://me:s3cr@db/a",
        " postgresql://me:s3cr@db/a",
        "'postgresql://me:s3cr@db/a'",
        "PostgreSQL://me:s3cr@db/a",
        "postgresql+psycopg://me:s3cr@db/a",
        "jdbc:postgresql://db/a?password=s3cr",
        Path("postgresql://me:s3cr@db/a"),
        "postgres//db/a",
        "postgres:db",
        "me:s3cr@db/a",
        "me@db.internal/a",
        "db.internal:5432/a",
        "sqlite:store.db",
        "$DATABASE_URL",
    ],
)
def test_a_mistyped_address_never_becomes_a_file(address):
    with pytest.raises(InputError, match="postgresql://") as error:
        Store(address)
    assert "s3cr" not in str(error.value)


@pytest.mark.parametrize("name", ["./host=db", "postgres.db", "run=3/at 12:30 #1?%41.db", "me@work.db"])
def test_an_odd_name_is_still_a_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Store(name).halt()
    assert (tmp_path / name).stat().st_size
