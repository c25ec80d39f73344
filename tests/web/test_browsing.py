"""The summaries and the paged search, against a plain reading of the record."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import Store
from sayso._model.call import Scope
from sayso._model.digest import new_id
from sayso._store import browsing, record, rollups

START = 1_700_000_000


def add_call(tx, tool="pay", effect="allow", note="", **scope):
    record.append(
        tx, "call", {"args": {"note": note}}, call=new_id(), tool=tool, effect=effect, scope=Scope(**scope)
    )


def fold(database):
    while not rollups.fold(database):
        pass


def total(database):
    return sum(sum(row[1:]) for row in database.read(rollups.over_time, None, 0))


def all_pages(read):
    found, before = [], browsing.END
    while before is not None:
        page, before = read(before)
        found += page
    return found


@pytest.mark.both_stores
def test_searches_and_counts_agree_with_the_record(store_url):
    store, chance = Store(store_url), random.Random(1)
    database = store._database
    choices = {
        "tool": ["pay", "a.get", "a_get"],
        "effect": ["allow", "ask", "deny"],
        "tenant": ["acme", "globex", None],
        "agent": ["rare", *["bot"] * 60],
        "user": ["ann", None],
        "session": [*"abcdefg", None],
    }

    def some(tx):
        for _ in range(100):
            note = chance.choice(['50%_"off"', "Café", "50 off", *"x" * 20])
            add_call(tx, note=note, **{name: chance.choice(values) for name, values in choices.items()})

    for n in range(26):
        # A clock can step back.
        database.clock = lambda n=n: START + 1500 * (n if n != 20 else 2)
        database.write(some)
        if n in (0, 1, 2):
            fold(database)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(fold, [database] * 3))
    calls = list(store.calls())[::-1]
    tests = {
        "text": lambda call, text: text.casefold() in call.args["note"].casefold(),
        "since": lambda call, at: call.time.timestamp() >= at,
        "until": lambda call, at: call.time.timestamp() <= at,
        "tool": lambda call, tool: call.tool.startswith(tool.rstrip("*")),
    }
    asked = {**choices, "tool": ["pay", "a_*"], "agent": ["rare", "bot"], "text": ['%_"O', "CAFÉ", "note"]}
    asked.update(since=[START + 3000, START + 30_000], until=[START + 3000, START - 9000])
    for n in range(30):
        given = {name: chance.choice(asked[name]) for name in chance.sample(sorted(asked), 1 + n % 3)}
        expected = [
            call.id
            for call in calls
            if all(
                value is None or (tests[name](call, value) if name in tests else getattr(call, name) == value)
                for name, value in given.items()
            )
        ]
        for indexed in (True, False):
            found = all_pages(
                lambda at, it=given, by=indexed: database.read(browsing.search, it, at, 150, by)
            )
            assert [call.id for call in found] == expected, given
    assert total(database) == len(calls)
    own = [call for call in calls if call.tenant == "acme" and call.session]
    sessions = all_pages(lambda before: database.read(browsing.sessions, "acme", before, 3))
    assert [it.id for it in sessions] == list(dict.fromkeys(call.session for call in own))
    assert {it.id: it.denied for it in sessions} == Counter(it.session for it in own if it.effect == "deny")

    def stretch(before):
        timeline = database.read(browsing.timeline, "acme", "a", before, None, 20)
        return timeline.entries[::-1], timeline.earlier

    assert [it.story.call.id for it in all_pages(stretch)] == [call.id for call in own if call.session == "a"]
    store.close()


def test_an_entry_that_commits_after_later_ones_is_still_counted_once(postgres_url):
    with Store(postgres_url) as store, ThreadPoolExecutor() as threads:
        database, appended, go_on = store._database, threading.Event(), threading.Event()

        def slow(tx):
            add_call(tx, agent="late")
            tx.rows("SELECT 1")
            appended.set()
            go_on.wait(7)

        database.write(add_call)
        late = threads.submit(database.write, slow)
        appended.wait(20)
        database.write(lambda tx: [add_call(tx) for _ in range(600)])
        fold(database)
        assert total(database) == 601
        go_on.set()
        late.result()
        fold(database)
        assert total(database) == 602
        assert len(database.read(browsing.search, {"agent": "late"}, browsing.END, 5, True)[0]) == 1
