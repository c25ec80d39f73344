import itertools
import random
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import sayso
from sayso._model.digest import digest
from sayso._store import gaps, prune, record, verify

pytestmark = pytest.mark.both_stores

ALLOW = 'default = "allow"\n'
DAY = 86400
START = 1_700_000_000


def day(number):
    return datetime.fromtimestamp(START + number * DAY, UTC)


def on_day(guard, number):
    guard.store._database.clock = lambda: START + number * DAY


def sql(guard, text, *values):
    return guard.store._database.write(
        lambda tx: (tx.rows if "SELECT" in text[:6] else tx.run)(text, *values)
    )


def make_calls(guard, days):
    tool = guard.tool(lambda day: day, name="tool")
    for number in days:
        on_day(guard, number)
        tool(number)


def days_left(guard):
    return [call.args["day"] for call in guard.store.calls(tool="tool")]


@pytest.fixture
def guard(make_guard, monkeypatch):
    monkeypatch.setattr(prune, "BATCH", 5)
    return make_guard(ALLOW)


def rewrite(guard):
    """Change the first call, and mend every hash."""
    sql(guard, "UPDATE entries SET body = replace(body, '\"day\":0', '\"day\":9') WHERE kind = 'call'")
    heads = {}
    for seq, body, *columns in sql(guard, f"SELECT seq, body, {record.COLUMNS} FROM entries ORDER BY seq"):
        columns[-1] = digest(body.encode())
        head = heads[columns[0]] = record.link(heads.get(columns[0], ""), columns)
        sql(guard, "UPDATE entries SET digest = ?, hash = ? WHERE seq = ?", columns[-1], head, seq)
        sql(guard, "UPDATE chains SET hash = ? WHERE name = ?", head, columns[0])


def test_old_entries_go_on_the_record_and_the_rest_verifies(guard):
    make_calls(guard, range(10))
    assert guard.store.prune(day(6), by="ann") == 12
    assert days_left(guard) == [6, 7, 8, 9] and guard.store.verify()
    assert all(
        '"by":"ann"' in body for (body,) in sql(guard, "SELECT body FROM entries WHERE kind = 'prune'")
    )
    assert len(sql(guard, "SELECT 1 FROM gaps")) == 1
    guard.store.prune(day(99))
    make_calls(guard, [100])
    assert days_left(guard) == [100] and guard.store.verify()
    assert len(sql(guard, "SELECT 1 FROM entries WHERE kind = 'policy'")) == 1


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("with_a_gap", [False, True])
def test_a_removed_prefix_that_no_prune_accounts_for_is_damage(guard, pruned, with_a_gap):
    make_calls(guard, range(6))
    if pruned:
        guard.store.prune(day(2))
    first = sql(guard, "SELECT seq, chain, n, hash FROM entries ORDER BY seq LIMIT 3")
    if with_a_gap:
        guard.store._database.write(gaps.cut, first)
    sql(guard, "DELETE FROM entries WHERE seq <= ?", first[-1][0])
    assert "removed" in guard.store.verify().problem
    with pytest.raises(sayso.StoreError, match="hide damage"):
        guard.store.prune(day(99))


def test_open_calls_and_steps_in_doubt_stay_and_pruned_steps_refuse(guard):
    runs = []
    pay = guard.tool(lambda: runs.append(1), name="pay", idempotent=True)

    @guard.tool
    def stream():
        yield 1

    @guard.tool
    def mail(to):
        raise KeyboardInterrupt

    on_day(guard, 0)
    next(still_open := stream())
    with guard.run("r", replay=True):
        pay()
        with pytest.raises(KeyboardInterrupt):
            mail("ann")
    make_calls(guard, [1, 5])
    guard.store.prune(day(4))
    assert [call.tool for call in guard.store.calls()] == ["stream", "mail", "tool"]
    assert [step.args for step in guard.store.in_doubt()] == [{"to": "ann"}]
    still_open.close()
    guard.store.prune(day(4))
    assert next(guard.store.calls()).status == "cancelled"
    with guard.run("r", replay=True), pytest.raises(sayso.InDoubt, match="pruned"):
        pay()
    assert runs == [1] and guard.store.verify()


