import dataclasses
import decimal
import json
import pickle
import re
import traceback
import types
from pathlib import Path

import pydantic
import pytest
from scan.samples import CARD, GITHUB

from sayso import ApprovalRequired, Check, CheckFailed, Halted, InputError, PolicyError

pytestmark = pytest.mark.both_stores

MAIL = "ann@example.com"


def policy(*checks, top='default = "allow"'):
    return top + "".join(f"\n[[check]]\n{check}" for check in checks)


def echo(guard):
    return guard.tool(lambda value: value, name="echo")


def giving(guard, value):
    return guard.tool(lambda: value, name="give")


def stored_bytes(store_url):
    return b"".join(path.read_bytes() for path in Path(store_url).parent.rglob("*") if path.is_file())


def test_output_is_masked_for_the_caller_and_the_record(make_guard, store_url):
    guard = make_guard(policy('detect = ["pii", "secrets"]\naction = "mask"'))
    assert giving(guard, {"to": (MAIL,), "log": GITHUB})() == {
        "to": ("[masked:email]",),
        "log": "[masked:secret]",
    }
    (call,) = guard.store.calls()
    assert [(found["category"], found["action"]) for found in call.details["output_checks"]] == [
        ("pii", "mask"),
        ("secrets", "mask"),
    ]
    assert MAIL.encode() not in stored_bytes(store_url)


def test_a_block_names_the_check_and_not_the_match(make_guard, store_url):
    guard = make_guard(policy('id = "no-pii"\ndetect = "pii"'))
    with pytest.raises(CheckFailed, match=r"no-pii blocked the output of give.*email") as caught:
        giving(guard, MAIL)()
    failure = pickle.loads(pickle.dumps(caught.value))
    assert (failure.id, failure.category, failure.phase) == ("no-pii", "pii", "output")
    (found,) = next(guard.store.calls()).details["output_checks"]
    assert (found["id"], found["category"], found["phase"]) == ("no-pii", "pii", "output")
    assert MAIL not in str(failure)
    assert MAIL.encode() not in stored_bytes(store_url)


def test_blocked_input_never_runs_and_is_recorded_with_its_matches_masked(make_guard, store_url):
    guard, ran = make_guard(policy('detect = "email"\non = "input"')), []
    with pytest.raises(CheckFailed) as caught:
        guard.tool(lambda body: ran.append(body), name="send")(f"write to {MAIL}")
    (call,) = guard.store.calls()
    assert (caught.value.phase, ran, call.status) == ("input", [], "refused")
    assert call.args == {"body": "write to [masked:email]"}
    assert MAIL.encode() not in stored_bytes(store_url)


def test_masked_input_is_what_is_judged_approved_and_run(make_guard):
    guard = make_guard(policy('detect = "email"\non = "input"\naction = "mask"', top='default = "ask"'))
    given, tool = [MAIL], echo(guard)
    with pytest.raises(ApprovalRequired) as held:
        tool(given)
    guard.store.approve(held.value.id, by="bob")
    assert tool(given) == ["[masked:email]"]
    assert given == [MAIL]


def test_input_is_checked_again_after_a_wait(make_guard, write_policy):
    def approve(request):
        write_policy(policy('detect = "email"\non = "input"', top='default = "ask"'))
        return True

    with pytest.raises(CheckFailed):
        echo(make_guard('default = "ask"', approver=approve))(MAIL)


def test_a_call_that_is_halted_before_its_checks_keeps_no_match_either(make_guard):
    guard = make_guard(policy('detect = "email"\non = "input"'), halt_when=lambda call: True)
    with pytest.raises(Halted):
        echo(guard)(MAIL)
    assert next(guard.store.calls()).args == {"value": "[masked:email]"}


def test_match_narrows_a_check_to_some_tools(make_guard):
    guard = make_guard(policy('match = "give"\ndetect = "email"\naction = "mask"'))
    assert (giving(guard, MAIL)(), echo(guard)(MAIL)) == ("[masked:email]", MAIL)


def test_one_checks_mask_hides_nothing_from_another(make_guard):
    guard = make_guard(policy('patterns = "ann"\naction = "mask"', 'detect = "email"'))
    with pytest.raises(CheckFailed):
        giving(guard, MAIL)()


