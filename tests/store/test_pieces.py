"""Large arguments are stored and scanned once for their tenant and user, and read back whole."""

import dataclasses
import json
import random
import threading

import pytest

from sayso import ApprovalRequired, Check, CheckFailed, StoreError
from sayso._scan import known

pytestmark = pytest.mark.both_stores
POLICY = 'default = "allow"\nask = ["publish"]\n'
TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zA2"


def said(number):
    return {"role": "user", "content": f"Message {number}. " + "Some ordinary words. " * 12}


def sql(guard, statement, *values):
    act = "rows" if statement.startswith("SELECT") else "run"
    return guard.store._database.write(lambda tx: getattr(tx, act)(statement, *values))


def stored(guard):
    return "".join(
        body for table in ("entries", "pieces") for (body,) in sql(guard, f"SELECT body FROM {table}")
    )


def model_of(guard):
    return guard.tool(lambda messages: "fine", name="model")


@dataclasses.dataclass
class Request:
    messages: list


def test_a_growing_trimmed_and_edited_conversation_reads_back_whole(make_guard):
    guard, messages, sent = make_guard(POLICY), [], []
    for turn in range(90):
        messages += [said(turn), {"role": "assistant", "content": turn}]
        del messages[1 : 2 * (turn > 60)]
        messages[0] = {"role": "system", "content": f"It is turn {turn}. " * 9}
        model_of(guard)(messages)
        sent.append({"messages": list(messages)})
    assert [call.args for call in guard.store.calls()] == sent and guard.store.verify().ok
    text = stored(guard)
    assert text.count("Message 30.") == 1 and len(text) < len(json.dumps(sent)) / 4


@pytest.mark.parametrize(
    "value",
    [
        "Needle. " + "word " * 500,
        {"request": {"messages": [{"text": "Needle. " + "word " * 50}, *map(said, range(9))]}},
        {"Needle.": 1, **{f"key {n}": n for n in range(300)}},
        ["Needle.", *range(5000)],
        [
            {"$": "a" * 28},
            {"$shared": 1},
            '{"$":"' + "b" * 28 + '"}',
            "Needle. \ud800" + "é" * 2000,
            *[True, 1] * 99,
        ],
    ],
    ids=["text", "nested", "mapping", "numbers", "lookalikes"],
)
def test_a_large_argument_is_stored_once(make_guard, value):
    guard = make_guard(POLICY)
    for number in range(3):
        guard.tool(lambda number, value: None, name="put")(number, value)
    assert [json.dumps(call.args["value"]) for call in guard.store.calls()] == [json.dumps(value)] * 3
    assert stored(guard).count("Needle.") == 1 and guard.store.verify().ok


def test_objects_and_bytes_are_shared_too(make_guard):
    guard, messages = make_guard(POLICY), list(map(said, range(9)))
    for count in (8, 9):
        guard.tool(lambda request, file: None, name="put")(Request(messages[:count]), b"\xff" * 3000)
    assert list(guard.store.calls())[-1].args == {"request": {"messages": messages}, "file": b"\xff" * 3000}
    assert (stored(guard).count("Message 3."), stored(guard).count('"' + "/" * 4000)) == (1, 1)


def test_users_and_tenants_share_nothing(make_guard):
    guard = make_guard(POLICY)
    for whose in ({"user": "a"}, {"user": "a", "session": "s"}, {"user": "b"}, {"user": "a", "tenant": "t"}):
        with guard.run(**whose):
            model_of(guard)(list(map(said, range(9))))
    assert stored(guard).count("Message 3.") == 3


