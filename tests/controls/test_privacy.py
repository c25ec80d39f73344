"""`record = "metadata"`, and checks that mask only the record."""

import dataclasses

import pytest
from hosts.hook import Hook
from store.traces import traces

from sayso import ApprovalRequired, Check, CheckFailed, Denied, InDoubt, InputError, PolicyError, Retry

CANARY = "canary-4711"
RULES = """
default = "allow"
ask = ["shell(touch *)"]
deny = ["shell(echo *)"]

[[origin]]
match = "work"
args = ["to"]
from = ["user"]

[[check]]
match = "work"
on = "input"
schema = { properties = { count = { type = "integer" } } }

[[limit]]
match = "work"
per = "args.order"
calls = 100
rate = "100/s"
warn = 0.01

[tool.work]
shell = "command"
"""
METADATA = RULES + 'record = "metadata"\n'
MASKING = RULES + "[[check]]\non = \"record\"\npatterns = ['canary-\\d+']\n"


@dataclasses.dataclass
class Letter:
    text: str
    file: bytes


def echo(command="true", **args):
    if "fail" in args:
        raise ValueError(args["fail"])
    return args


@pytest.mark.both_stores
@pytest.mark.parametrize("policy", [RULES, METADATA, MASKING], ids=["neither", "metadata", "masking"])
def test_the_tool_sees_what_the_store_never_gets(make_guard, store_url, policy):
    events = []
    guard = make_guard(policy, approver="queue", listeners=[events.append])
    work = guard.tool(echo, name="work", idempotent=True, retry=Retry(1, delay=0, when=lambda _: True))

    def stream(command="true"):
        yield from (CANARY[:8], CANARY[8:], " ", CANARY)

    with guard.run("job", session="s", replay=True):
        for args in (
            {"order": CANARY, CANARY: 1},
            {"letter": Letter(CANARY, CANARY.encode())},
            {"messages": [{"content": f"{n} {CANARY} " * 40} for n in range(70)]},
        ):
            assert work(**args) == args
        assert "".join(guard.tool(stream, name="work")()) == f"{CANARY} {CANARY}"
        for error, args in (
            (ValueError, {"fail": CANARY}),
            (Denied, {"command": f"echo {CANARY}"}),
            (CheckFailed, {"count": CANARY}),
            (ApprovalRequired, {"command": f"touch {CANARY}"}),
            (ApprovalRequired, {"to": f"{CANARY}@example.com"}),
        ):
            with pytest.raises(error):
                work(**args)
    guard.store.approve(guard.store.pending()[0].id, always="forever")
    calls = list(guard.store.calls())
    assert [it.status for it in calls] == [*["ok"] * 4, "failed", "refused", "refused", "held", "held"]
    assert calls[4].error.startswith("ValueError: ") and calls[5].rule["pattern"] == "shell(echo *)"
    assert bool(traces(store_url, CANARY)) == (CANARY in repr(calls)) == (policy is RULES)
    assert (CANARY in repr([(it.call, it.detail) for it in events if it.kind == "ended"])) == (
        policy is RULES
    )
    assert guard.store.verify().ok


def test_metadata_keeps_usage_and_a_step_is_never_run_again(make_guard):
    guard, ran = make_guard('default = "allow"\ntool.model.record = "metadata"'), []

    @guard.tool
    def model(messages):
        ran.append(messages)
        return {"content": CANARY, "usage": {"input_tokens": 7, "output_tokens": 3}}

    with guard.run("job", replay=True):
        model([CANARY])
    with guard.run("job", replay=True), pytest.raises(InDoubt, match="metadata"):
        model([CANARY])
    call = next(guard.store.calls())
    assert (call.args, call.result, call.details["record"], len(ran)) == ({}, None, "metadata", 1)
    assert (call.usage["input_tokens"], call.usage["output_tokens"]) == (7, 3)


def test_a_masked_result_still_replays_whole(make_guard):
    guard = make_guard(MASKING)
    for function in (echo, lambda **_: pytest.fail("it ran again")):
        with guard.run("job", replay=True):
            assert guard.tool(lambda text, run=function: run(text=text), name="say", context=["run"])(
                CANARY
            ) == {"text": CANARY}
    assert next(guard.store.calls()).args == {"text": "[masked:pattern]"}


def test_an_approver_in_the_process_sees_the_arguments(make_guard, store_url):
    seen = []
    guard = make_guard(METADATA, approver=lambda request: seen.append(request.args) or True)
    guard.tool(echo, name="work")(f"touch {CANARY}")
    assert seen == [{"command": f"touch {CANARY}"}] and not traces(store_url, CANARY)


def test_a_new_after_rule_takes_an_unrecorded_call_as_a_match(make_guard):
    with (guard := make_guard(METADATA)).run(session="s"):
        guard.tool(echo, name="work")("cat notes.txt")
    rule = '[[rule]]\nmatch = "send"\nafter = "read(notes.txt)"\neffect = "deny"'
    with (guard := make_guard(METADATA + rule)).run(session="s"):
        assert guard.decide("send").effect == "deny"


def test_a_hosts_tool(tmp_path, store_url):
    hook = Hook(
        "claude-code", tmp_path, 'allow = ["shell"]\ndeny = ["shell(rm *)"]\ntool.shell.record = "metadata"'
    )
    for command, effect in ((f"echo {CANARY}", "allow"), (f"rm {CANARY}", "deny")):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": effect}
        reply = hook.send({**call, "hook_event_name": "PreToolUse"}, "--store", store_url)
        assert reply["hookSpecificOutput"]["permissionDecision"] == effect
        if effect == "allow":
            hook.send(
                {**call, "hook_event_name": "PostToolUse", "tool_response": CANARY}, "--store", store_url
            )
    assert not traces(store_url, CANARY)


def test_bad_settings_are_named(make_guard):
    with pytest.raises(PolicyError, match="metadata"):
        make_guard('tool.model.record = "none"')
    with pytest.raises(PolicyError, match="can't mask the record"):
        make_guard('[[check]]\non = "record"\nschema = { type = "object" }')
    with pytest.raises(InputError, match="only a policy"):
        Check(find=str.isupper, on="record")
