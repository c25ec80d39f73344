import uuid
from datetime import UTC, datetime

import pytest

from sayso import Denied, InputError, Store

pytestmark = pytest.mark.both_stores

BASE = {"from_decision": {"effect": "allow"}, "to_decision": {"effect": "deny"}, "reason": "wrong"}


@pytest.fixture
def store(store_url):
    with Store(store_url) as store:
        yield store


@pytest.fixture
def any_store(tmp_path):
    """For what is settled before the store is reached."""
    with Store(tmp_path / "store.db") as store:
        yield store


@pytest.fixture
def can_write(make_guard):
    """Whether an agent, in another connection to the store, may write."""
    guard = make_guard('default = "allow"')
    write = guard.tool(lambda: True, name="save", level="workspace_write")

    def can(agent):
        with guard.run(agent=agent):
            try:
                return write()
            except Denied:
                return False

    return can


def test_what_is_left_out_has_its_default(store):
    made = store.correct(
        from_decision=None, to_decision=[1, 2.0, {"$a": 2**70}], reason="r", applied_by="dana"
    )
    assert uuid.UUID(made.correction_id).version == 7
    assert abs(datetime.fromisoformat(made.timestamp) - datetime.now(UTC)).total_seconds() < 60
    assert (made.scope, made.actor_id, made.evidence_refs, made.metadata) == ("this_run", None, [], {})
    assert (made.from_decision, made.to_decision) == (None, [1, 2.0, {"$a": 2**70}])
    assert store.corrections() == [made]


@pytest.mark.parametrize(
    ("before", "after", "more", "actor"),
    [
        ({"agent": "a", "actor": "b", "actor_id": "c"}, {}, {}, "c"),
        ({"agent": "a"}, {"metadata": {"actor": "b"}}, {}, "b"),
        ({"actor": "a", "metadata": {"actor": "b"}}, {"actor": "c"}, {}, "a"),
        ({"metadata": {"actor": "b"}}, {"actor": "c"}, {}, "b"),
        ({"binding_id": "a"}, {"trigger_id": "b"}, {}, "b"),
        ({"actor": 7, "metadata": 3, "binding_id": "a"}, "deny", {}, "a"),
        ({"actor_id": "a"}, {}, {"actor_id": "x"}, "x"),
        ({"actor_id": "a"}, {}, {"actor": "y"}, "y"),
        ({"actor_id": "a"}, {}, {"agent": "z"}, "z"),
        ({"actor_id": " ", "actor": " a "}, {}, {"agent": ""}, "a"),
        (["actor"], "actor", {}, None),
    ],
)
def test_the_actor_is_found(any_store, before, after, more, actor):
    assert any_store.correct(from_decision=before, to_decision=after, reason="r", **more).actor_id == actor


def test_the_action_and_trace_are_found_unless_given(store):
    decisions = {"from_decision": {"event_kind": "e"}, "to_decision": {"metadata": {"trace_id": "t"}}}
    found = store.correct(**decisions, reason="r")
    given = store.correct(**decisions, reason="r", action="a", trace_id="u")
    assert [(one.action, one.trace_id) for one in (found, given)] == [("e", "t"), ("a", "u")]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("scope", "forever"),
        ("scope", 3),
        ("timestamp", "yesterday"),
        ("timestamp", "2026-03-01T09:00:00"),
        ("timestamp", "2026-02-30T09:00:00Z"),
        ("timestamp", "0001-01-01T00:00:00+05:00"),
        ("timestamp", 1700000000),
        ("evidence_refs", "a"),
        ("metadata", []),
        ("metadata", {"a": float("nan")}),
        ("from_decision", object()),
        pytest.param("to_decision", "x" * 2**21, id="large"),
        ("reason", " "),
        ("reason", None),
        ("applied_by", 7),
        ("actor", ["a"]),
        ("step", 1.5),
        ("schema", "harn-correction/v9"),
        ("correction_id", ""),
        ("lifted", "yes"),
        ("scop", "all"),
    ],
)
def test_a_malformed_one_names_its_field_and_stores_nothing(any_store, field, value):
    with pytest.raises(InputError, match=f"^'?{field}"):
        any_store.correct(**{**BASE, field: value})
    assert (any_store.corrections(), any_store.verify().entries) == ([], 0)


@pytest.mark.parametrize("field", BASE)
def test_a_required_field_is_required(any_store, field):
    with pytest.raises(InputError, match=f"^{field} is missing"):
        any_store.correct(**{name: value for name, value in BASE.items() if name != field})