def test_a_request_its_timeline_and_a_search_have_whole_arguments(make_guard):
    from sayso._store import browsing

    guard, page = make_guard(POLICY, approver="queue"), "word " * 500 + "Needle"
    with guard.run(session="s"), pytest.raises(ApprovalRequired):
        guard.tool(lambda page: None, name="publish")(page)
    read = guard.store._database.read
    timeline = read(browsing.timeline, None, "s", browsing.END, None, 9).entries
    assert [(it.story.call.args if it.story else it.body["args"]) for it in timeline] == [{"page": page}] * 2
    assert [
        len(read(browsing.search, {"text": it}, browsing.END, 9, False)[0]) for it in ("needle", "pin")
    ] == [1, 0]
    assert stored(guard).count("Needle") == 1


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE pieces SET body = replace(body, 'Message 3.', 'Message 4.')",
        "UPDATE pieces SET user_name = 'other' WHERE height = 0",
        "DELETE FROM pieces WHERE body LIKE '%Message 3.%'",
        "DELETE FROM pieces",
    ],
)
def test_verify_covers_the_shared_content(make_guard, tampering):
    guard = make_guard(POLICY)
    model_of(guard)(list(map(said, range(60))))
    assert sql(guard, tampering) and "shared content" in guard.store.verify().problem
    with pytest.raises(StoreError, match="sayso verify"):
        list(guard.store.calls())


def test_pruning_keeps_just_what_later_calls_share(make_guard):
    guard = make_guard(POLICY)
    database = guard.store._database
    database.clock = lambda: 1e9
    model_of(guard)(list(map(said, range(60))))
    database.clock = None
    model_of(guard)(kept := list(map(said, range(30, 90))))
    assert guard.store.prune("1d") == 2 and guard.store.verify().ok
    assert [call.args["messages"] for call in guard.store.calls()] == [kept] and "Message 3." not in stored(
        guard
    )


def test_a_sweep_never_takes_what_a_new_call_has_just_shared(make_guard, monkeypatch):
    from sayso._store import pieces

    monkeypatch.setattr(pieces, "_BATCH", 5)
    guard, chance = make_guard(POLICY), random.Random(1)
    guard.store._database.clock = lambda: 1e9
    model_of(guard)(messages := list(map(said, range(600))))
    guard.store._database.clock = None
    pruning = threading.Thread(target=guard.store.prune, args=["1d"])
    pruning.start()
    sent = []
    while pruning.is_alive() or not sent:
        sent.append(messages[(start := chance.randrange(580)) : start + 20])
        model_of(guard)(sent[-1])
    assert [call.args["messages"] for call in guard.store.calls()] == sent and guard.store.verify().ok


def test_a_message_is_scanned_once_and_again_if_the_checks_change(make_guard):
    scanned, got = [], []

    def find(text):
        scanned.append(text)
        return [(0, 4)] if text == "Anna is here" else []

    for _ in range(2):
        guard = make_guard(POLICY, checks=[Check(find=find, on="input", action="mask")])
        for user, count in (("a", 1), ("a", 2), ("a", 3), ("b", 3)):
            with guard.run(user=user):
                guard.tool(lambda messages: got.append(messages[0]), name="model")(
                    ["Anna is here", *map(said, range(count))]
                )
    assert scanned.count("Anna is here") == 4 and len(got) == 8 and "Anna" not in "".join(got)


def test_what_was_found_once_is_found_every_time(make_guard):
    check = '[[check]]\non = "input"\npatterns = ["{}"]\naction = "{}"\n'
    messages = [*map(said, range(70)), {"content": f"Use {TOKEN} please. " + "word " * 50}]
    model_of(make_guard(POLICY + check.format("absent", "block")))(messages)
    for _ in range(2):
        with pytest.raises(CheckFailed):
            model_of(guard := make_guard(POLICY + check.format("Message 3", "block")))(messages)
    masking = make_guard(POLICY + check.format("Message 3", "mask"))
    for _ in range(2):
        assert "Message 3" not in masking.tool(lambda messages: str(messages), name="model")(messages)
    assert all(call.details["input_checks"] for call in list(guard.store.calls())[1:])
    assert TOKEN not in stored(guard) and messages[3] == said(3)


def test_a_secret_that_becomes_known_is_masked_in_messages_seen_before(make_guard, monkeypatch):
    guard, messages = make_guard(POLICY), [{"content": "correct horse battery"}, *map(said, range(40))]
    model_of(guard)(messages)
    monkeypatch.setattr(known, "listed", known.Values().plus(["correct horse battery"]))
    model_of(guard)(messages)
    assert ["horse" in str(call.args) for call in guard.store.calls()] == [True, False]
