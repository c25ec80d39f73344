import json

import pytest

from sayso import InputError, Store

pytestmark = pytest.mark.both_stores

HARN = {
    "schema": "harn-correction/v0",
    "correction_id": "0195f3a2-7c1e-7b52-9d3a-5e8f1c2b4a60",
    "from_decision": {"actor_id": "triage", "outcome": "success"},
    "to_decision": {"outcome": "denied"},
    "reason": "closed Zoë's issue",
    "applied_by": "dana",
    "scope": "this_persona",
    "timestamp": "2026-03-01T09:00:00.123456789Z",
    "actor_id": "triage",
    "action": "issue.close",
    "trace_id": "trace-1",
    "step": "close",
    "evidence_refs": [{"kind": "url", "ref": "https://example.com/7"}],
    "metadata": {"ticket": 7},
}
SECOND = {**HARN, "correction_id": "0195f3a2-7c1e-7b52-9d3a-5e8f1c2b4a61"}
LINES = "\n".join(json.dumps(one, ensure_ascii=False) for one in (HARN, SECOND))


def listed(cli, *flags):
    return [json.loads(line) for line in cli("corrections", "--json", *flags).stdout.splitlines()]


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        ("\n" + LINES.replace("\n", "\r\n\r\n") + "\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.replace("\n", "\n\ufeff").encode(),
        LINES.replace("this_persona", "THIS_PERSONA").encode(),
        json.dumps([HARN, SECOND], indent=2).encode(),
        (json.dumps(HARN, indent=2) + json.dumps(SECOND, indent=2)).encode(),
    ],
    ids=["lines", "windows", "utf-16", "joined", "upper case", "list", "indented"],
)
def test_records_import_as_they_are_and_only_once(tmp_path, data):
    (tmp_path / "in.json").write_bytes(data)
    with Store(tmp_path / "store.db") as store:
        assert len(store.import_corrections(tmp_path / "in.json")) == 2
        assert store.import_corrections(tmp_path / "in.json") == []
        assert [vars(one) for one in store.corrections()] == [
            {**one, "lifted": None} for one in (HARN, SECOND)
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINES + "\n\n" + json.dumps({**HARN, "scope": "x"}), "in.json:4: scope must be"),
        (json.dumps([HARN, {**HARN, "metadata": 1}]), "in.json: correction 2: metadata must be"),
        (LINES + '\n{"from_decision": 1, "to_decision": 2, "reason": "r"}', ":3: applied_by is missing"),
        (LINES[:-5], "in.json:2: not valid JSON"),
        (LINES + '\n{"scope": "all", "scope": "this_run"}', "in.json:3: .*given twice"),
        (LINES + "\n7", "in.json:3: a correction must be a JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ("// March\n" + LINES, "in.json:1: .*remove the comment"),
    ],
    ids=["scope", "list", "missing", "cut", "twice", "number", "deep", "comment"],
)
def test_one_bad_record_is_placed_and_nothing_is_stored(tmp_path, text, message):
    (tmp_path / "in.json").write_text(text, encoding="utf-8")
    with Store(tmp_path / "store.db") as store:
        with pytest.raises(InputError, match=message):
            store.import_corrections(tmp_path / "in.json")
        assert store.corrections() == []


def test_correcting_listing_and_lifting(cli, tmp_path):
    made = cli(
        *(
            "correct",
            "--from",
            '{"agent": "bot"}',
            "--to",
            "deny",
            "--reason",
            "too \x1b[2Jbold",
            "--by",
            "dana",
        ),
        *("--scope", "this_persona", "--evidence", "a", "--evidence", "b", "--metadata", '{"n": 1}'),
    )
    assert "The agent bot is held to read_only" in made.stdout
    (one,) = listed(cli, "--actor", "bot")
    assert (one["to_decision"], one["evidence_refs"], one["metadata"]) == (
        {"effect": "deny"},
        ["a", "b"],
        {"n": 1},
    )
    assert cli("correct", "--lift", one["correction_id"], "--by", "lee").returncode == 0
    shown = cli("corrections").stdout
    assert "lifted by lee" in shown and "too \\x1b[2Jbold" in shown

    (tmp_path / "out.jsonl").write_text(cli("corrections", "--json").stdout)
    other = ("--store", tmp_path / "other.db")
    assert cli("correct", "--file", tmp_path / "out.jsonl", *other).stdout == "Imported 1 new correction.\n"
    assert listed(cli, *other) == listed(cli)


def test_a_recorded_call_is_corrected_by_its_id(cli, make_guard):
    guard = make_guard('default = "allow"')
    with guard.run(agent="bot"):
        guard.tool(lambda: 1, name="pay")()
    made = json.loads(cli("correct", next(guard.store.calls()).id, "--reason", "r", "--json").stdout)
    assert (made["actor_id"], made["action"], made["scope"]) == ("bot", "pay", "this_run")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("correct", "--from", "{", "--to", "deny", "--reason", "r"), "from_decision"),
        (("correct", "--from", "allow", "--to", "deny"), "reason"),
        (("correct", "--file", "a.json", "--scope", "all"), "--file"),
        (("corrections", "--limit", "-1"), "limit"),
    ],
)
def test_bad_input_exits_2(cli, arguments, named):
    result = cli(*arguments)
    assert result.returncode == 2 and result.stderr.startswith(f"sayso: {named}")


def test_an_agent_cannot_lift_its_own_correction(make_guard):
    guard = make_guard('default = "allow"')
    assert guard.decide("shell", {"command": "sayso correct --lift c1"}).effect == "deny"