@pytest.mark.parametrize(("top", "mode"), [("", 'mode = "observe"'), ('mode = "observe"', "")])
def test_observing_records_the_block_and_changes_nothing(make_guard, top, mode):
    events = []
    check = f'detect = "email"\non = ["input", "output"]\n{mode}'
    guard = make_guard(policy(check, top=f'default = "allow"\n{top}'), listeners=[events.append])
    assert echo(guard)(MAIL) == MAIL
    details = next(guard.store.calls()).details
    assert details["input_checks"][0]["observed"] and details["output_checks"][0]["observed"]
    assert [event.detail["phase"] for event in events if event.kind == "check"] == ["input", "output"]


@pytest.mark.parametrize(("action", "kind"), [("mask", KeyError), ("block", CheckFailed)])
def test_an_exceptions_text_is_output_too(make_guard, store_url, action, kind):
    guard = make_guard(policy(f'detect = "email"\naction = "{action}"'))

    @guard.tool
    def find():
        raise KeyError(MAIL) from ValueError(MAIL)

    with pytest.raises(kind) as caught:
        find()
    link = caught.value
    while link is not None:
        assert MAIL not in repr(link)
        link = link.__context__ or link.__cause__
    assert MAIL not in "".join(traceback.format_exception(caught.value))
    assert MAIL.encode() not in stored_bytes(store_url)


def test_a_clean_exception_is_raised_as_it_is(make_guard):
    error = ValueError("nothing")

    def fail():
        raise error

    with pytest.raises(ValueError) as caught:
        make_guard(policy('detect = "pii"')).tool(fail)()
    assert caught.value is error


@pytest.mark.parametrize("on", ["input", "output"])
def test_what_cannot_be_searched_is_refused(make_guard, store_url, on):
    guard = make_guard(policy(f'detect = "pii"\naction = "mask"\non = "{on}"'))
    ring = [MAIL]
    ring.append(ring)
    for value in ([MAIL, object()], ring):
        with pytest.raises(CheckFailed, match="can't be checked"):
            echo(guard)(value) if on == "input" else giving(guard, value)()
    assert MAIL.encode() not in stored_bytes(store_url)


@pytest.mark.parametrize(
    "schema",
    [
        '{ type = "object", required = ["total"], properties = { total = { type = "number" } } }',
        """'{"type": "object", "required": ["total"], "properties": {"total": {"type": "number"}}}'""",
    ],
)
def test_a_json_schema_blocks_what_does_not_fit(make_guard, schema):
    guard = make_guard(policy(f"schema = {schema}"))
    for good in ({"total": 1}, {"total": decimal.Decimal("1.5")}, '{"total": 1}'):
        assert echo(guard)(good) == good
    for bad, place in [({"total": "swordfish"}, "#/properties/total/type"), ({}, '"total"'), ("x", "#/type")]:
        with pytest.raises(CheckFailed, match=place) as caught:
            echo(guard)(bad)
        assert caught.value.category == "schema"
        assert "swordfish" not in str(caught.value)


@dataclasses.dataclass
class Order:
    total: int


class Model(pydantic.BaseModel):
    total: int


@pytest.mark.parametrize("kind", [Order, Model, dict[str, int]])
def test_a_python_type_is_a_schema(make_guard, kind):
    tool = echo(make_guard(policy(), checks=[Check(schema=kind)]))
    assert tool({"total": 1}) == {"total": 1}
    for bad in ({"total": "swordfish"}, Order("swordfish")):
        with pytest.raises(CheckFailed, match="doesn't fit") as caught:
            tool(bad)
        assert "swordfish" not in str(caught.value)


async def _async_finder(text):
    return re.finditer("Ann", text)


@pytest.mark.parametrize(
    ("find", "masked"),
    [
        (re.compile("Ann").finditer, "Hi [masked:custom]"),
        (re.compile("Ann").search, "Hi [masked:custom]"),
        (_async_finder, "Hi [masked:custom]"),
        (lambda text: [(3, 6)] * ("Ann" in text), "Hi [masked:custom]"),
        (
            lambda text: [types.SimpleNamespace(start=3, end=6, entity_type="NAME")] * ("Ann" in text),
            "Hi [masked:name]",
        ),
        (lambda text: "Ann" in text, "[masked:custom]"),
    ],
)
def test_a_python_check_masks_what_it_finds(make_guard, find, masked):
    guard = make_guard(policy(), checks=[Check(find=find, action="mask")])
    assert giving(guard, {"a": ["Hi Ann", b"Hi Ann", "Hi"]})() == {"a": [masked, masked.encode(), "Hi"]}


