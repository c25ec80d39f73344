import gzip
import os
import re
import shutil
import sqlite3
import stat
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from sayso import BudgetExceeded, Halted, Store

POLICY = 'default = "allow"\n[[limit]]\nmatch = "pay"\nper = "global"\ncalls = 3'


def kept_by(restored):
    return re.search(r"kept as (.*)", restored.stdout)[1]


def test_a_restore_keeps_the_old_store_says_what_is_lost_and_halts(make_guard, cli, tmp_path):
    guard = make_guard(POLICY)
    pay, backup = guard.tool(lambda: None, name="pay"), tmp_path / "backup.db"
    pay()
    for name in ("leaked", "good"):
        guard.store.add_token(name)
    assert "5 entries verifies" in cli("backup", backup).stdout
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    original = backup.read_bytes()
    pay(), pay()
    guard.store.revoke_token("leaked")
    guard.store.halt(tenant="acme")

    restored = cli("restore", backup)
    assert "Rolled back: 6 entries, with 2 calls, 1 change to a token." in restored.stdout
    with pytest.raises(Halted, match="restored from a backup"):
        pay()
    assert cli("resume").returncode == 0
    pay(), pay()
    with pytest.raises(BudgetExceeded):
        pay()
    assert [token.name for token in guard.store.tokens()] == ["good"]
    assert [halt.name for halt in guard.store.halts()] == ["acme"] and guard.store.verify().ok
    old = Store(kept_by(restored))
    assert [call.status for call in old.calls()] == ["ok"] * 3 and old.verify().ok
    assert backup.read_bytes() == original
    assert sorted(os.listdir(tmp_path)) == ["backup.db", "project", "state"]


def test_under_load_every_call_that_ran_is_in_the_kept_store_and_none_runs_after(make_guard, cli, tmp_path):
    ran, stop = [], threading.Event()

    def agent(work):
        while not stop.wait(0.002):
            with suppress(Halted):
                work()

    tools = [make_guard(POLICY).tool(lambda: ran.append(1), name="work") for _ in range(2)]
    tools[0]()
    agents = [threading.Thread(target=agent, args=[tool]) for tool in tools]
    for thread in agents:
        thread.start()
    try:
        assert cli("backup", tmp_path / "backup.db").returncode == 0
        restored = cli("restore", tmp_path / "backup.db")
        assert cli("verify").returncode == 0
    finally:
        stop.set()
        for thread in agents:
            thread.join()
    old = Store(shutil.copy(kept_by(restored), tmp_path / "kept.db"))
    assert len(list(old.calls())) == len(ran) and old.verify().ok


@pytest.mark.parametrize("fate", ["corrupt", "gone"])
def test_a_store_that_is_lost_is_restored(cli, store_url, tmp_path, fate):
    with Store(store_url) as store:
        store.set_secret("api", "a-long-enough-value")
    assert "Keep a copy of" in cli("backup", tmp_path / "backup.db").stdout
    Path(store_url).write_bytes(b"junk" * 999) if fate == "corrupt" else os.unlink(store_url)
    restored = cli("restore", tmp_path / "backup.db", env={"SAYSO_KEY": "k" * 32})
    assert "Whatever came after the backup is rolled back" in restored.stdout
    assert "under another key" in restored.stdout
    assert [secret.name for secret in Store(store_url).secrets()] == ["api"]
    assert fate == "gone" or Path(kept_by(restored)).read_bytes() == b"junk" * 999


def test_what_is_no_sound_backup_changes_nothing(cli, store_url, tmp_path):
    changed = tmp_path / "changed.db"
    assert cli("backup", changed).returncode == 2
    with Store(store_url) as store:
        store.halt(tool="one")
    assert cli("backup", changed).returncode == 0
    assert "exists already" in cli("backup", changed).stderr
    assert "can't be written" in cli("backup", tmp_path / "nowhere" / "copy.db").stderr
    (tmp_path / "cut.db").write_bytes(changed.read_bytes()[:9000])
    (tmp_path / "empty.db").touch()
    (tmp_path / "text.db").write_text("hello")
    for name, sql in {"changed.db": "UPDATE entries SET body = '{}'", "app.db": "CREATE TABLE t (a)"}.items():
        with closing(sqlite3.connect(tmp_path / name)) as connection, connection:
            connection.execute(sql)
    before = Path(store_url).read_bytes()
    for name in ("changed.db", "cut.db", "empty.db", "text.db", "app.db", "absent.db", store_url):
        refused = cli("restore", tmp_path / name)
        assert refused.returncode and refused.stderr.startswith("sayso: "), name
        assert "restore it from a backup" not in refused.stderr, name
    assert Path(store_url).read_bytes() == before


def test_a_restore_warns_when_it_undoes_an_erasure(make_guard, cli, tmp_path):
    guard = make_guard(POLICY)
    with guard.run(user="ann"):
        guard.tool(lambda text: None, name="note")("private")
    cli("backup", tmp_path / "backup.db")
    guard.store.erase_subject(user="ann")
    assert "Erased content may be back" in cli("restore", tmp_path / "backup.db").stdout


def test_a_backup_leaves_an_older_store_and_its_copy_in_their_format(cli, tmp_path):
    old, backup = tmp_path / "old.db", tmp_path / "backup.db"
    old.write_bytes(gzip.decompress((Path(__file__).parents[1] / "released/store-1.db.gz").read_bytes()))
    assert "verifies" in cli("backup", backup, "--store", old).stdout
    for path in (old, backup):
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("SELECT value FROM meta WHERE name = 'format'").fetchall() == [("1",)]


def test_on_postgresql_they_name_its_own_tools(cli, postgres_url):
    assert "pg_dump" in cli("backup", "copy", "--store", postgres_url).stderr
    assert "pg_restore" in cli("restore", "copy", "--store", postgres_url).stderr
