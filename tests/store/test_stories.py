"""The console's summaries tell the same stories as a plain reading of the record."""

import gzip
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest

from sayso import Guard, Refused, Store
from sayso._store import browsing, rollups, stories, story_search

POLICY = """
default = "ask"
allow = ["free"]
deny = ["never"]

[[limit]]
match = "scarce"
calls = 3
"""


def fold(database):
    while not rollups.fold(database):
        pass


def listed(database, **filters):
    found, before = database.read(story_search.search, filters, browsing.END, 10_000, True)
    quickly = database.read(story_search.count_quickly, filters, browsing.END, 10_000)
    assert before is None and quickly in (None, (len(found), None)), filters
    return [(it.call.id, it.outcome) for it in reversed(found)]


def totals(database):
    return [sum(column) for column in zip(*database.read(rollups.over_time, None, 0), strict=True)][1:]


@pytest.mark.both_stores
def test_the_summaries_agree_with_the_record_whenever_they_are_made(store_url, write_policy):
    guard, chance = Guard(write_policy(POLICY), store_url, approver="queue"), random.Random(3)
    store, now = guard.store, time.time() - 40 * 86400
    database = store._database
    database.clock = lambda: now

    def run(n):
        # The summaries may be made while a call is open.
        if chance.random() < 0.3:
            fold(database)
        if chance.random() < 0.3:
            raise KeyError(n)

    for _ in range(150):
        now += chance.choice([60] * 30 + [90_000])
        if chance.random() < 0.3 and (waiting := store.pending()):
            id, by = chance.choice(waiting).id, chance.choice(["ann", "bob"])
            if chance.random() < 0.3:
                store.reject(id, "No", by=by)
            else:
                store.approve(id, by=by, always=chance.choice([None, None, None, "forever"]))
        else:
            with guard.run(session="s", tenant=chance.choice(["acme", "ACME"])), suppress(Refused, KeyError):
                guard.tool(run, name=chance.choice(["free", "never", *["scarce", "other"] * 3]))(
                    chance.randrange(3)
                )
        if chance.random() < 0.2:
            fold(database)
    fold(database)
    told = [story for call, story in stories.told(database, store.calls()) if story.call.seq == call.seq]
    assert {it.outcome for it in told} >= {"ok", "failed", "rejected", "denied", "limited", "expired"}
    tests = [({"status": name}, lambda it, name=name: it.outcome == name) for name in stories.OUTCOMES]
    tests += [
        ({}, lambda it: True),
        ({"decision": "allow"}, lambda it: it.decision == "allow"),
        ({"decision": "ask"}, lambda it: it.was_asked),
        ({"decision": "deny", "owner": "acme"}, lambda it: (it.decision, it.call.tenant) == ("deny", "acme")),
        ({"approver": "Ann", "tenant": "Acme"}, lambda it: it.answered_by == "ann"),
    ]
    for filters, passes in tests:
        assert listed(database, **filters) == [(it.call.id, it.outcome) for it in told if passes(it)], filters
    decisions = Counter(it.decision for it in told)
    (session,), _ = database.read(browsing.sessions, None, browsing.END, 5)
    assert totals(database) == list(session[1:4]) == [decisions[it] for it in ("allow", "ask", "deny")]

    store.erase_subject(tenant="acme")
    fold(database)
    kept = [(it.call.id, it.outcome) for it in told if it.call.tenant != "acme"]
    assert listed(database, project="project") == kept
    # `listed` compares each list with its count.
    assert sum(len(listed(database, status=name)) for name in stories.OUTCOMES) == len(told)
    assert sum(len(listed(database, decision=name)) for name in ("allow", "ask", "deny")) >= len(told)
    assert listed(database, approver="ann") and sum(totals(database)) == len(told)

    store.prune(told[len(told) // 2].call.time)
    assert 0 < len(listed(database)) < len(told)
    guard.close()


def test_an_upgrade_keeps_the_counts_of_pruned_calls_and_counts_no_other_twice(tmp_path):
    path = tmp_path / "store.db"
    path.write_bytes(gzip.decompress((Path(__file__).parents[1] / "released/store-1.db.gz").read_bytes()))
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        # The summaries as format 1 left them, with 7 calls that have since been pruned.
        old.executescript("""
            DELETE FROM hourly;
            INSERT OR REPLACE INTO folded SELECT chain, max(n), max(seq) FROM entries GROUP BY chain;
            INSERT INTO hourly SELECT '', CAST(at / 3600 AS INTEGER), sum(effect = 'allow') + 7,
                sum(effect = 'ask'), sum(effect = 'deny'), -1, max(seq)
            FROM entries WHERE kind = 'call' GROUP BY 2
        """)
    with Store(path) as store:
        fold(store._database)
        assert sum(totals(store._database)) == len(listed(store._database)) + 7 > 7


def test_a_date_alone_in_until_means_the_whole_day(store_url, write_policy, cli):
    with Guard(write_policy(POLICY), store_url) as guard:
        guard.tool(lambda: 1, name="free")()
        (call,) = guard.store.calls()
        guard.store.correct(call.id, reason="Too free")
    day = call.time.astimezone().date()
    for command in ("log", "corrections"):
        assert cli(command, "--json", "--since", day, "--until", day).stdout.count("\n") == 1
        assert cli(command, "--json", "--until", day - timedelta(1)).stdout == ""
