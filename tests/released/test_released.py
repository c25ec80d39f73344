"""What a release offered, and what it stored, works in this version."""

import decimal
import gzip
import json
import runpy
import shutil
from pathlib import Path

import pytest
from released import write_store

from sayso import BudgetExceeded, Halted, InDoubt, RateLimited, Store
from sayso._store.schema import FORMAT
from sayso._store.tables import TABLES

HERE = Path(__file__).parent
formats = pytest.mark.parametrize("format", range(1, FORMAT + 1))

#: The fields of each listing's JSON lines. More may come; none may go.
JSON_FIELDS = {
    "check a": "effect reason rule",
    "pending": "id status time expires tool args cwd reason rules parts always"
    " run session agent user tenant answer",
    "standing": "id time tool args pattern rules policy session agent user tenant by",
    "halt --list": "scope name reason by time",
    "log": "id seq time tool args effect status reason rule rules policy approver result content"
    " error seconds usage run session agent user tenant roles cwd workspace details",
    "corrections": "schema correction_id timestamp scope from_decision to_decision reason applied_by actor_id"
    " action trace_id step evidence_refs metadata lifted",
    "sessions": "id status time updated agent user tenant task cwd model max_steps verify max_repairs"
    " final_text steps repairs",
    "settle": "id call time run tool args reason",
    "backtest empty.toml": "id time tool args was effect reason rule",
}


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(HERE.parents[1] / "scripts" / "reference.py"))


def test_nothing_public_has_gone(reference):
    pinned = (HERE / "surface.txt").read_text("utf-8").splitlines()
    assert len(pinned) > 500 and sorted(set(pinned) - set(reference["surface"]())) == []


def test_all_that_is_public_is_pinned_and_in_the_references(reference):
    stale = [path.name for path, text in reference["wanted"]() if path.read_text("utf-8") != text]
    assert stale == [], "run scripts/reference.py"


@pytest.fixture
def folder(format, tmp_path, monkeypatch):
    monkeypatch.setenv("SAYSO_KEY", write_store.KEY)
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "store.db").write_bytes(gzip.decompress((HERE / f"store-{format}.db.gz").read_bytes()))
    shutil.copy(HERE / f"checkpoint-{format}.txt", folder / "checkpoint.txt")
    return folder


@formats
def test_a_released_store_opens_whole(folder, format):
    guard, tools, ran = write_store.open_guard(folder)
    store = guard.store
    assert store.verify((folder / "checkpoint.txt").read_text()).ok
    tools_called = [call.tool for call in store.calls() if call.tenant != "format-2"]
    assert tools_called == ["refund", "crash", "report", *["publish"] * 3]
    with guard.run("run-1", tenant="acme", replay=True):
        assert tools["refund"](80) == write_store.Receipt(decimal.Decimal(80), "4111 1111 1111 1111")
        with pytest.raises(InDoubt):
            tools["crash"]()
    with guard.run(tenant="acme"), pytest.raises(BudgetExceeded):
        tools["refund"](21)
    with pytest.raises(RateLimited):
        tools["report"]()
    with guard.run(agent="halted"), pytest.raises(Halted):
        tools["refund"](1)
    with guard.run(agent="corrected"):
        assert "Too bold" in guard.decide("refund", {"amount": 1}).reason
    with guard.run(session="session-1"):
        assert guard.decide("send").rule.pattern == "send"
    assert not ran and tools["publish"]("approved") == "approved"
    assert [it.args["page"] for it in (*store.pending(), *store.standing())] == ["pending", "standing"]
    assert (store.session("session-1").status, len(list(store.messages("session-1")))) == ("complete", 1)
    assert store.content(next(store.calls(tool="report")).content["digest"]).value == "line\n" * 9000
    assert [it.name for it in (*store.tokens(), *store.secrets())] == ["viewer-1", "api"]
    assert store.verify().ok


@pytest.mark.parametrize("format", range(2, FORMAT + 1))
def test_what_format_2_added_opens_whole(folder):
    with write_store.open_guard_2(folder) as guard:
        calls = list(guard.store.calls(tenant="format-2"))
        assert [call.args for call in calls] == [{"messages": write_store.CONVERSATION}, {}, {}, {}]
        assert ["erased" in call.details for call in calls] == [False, False, True, True]
        for user, effect in (("kept", "allow"), ("erased", "ask")):
            with guard.run(tenant="format-2", user=user, session=user):
                assert guard.decide("mail", {"to": "ann@example.com"}).effect == effect


@formats
def test_a_released_store_gets_every_table(folder):
    sql = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with Store(folder / "store.db") as store:
        found = {name for (name,) in store._database.read(lambda tx: tx.rows(sql))}
    assert set(TABLES) - found == {"receipts"}, "a released format never changes; open the next"


@formats
def test_a_released_store_moves_to_postgresql(folder, postgres_url):
    moved = Store(folder / "store.db").move(postgres_url)
    assert moved > 10 and list(Store(postgres_url).calls()) == list(Store(folder / "store.db").calls())


@pytest.mark.parametrize("format", [1])
@pytest.mark.parametrize("command", JSON_FIELDS)
def test_listings_keep_their_json_fields(folder, command, capsys, monkeypatch):
    from sayso._cli.main import run

    write_store.open_guard(folder)
    (folder / "empty.toml").touch()
    monkeypatch.chdir(folder)
    monkeypatch.setattr("time.time", lambda: write_store.NOW)
    assert run([*command.split(), "--json", "--store", "store.db"]) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert set(JSON_FIELDS[command].split()) <= first.keys()