def _raises(text):
    raise RuntimeError(text)


@pytest.mark.parametrize("find", [_raises, lambda text: "yes", lambda text: 0.9, lambda text: [(0, 999)]])
def test_a_check_that_raises_or_answers_nonsense_blocks(make_guard, store_url, caplog, find):
    guard = make_guard(policy(), checks=[Check(find=find, action="mask")])
    with pytest.raises(CheckFailed) as caught:
        giving(guard, MAIL)()
    assert caught.value.category == "error"
    assert MAIL not in "".join(traceback.format_exception(caught.value)) + caplog.text
    assert MAIL.encode() not in stored_bytes(store_url)


@pytest.mark.parametrize(
    "options",
    [{}, {"find": "x"}, {"schema": int, "action": "mask"}, {"schema": 5}, {"find": len, "on": "in"}],
)
def test_a_malformed_check_is_refused_when_it_is_made(options):
    with pytest.raises(InputError):
        Check(**options)


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ('id = "a"\ndetect = "emial"', r':4: .*did you mean "email"'),
        ('patterns = [\n"a",\n"(b"]', r":5: bad pattern.*missing"),
        ("patterns = '(?=a)b'", r":3: .*look-around"),
        (r'patterns = "\bkey"', r":3: .*single quotes"),
        ('schema = { type = "objet" }', r":3: bad schema"),
        ('schema = { "$ref" = "other.json" }', r":3: bad schema"),
        ("schema = '{'", r":3: bad schema"),
        ('schema = {}\naction = "mask"', r":4: a schema can only block"),
        ('on = "input"', r":2: .*needs"),
        ('detect = "pii"\non = []', r":4: .*never run"),
        ('detect = "pii"\nmatch = "a b"', r":4: bad pattern"),
        ('detect = "pii"\nhold_back = 1', r":4: .*128"),
    ],
)
def test_a_bad_check_is_an_error_at_load_with_its_line(make_guard, check, message):
    with pytest.raises(PolicyError, match=r"sayso\.toml" + message):
        make_guard(policy(check))


@pytest.fixture
def claude(cli, write_policy):
    def send(check, event, command="ls", **more):
        path = write_policy(policy(check))
        payload = {"session_id": "s", "cwd": str(path.parent), "hook_event_name": event, "tool_name": "Bash"}
        payload |= {"tool_input": {"command": command}, "tool_use_id": "t", **more}
        result = cli("hook", "claude-code", "--policy", path, input=json.dumps(payload))
        assert result.returncode == 0, result.stderr
        return result.stdout and json.loads(result.stdout)["hookSpecificOutput"]

    return send


def test_claude_code_gets_masked_output_in_the_tools_own_shape(claude, store_url):
    check = 'detect = ["secrets", "pii"]\naction = "mask"'
    clean = {"stdout": "fine", "stderr": "", "interrupted": False}
    claude(check, "PreToolUse")
    reply = claude(check, "PostToolUse", tool_response=clean | {"stdout": f"{GITHUB} {MAIL}"})
    assert reply["updatedToolOutput"] == clean | {"stdout": "[masked:secret] [masked:email]"}
    assert not claude(check, "PostToolUse", tool_response=clean)
    assert not claude(check, "PostToolUseFailure", error=MAIL)
    assert MAIL.encode() not in stored_bytes(store_url)


def test_claude_code_gets_the_reason_in_place_of_blocked_output(claude):
    reply = claude('detect = "card"', "PostToolUse", tool_response={"stdout": CARD, "stderr": CARD})
    assert "blocked the output" in reply["updatedToolOutput"]["stdout"]
    assert CARD not in str(reply)


def test_a_host_runs_its_own_arguments_so_masking_them_blocks(claude):
    reply = claude('detect = "secrets"\non = "input"\naction = "mask"', "PreToolUse", f"echo {GITHUB}")
    assert reply["permissionDecision"] == "deny"
    assert GITHUB not in str(reply)