def test_an_open_session_keeps_its_messages(guard):
    on_day(guard, 0)
    with guard.session("s", task="Mend it") as session:
        session.add_message("user", "hello")
        guard.store.prune(day(9))
        assert guard.store.messages("s")[-1]["content"] == "hello"


@pytest.mark.parametrize("window", ["", 'window = "30d"'])
def test_no_limit_forgets_what_it_still_counts(make_guard, monkeypatch, window):
    monkeypatch.setattr(prune, "BATCH", 3)
    guard = make_guard(f'{ALLOW}[[limit]]\nmatch = "tool"\nper = "global"\ncalls = 12\n{window}')
    make_calls(guard, range(12))
    guard.store.prune(day(99))
    assert days_left(guard) == []
    with pytest.raises(sayso.BudgetExceeded):
        make_calls(guard, [13])
    on_day(guard, 60)
    guard.store.prune(day(50))
    assert sql(guard, "SELECT n FROM charges") == []


def test_live_calls_and_verifying_go_on_during_a_prune(guard, make_guard, monkeypatch):
    make_calls(guard, [0] * 20)
    other = make_guard(ALLOW)

    def between_batches(seconds):
        make_calls(other, [2])
        assert other.store.verify()

    monkeypatch.setattr(prune, "time", SimpleNamespace(sleep=between_batches))
    guard.store.prune(day(1))
    kinds = [kind for (kind,) in sql(guard, "SELECT kind FROM entries ORDER BY seq")]
    assert set(days_left(guard)) == {2} and kinds[kinds.index("prune") :].count("call") > 1


def test_a_check_that_a_prune_overtakes_looks_again_and_only_delays_the_next_prune(guard, monkeypatch):
    make_calls(guard, range(4))
    removed, page, pages = [], verify._page, itertools.count()
    first, second = (
        threading.Thread(target=lambda n=n: removed.append(guard.store.prune(day(n)))) for n in (1, 2)
    )
    read = guard.store._database.read

    def overtaken(work, *args):
        if work is page and threading.current_thread() is threading.main_thread():
            pruning = {0: first, 1: second}.get(next(pages))
            if pruning:
                pruning.start()
                pruning.join(30 if pruning is first else 0.3)
        return read(work, *args)

    monkeypatch.setattr(guard.store._database, "read", overtaken)
    assert guard.store.verify()
    second.join()
    assert len(removed) == 2 and days_left(guard) == [2, 3]


def test_an_entry_that_is_committed_while_verifying_is_not_damage(postgres_url, monkeypatch):
    slow, quick = sayso.Store(postgres_url), sayso.Store(postgres_url)
    quick.halt()
    written, go = threading.Event(), threading.Event()

    def write(tx):
        record.append(tx, "note", {})
        tx.flush()
        written.set()
        go.wait(30)

    def page_after_the_commit(tx, after, page=verify._page):
        go.set()
        writer.join()
        return page(tx, after)

    (writer := threading.Thread(target=slow._database.write, args=(write,))).start()
    assert written.wait(30)
    quick.resume()
    monkeypatch.setattr(verify, "_page", page_after_the_commit)
    assert [(it.problem, it.entries) for it in (quick.verify(), quick.verify())] == [(None, 2), (None, 3)]
    slow.close(), quick.close()


def test_a_prune_that_is_cut_off_leaves_a_sound_record(guard, monkeypatch):
    make_calls(guard, range(10))
    append, count = record.append, itertools.count()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(record, "append", lambda *args: (append(*args), 1 / (2 - next(count))))
        guard.store.prune(day(9))
    assert guard.store.verify() and 1 < len(days_left(guard)) < 10
    guard.store.prune(day(9))
    assert guard.store.verify() and days_left(guard) == [9]


