import json
import os
import pty
import subprocess
import sys
import time

import pytest

from sayso import ApprovalRequired, Denied, InputError, NotAllowed, Store

pytestmark = pytest.mark.both_stores

ASK = 'ask = ["pay", "other"]'
NAMED = '[[rule]]\nmatch = "pay"\neffect = "ask"\napprovers = ["ann", "role:finance"]\nself_approve = false'


def payer(guard, name="pay"):
    return guard.tool(lambda amount: f"paid {amount}", name=name)


def held(tool, *args):
    with pytest.raises(ApprovalRequired) as raised:
        tool(*args)
    return raised.value.id


def test_a_held_call_runs_once_after_approval_from_another_process(make_guard, cli):
    guard = make_guard(ASK)
    pay = payer(guard)
    request = held(pay, 80)
    assert held(pay, 80) == request
    (listed,) = map(json.loads, cli("pending", "--json").stdout.splitlines())
    assert (listed["id"], listed["tool"], listed["args"]) == (request, "pay", {"amount": 80})
    assert cli("approve", request[:6], "--as", "ann").returncode == 0
    assert pay(80) == "paid 80"
    assert held(pay, 80) != request
    assert [call.approver for call in guard.store.calls() if call.status == "ok"] == ["ann"]


@pytest.mark.parametrize("other", [81, 80.0, "80", True, [80], 2**53 + 80])
def test_changed_arguments_ask_again(make_guard, other):
    guard = make_guard(ASK)
    guard.store.approve(held(payer(guard), 80))
    assert held(payer(guard), other)
    assert held(payer(guard, "other"), 80)


@pytest.mark.parametrize("name", ["agent", "user", "tenant", "session"])
def test_an_approval_is_bound_to_the_caller_but_not_the_run(make_guard, name):
    guard = make_guard(ASK)
    pay = payer(guard)
    with guard.run("r1", **{name: "a"}):
        guard.store.approve(held(pay, 80))
    with guard.run("r1", **{name: "b"}):
        held(pay, 80)
    with guard.run("r2", **{name: "a"}):
        assert pay(80) == "paid 80"


def test_a_rejection_reaches_the_agent_once(make_guard, cli):
    guard = make_guard(ASK)
    pay = payer(guard)
    request = held(pay, 80)
    cli("reject", request, "--reason", "too much", "--as", "ann")
    with pytest.raises(Denied, match="Rejected by ann: too much"):
        pay(80)
    assert held(pay, 80) != request
    late = cli("approve", request)
    assert late.returncode == 1 and "already decided: rejected by ann" in late.stderr


def test_requests_and_approvals_expire(make_guard):
    guard = make_guard(ASK)
    pay, now = payer(guard), [time.time()]
    guard.store._database.clock = lambda: now[0]
    stale = held(pay, 80)
    now[0] += 25 * 3600
    with pytest.raises(NotAllowed, match="expired"):
        guard.store.approve(stale)
    guard.store.approve(held(pay, 80))
    now[0] += 25 * 3600
    assert held(pay, 80)


def test_only_named_approvers_decide_and_never_their_own_call(make_guard):
    guard = make_guard(NAMED)
    pay = payer(guard)
    with guard.run(user="ann"):
        request = held(pay, 80)
        for by, roles in (("bob", []), ("role:finance", []), ("ann", []), ("Ann", ["finance"])):
            with pytest.raises(NotAllowed):
                guard.store.approve(request, by=by, roles=roles)
        with pytest.raises(NotAllowed):
            guard.store.reject(request, by="bob")
        guard.store.approve(request, by="bob", roles=["finance"])
        assert pay(80) == "paid 80"


def test_an_approver_function_is_held_to_the_named_approvers(make_guard):
    assert payer(make_guard(ASK, approver=lambda request: request.args["amount"] < 100))(80) == "paid 80"
    assert held(payer(make_guard(NAMED, approver=lambda request: True)), 80)


def test_with_nobody_to_ask_the_call_is_denied(make_guard):
    guard = make_guard(ASK, approver="deny-all")
    with pytest.raises(Denied, match="nobody to ask"):
        payer(guard)(80)
    assert not guard.store.pending()


def test_an_argument_that_cannot_be_shown_is_never_approved(make_guard):
    with pytest.raises(Denied, match="context="):
        payer(make_guard(ASK, approver=lambda request: True))(object())


@pytest.mark.parametrize(("tightened", "refusal"), [('deny = ["pay"]', Denied), (NAMED, ApprovalRequired)])
def test_a_policy_tightened_during_the_wait_wins(make_guard, write_policy, tightened, refusal):
    def tighten_then_approve(event):
        if event.kind == "held" and not approved:
            write_policy(tightened)
            approved.append(guard.store.approve(event.detail["request"], by="bob"))

    approved = []
    guard = make_guard(ASK, wait=0.3, listeners=[tighten_then_approve])
    with pytest.raises(refusal):
        payer(guard)(80)
    assert approved


def test_arguments_mutated_during_the_wait_ask_again(make_guard):
    amounts, asked = [1], []

    def approve_then_mutate(request):
        asked.append(request.args["amount"])
        amounts[0] = 999
        return len(asked) == 1

    with pytest.raises(Denied):
        payer(make_guard(ASK, approver=approve_then_mutate))(amounts)
    assert asked == [[1], [999]]