def test_queries(store):
    for name, at, scope, actor, action in [
        ("d", "2026-03-01T09:00:00.000000002Z", "this_run", "bot", "pay"),
        ("c", "2026-03-01T10:00:00+01:00", "this_persona", "bot", "send"),
        ("b", "2026-03-01T09:00:00Z", "all", "other", "pay"),
        ("e", "2026-03-01T04:00:00.5-05:00", "this_persona", "other", "pay"),
        ("a", "2026-03-02T00:00:00Z", "this_run", None, None),
    ]:
        store.correct(**BASE, correction_id=name, timestamp=at, scope=scope, actor=actor, action=action)

    def ids(**filters):
        return "".join(one.correction_id for one in store.corrections(**filters))

    nine = datetime(2026, 3, 1, 9, tzinfo=UTC)
    assert ids() == "bcdea"
    assert (ids(actor="bot"), ids(actor="nobody"), ids(action="pay")) == ("bcd", "b", "bde")
    assert (ids(scope="this_run"), ids(actor="bot", scope="this_persona")) == ("da", "c")
    assert ids(since=nine, until=nine) == "bc"
    assert ids(since="2026-03-01T09:00:00.000000002Z", until="2026-03-01T09:00:00.5Z") == "de"
    assert (ids(limit=2), ids(limit=0), ids(limit=10**30), ids(action="pay", limit=1)) == (
        "ea",
        "",
        "bcdea",
        "e",
    )


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("scope", "x"),
        ("since", "soon"),
        ("until", 5),
        ("since", "9" * 30 + "d"),
        ("limit", -1),
        ("limit", 1.5),
    ],
)
def test_a_bad_query_names_its_field(any_store, field, value):
    with pytest.raises(InputError, match=f"^{field}"):
        any_store.corrections(**{field: value})


def test_an_id_is_stored_once(store, caplog):
    first = store.correct(**BASE, correction_id="c1")
    assert store.correct(**BASE, correction_id="c1") == first and not caplog.text
    assert store.correct(**BASE, correction_id="c1", scope="all") == first
    assert "c1 is already" in caplog.text and store.corrections() == [first]


@pytest.mark.parametrize(
    ("scope", "to", "writers"),
    [
        ("this_run", {"effect": "deny"}, ["bot", "other", None]),
        ("this_persona", {"effect": "deny"}, ["other", None]),
        ("this_persona", {"outcome": "not allowed"}, ["other", None]),
        ("all", None, []),
        ("all", {"effect": "allow"}, ["bot", "other", None]),
        ("all", {"outcome": "allowed"}, ["bot", "other", None]),
        ("this_persona", {"outcome": "Approved"}, ["bot", "other", None]),
    ],
)
def test_whose_ceiling_it_lowers_from_the_next_call(store, can_write, scope, to, writers):
    assert can_write("bot")
    store.correct(from_decision={"agent": "bot"}, to_decision=to, reason="r", scope=scope)
    assert [agent for agent in ("bot", "other", None) if can_write(agent)] == writers


def test_it_leaves_reading_alone_and_never_raises_a_ceiling(make_guard):
    guard = make_guard('default = "allow"\n[agent.mute]\nceiling = "none"')
    guard.store.correct(**BASE, scope="all")
    assert guard.decide("read", {"path": "a"}).effect == "allow"
    with guard.run(agent="mute"):
        assert guard.decide("read", {"path": "a"}).effect == "deny"


def test_lifting_is_on_the_record_and_ends_only_that_correction(store, can_write):
    first, second = (store.correct(**BASE, scope="this_persona", actor="bot") for _ in range(2))
    lifted = store.lift(first.correction_id, "retrained", by="dana")
    assert (lifted.lifted["by"], lifted.lifted["reason"], lifted.tightens) == ("dana", "retrained", False)
    assert store.lift(first.correction_id, by="lee") == lifted
    assert store.verify().entries == 3
    assert not can_write("bot")
    store.lift(second.correction_id)
    assert can_write("bot") and len(store.corrections()) == 2 and store.verify().ok
    with pytest.raises(InputError, match="no correction 'nope'"):
        store.lift("nope")


def test_a_recorded_call_is_overruled_by_its_id(store, can_write):
    can_write("bot")
    (call,) = store.calls()
    made = store.correct(call.id, reason="not that file", scope="this_persona", applied_by="dana")
    assert (made.actor_id, made.action, made.trace_id, made.step) == ("bot", "save", call.run, call.id)
    assert (made.from_decision["effect"], made.to_decision) == ("allow", {"effect": "deny"})
    assert not can_write("bot")
    (refused,) = store.calls(effect="deny")
    assert store.correct(refused.id, reason="fine", scope="all").to_decision == {"effect": "allow"}
    assert can_write("other")


def test_a_call_that_is_unknown_or_has_no_agent_is_said_to_be(store, can_write):
    can_write(None)
    with pytest.raises(InputError, match=r"^actor_id"):
        store.correct(next(store.calls()).id, reason="r", scope="this_persona")
    with pytest.raises(InputError, match="no recorded call"):
        store.correct("nope", reason="r")


def test_secrets_are_masked(store):
    card = "4111 1111 1111 1111"
    made = store.correct(from_decision={"a": card}, to_decision=card, reason=card, evidence_refs=[card])
    assert card not in repr(store.lift(made.correction_id, card))