def test_checkpoints_hold_through_any_order_of_calls_and_prunes(guard):
    chance, checkpoints, streams = random.Random(7), [guard.store.checkpoint()], []

    @guard.tool
    def stream():
        yield 1

    for number in range(80):
        make_calls(guard, [number])
        match chance.randrange(6):
            case 0:
                checkpoints.append(guard.store.checkpoint())
            case 1:
                streams.append(stream())
                next(streams[-1])
            case 2 if streams:
                streams.pop(chance.randrange(len(streams))).close()
            case 3:
                guard.store.prune(day(number - chance.randrange(-1, 9)))
                assert guard.store.verify("\n".join(checkpoints)).problem is None


def test_a_checkpoint_shows_truncation(guard):
    make_calls(guard, range(3))
    checkpoint = guard.store.checkpoint()
    (last, *_), (_, chain, n, head) = sql(
        guard, "SELECT seq, chain, n, hash FROM entries ORDER BY 1 DESC LIMIT 2"
    )
    sql(guard, "DELETE FROM entries WHERE seq = ?", last)
    sql(guard, "UPDATE chains SET n = ?, hash = ? WHERE name = ?", n, head, chain)
    assert guard.store.verify() and "cut short" in guard.store.verify(checkpoint).problem


def test_a_checkpoint_shows_a_full_rewrite_even_after_a_prune(guard):
    make_calls(guard, range(3))
    checkpoint = guard.store.checkpoint()
    make_calls(guard, range(3, 6))
    rewrite(guard)
    for _ in range(2):
        assert guard.store.verify() and "rewritten" in guard.store.verify(checkpoint).problem
        guard.store.prune(day(5))


def test_from_the_command_line(guard, cli, tmp_path):
    make_calls(guard, range(3))
    checkpoint, file = cli("verify", "--checkpoint").stdout, tmp_path / "checkpoints"
    assert cli("prune").returncode == cli("prune", "--before", "soon").returncode == 2
    assert "Pruned 6 entries" in cli("prune", "--before", "30d").stdout
    file.write_text(f"\n{checkpoint}\n{checkpoint}", encoding="utf-16", newline="\r\n")
    assert cli("verify", "--against", file).returncode == 0
    assert cli("verify", "--against", "-", "--store", tmp_path / "new.db", input=checkpoint).returncode == 1


@pytest.mark.parametrize(
    "text", ["", "x", "[]", '{"checkpoint":1}', '{"checkpoint":1,"chains":{"a":[1,"0"]}}']
)
def test_a_malformed_checkpoint_is_an_error_not_a_pass(guard, text):
    with pytest.raises(sayso.InputError):
        guard.store.verify(text)


@pytest.mark.parametrize(("more", "left"), [("", 1), ('[[limit]]\nper = "run"\ncalls = 1', 8)])
def test_idle_meters_go_unless_a_limit_counts_them_for_good(make_guard, monkeypatch, more, left):
    monkeypatch.setattr(prune, "BATCH", 3)
    guard = make_guard(f'{ALLOW}[[limit]]\nper = "run"\ncalls = 1\nwindow = "2d"\n{more}')
    for number in (*range(7), 20):
        with guard.run(f"r{number}"):
            make_calls(guard, [number])
    guard.store.prune(day(99))
    assert len(sql(guard, "SELECT id FROM meters")) == left
    with guard.run("r20"), pytest.raises(sayso.BudgetExceeded):
        make_calls(guard, [20])


def test_a_meter_stays_while_an_open_call_has_reserved_on_it(make_guard):
    guard = make_guard(f'{ALLOW}[[limit]]\nseconds = 100\nestimate = 10\nwindow = "1d"')

    @guard.tool
    def slow():
        on_day(guard, 5)
        guard.store.prune(day(4))
        return sql(guard, "SELECT id FROM meters")

    on_day(guard, 0)
    assert len(slow()) == 1
    guard.store.prune(day(4))
    assert sql(guard, "SELECT id FROM meters") == []