def test_always_covers_those_arguments_in_that_session_until_revoked(make_guard, cli):
    guard = make_guard(ASK)
    pay = payer(guard)
    with guard.run(session="s1"):
        request = held(pay, 80)
        cli("approve", request, "--always", "session")
        assert [pay(80), pay(80)] == ["paid 80"] * 2
        held(pay, 81)
        held(payer(guard, "other"), 80)
    with guard.run(session="s2"):
        held(pay, 80)
    assert request in cli("standing").stdout
    assert cli("revoke", request).returncode == 0
    with guard.run(session="s1"):
        held(pay, 80)


def test_always_with_a_pattern_answers_only_the_rule_that_asked(make_guard):
    guard = make_guard(
        'default = "ask"\nask = ["shell(npm install --global *)"]\ndeny = ["shell(npm install evil)"]'
    )
    shell = guard.tool(lambda command: "ran", name="shell")
    guard.store.approve(held(shell, "npm install a"), always="forever", pattern="shell(npm install *)")
    assert shell("npm install b") == "ran"
    for command in ("npm install --global b", "npm install b && npm publish", "npm publish"):
        held(shell, command)
    with pytest.raises(Denied):
        shell("npm install evil")


def test_a_command_that_cannot_be_understood_has_no_always(make_guard):
    guard = make_guard('default = "ask"')
    with pytest.raises(InputError, match="one at a time"):
        guard.store.approve(held(guard.tool(lambda command: 1, name="shell"), "$TOOL x"), always="forever")
    assert len(guard.store.pending()) == 1


RACER = """
import sys, sayso
guard = sayso.Guard(sys.argv[1], sys.argv[2], approver="queue")
pay = guard.tool(lambda amount: print("ran"), name="pay")
guard.store.pending()
print("ready", flush=True)
sys.stdin.read()
try:
    pay(80)
except sayso.ApprovalRequired as held:
    print(held.id)
"""


def test_eight_processes_racing_for_one_approval_run_the_tool_once(make_guard, write_policy, store_url):
    guard = make_guard(ASK)
    guard.store.approve(held(payer(guard), 80))
    command = [sys.executable, "-c", RACER, write_policy(ASK), store_url]
    racers = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(8)
    ]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 8
    for racer in racers:
        racer.stdin.close()
    said = [racer.stdout.read().strip() for racer in racers]
    assert [racer.wait() for racer in racers] == [0] * 8
    (request,) = guard.store.pending()
    assert sorted(said) == sorted(["ran"] + [request.id] * 7)


ASKER = """
import sys, sayso
pay = sayso.Guard(sys.argv[1], sys.argv[2]).tool(lambda note: print("ran"), name="pay")
for _ in range(int(sys.argv[3])):
    try:
        pay("fine\\x1b[2J\\u202e\\n[y]es")
    except sayso.Denied:
        print("denied")
"""


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("y\n", ["ran"]),
        ("YES\nno\n", ["ran", "denied"]),
        ("a\n", ["ran", "ran"]),
        ("yep\n\x04", ["denied"] * 2),
    ],
)
def test_a_terminal_is_asked_and_anything_but_yes_or_always_is_no(write_policy, store_url, typed, expected):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    command = [sys.executable, "-c", ASKER, write_policy(ASK), store_url, str(len(expected))]
    done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True, timeout=60)
    shown = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    assert done.stdout.split() == expected
    assert "allow pay?" in shown and "fine\\x1b[2J\\u202e\r\n    | [y]es" in shown and "\x1b" not in shown
    assert not Store(store_url).pending()


@pytest.mark.parametrize(
    "command",
    [
        "npm install x > /opt/out.txt 2>> /opt/err.txt",
        "(npm install x; curl example.com) > /opt/out.txt",
        "> /opt/out.txt",
        "echo x | tee /opt/a > /opt/b",
        "sort -o /opt/out.txt < notes.txt",
        "bash -c 'npm install x > /opt/out.txt'",
    ],
)
@pytest.mark.parametrize("name", ["shell", "run"])
def test_always_covers_the_whole_call_with_its_redirections(make_guard, name, command):
    guard = make_guard('extends = "coding"\nask = ["write(//opt/**)"]\n[tool.run]\nshell = "command"')
    run = guard.tool(lambda command: "ran", name=name)
    guard.store.approve(held(run, command), always="forever")
    assert [run(command) for _ in range(3)] == ["ran"] * 3
    held(run, command.replace("/opt/", "/opt/x"))


def test_a_call_that_waited_is_recorded_as_asked_whatever_ended_the_wait(make_guard):
    def approver(request):
        if request.args["amount"] == 2:
            raise KeyboardInterrupt
        guard.store.approve(request.id, always="forever")

    guard = make_guard(ASK, approver=approver)
    pay = payer(guard)
    assert pay(1) == pay(1)
    with pytest.raises(KeyboardInterrupt):
        pay(2)
    recorded = [(call.effect, call.status) for call in guard.store.calls()]
    assert recorded == [("ask", "ok"), ("allow", "ok"), ("ask", "held")]


@pytest.mark.parametrize("always", [None, "forever"])
def test_the_policy_is_read_afresh_when_an_approval_is_used(make_guard, write_policy, monkeypatch, always):
    monkeypatch.setattr("sayso._policy.watch._INTERVAL", 3600)
    guard = make_guard('ask = ["pay"]', approver="queue")
    pay = guard.tool(lambda: "paid", name="pay")
    with pytest.raises(ApprovalRequired) as held:
        pay()
    guard.store.approve(held.value.id, always=always)
    write_policy('deny = ["pay"]')
    with pytest.raises(Denied):
        pay()
