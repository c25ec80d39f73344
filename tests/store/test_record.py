import datetime
import multiprocessing

import pytest

from sayso import Denied, InputError

pytestmark = pytest.mark.both_stores

ALL = 'default = "allow"\ndeny = ["never"]'


def sql(guard, *statements):
    guard.store._database.write(lambda tx: [tx.run(statement) for statement in statements])


def entries(guard, columns):
    return guard.store._database.read(lambda tx: tx.rows(f"SELECT {columns} FROM entries ORDER BY seq"))


@pytest.fixture
def busy(make_guard):
    guard = make_guard(ALL)
    for n in range(6):
        with guard.run(session=f"s{n % 2}", tenant="acme"):
            guard.tool(lambda n: n, name="get_a" if n < 4 else "getxb")(n)
    return guard


def test_calls_are_filtered_and_a_limit_keeps_the_last(busy):
    def results(**filters):
        return [call.result for call in busy.store.calls(**filters)]

    assert results(session="s1") == [1, 3, 5]
    assert results(tool="get_*") == [0, 1, 2, 3]
    assert results(session="s0", limit=2) == [2, 4]
    assert results(limit=0) == results(tenant="other") == results(effect="deny") == []
    assert results(since="1h", until=datetime.datetime.now() + datetime.timedelta(hours=1)) == list(range(6))
    assert results(until="2001-01-01") == []


@pytest.mark.parametrize("filters", [{"limit": -1}, {"limit": 1.5}, {"since": "soon"}, {"effect": "maybe"}])
def test_a_bad_filter_is_refused_by_name(busy, filters):
    with pytest.raises(InputError, match=next(iter(filters))):
        busy.store.calls(**filters)


def test_a_running_call_is_listed_as_open(make_guard):
    guard = make_guard(ALL)
    assert guard.tool(lambda: [call.status for call in guard.store.calls(open=True)], name="look")() == [
        "open"
    ]
    assert not list(guard.store.calls(open=True))


def test_each_policys_text_is_recorded_once(make_guard):
    for text in (ALL, ALL, ALL + "\n# edited"):
        guard = make_guard(text)
        with pytest.raises(Denied):
            guard.tool(lambda: None, name="never")()
    texts = [body for kind, body in entries(guard, "kind, body") if kind == "policy"]
    assert ["# edited" in text for text in texts] == [False, True]


@pytest.mark.parametrize(
    "change",
    ["body = '{}'", "tool = 'x'", "effect = 'deny'", "at = 5", "session = 'x'", "kind = 'x'", "hash = 'x'"],
)
def test_verify_names_the_first_changed_entry(busy, cli, change):
    assert cli("verify").returncode == 0
    seq = entries(busy, "seq")[3][0]
    sql(busy, f"UPDATE entries SET {change} WHERE seq >= {seq}")
    result = cli("verify")
    assert result.returncode == 1 and f"(seq {seq}) was changed" in result.stdout


@pytest.mark.parametrize("index", [0, 5, -1])
def test_verify_sees_a_removed_entry(busy, index):
    seq, n = entries(busy, "seq, n")[index]
    sql(busy, f"DELETE FROM entries WHERE seq = {seq}")
    assert f"entry {n} of" in busy.store.verify().problem and "removed" in busy.store.verify().problem


def test_verify_sees_a_moved_entry(busy):
    sql(busy, f"UPDATE entries SET seq = 1000 WHERE seq = {entries(busy, 'seq')[3][0]}")
    assert "moved" in busy.store.verify().problem


def test_a_forked_child_and_its_parent_share_the_record(make_guard):
    guard = make_guard(ALL)
    work = guard.tool(lambda: 1, name="work")

    def many():
        for _ in range(30):
            work()

    work()
    children = [multiprocessing.get_context("fork").Process(target=many) for _ in range(3)]
    for child in children:
        child.start()
    many()
    for child in children:
        child.join()
    assert len(list(guard.store.calls())) == 121 and guard.store.verify().ok
