import json
import threading
import time

import pytest

from sayso import ApprovalRequired, Denied, Guard, InputError, PolicyError

pytestmark = pytest.mark.both_stores

LEVELS = ["none", "read_only", "workspace_write", "process_exec", "network"]
OPEN = 'default = "allow"\n'
READER = OPEN + '[agent.reader]\nceiling = "read_only"\n'


def tool_of(guard, level, name="act"):
    return guard.tool(lambda: "ran", name=name, **({"level": level} if level else {}))


@pytest.mark.parametrize("ceiling", LEVELS)
def test_a_call_runs_up_to_its_ceiling_and_an_undeclared_tool_is_above_all(make_guard, ceiling):
    guard = make_guard(OPEN)
    ran = []
    with guard.run(ceiling=ceiling):
        for level in [*LEVELS, None]:
            act = tool_of(guard, level)
            effect = guard.decide("act").effect
            try:
                act()
                ran.append(level)
            except Denied as denied:
                assert f"above the {ceiling} ceiling of this run" in str(denied)
            assert (effect == "allow") == (level in ran)
    assert ran == LEVELS[: LEVELS.index(ceiling) + 1]


def test_an_agents_ceiling_holds_only_that_agent_and_is_recorded(make_guard):
    heard = []
    guard = make_guard(READER, listeners=[lambda event: heard.append((event.kind, event.decision.effect))])
    act = tool_of(guard, "network")
    with guard.run(agent="reader", allow=["act"], ceiling="network"), pytest.raises(Denied, match="reader"):
        act()
    assert heard == [("decision", "deny"), ("refused", "deny")]
    with guard.run(agent="writer"):
        assert act() == "ran"
    denied, _ = guard.store.calls()
    assert (denied.effect, denied.rule["id"], denied.rule["origin"]) == ("deny", "ceiling", "sayso.toml:2")


@pytest.mark.parametrize(("in_policy", "in_code"), [("network", "none"), ("none", "network")])
def test_the_higher_of_two_declared_levels_counts(make_guard, in_policy, in_code):
    guard = make_guard(f'{OPEN}[tool.act]\nlevel = "{in_policy}"')
    with guard.run(ceiling="process_exec"), pytest.raises(Denied, match="level is network"):
        tool_of(guard, in_code)()


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("ls | wc -l", "allow"),
        ("ls > files.txt", "deny"),
        ("sed -i s/a/b/ notes.txt", "deny"),
        ("curl https://example.com", "deny"),
        ("frobnicate", "deny"),
        ('eval "$X"', "deny"),
    ],
)
def test_a_commands_level_comes_from_its_parse_whatever_the_code_declares(make_guard, command, effect):
    guard = make_guard(READER + '[tool.run]\nshell = "command"')
    guard.tool(lambda command: None, name="run", level="read_only")
    with guard.run(agent="reader"):
        assert [guard.decide(tool, {"command": command}).effect for tool in ("shell", "run")] == [effect] * 2


def test_a_sub_agent_never_has_a_higher_ceiling(make_guard):
    guard = make_guard(READER + '[agent.admin]\nceiling = "network"')
    act = tool_of(guard, "workspace_write")
    guard.store.correct(from_decision={"agent": "sloppy"}, to_decision=0, reason="no", scope="this_persona")
    for outer in ({"agent": "reader"}, {"ceiling": "none"}, {"agent": "sloppy"}):
        with (
            guard.run(**outer),
            guard.run(agent="middle"),
            guard.run(agent="admin", ceiling="network"),
            pytest.raises(Denied, match="ceiling"),
        ):
            act()
    with guard.run(agent="admin"):
        with guard.run(ceiling="none"), pytest.raises(Denied):
            act()
        assert act() == "ran"


def test_a_file_cannot_raise_the_ceiling_of_one_that_it_extends(write_policy, store_url):
    path = write_policy('extends = ["base.toml"]\n[agent.reader]\nceiling = "network"')
    path.with_name("base.toml").write_text(READER)
    with Guard(path, store_url) as guard, guard.run(agent="reader"):
        assert guard.decide("write", {"path": "a"}).effect == "deny"


def test_nobody_is_asked_about_a_call_above_a_ceiling(make_guard):
    guard = make_guard('default = "ask"', approver="queue")
    guard.store.correct(from_decision=1, to_decision=2, reason="too eager", scope="all")
    with pytest.raises(Denied, match="too eager"):
        tool_of(guard, "network")()
    assert guard.store.pending() == []


@pytest.mark.parametrize("lowered_by", ["policy", "correction"])
def test_a_ceiling_lowered_during_a_wait_beats_the_approval(make_guard, write_policy, lowered_by):
    guard = make_guard('default = "ask"', approver="queue", wait=30)

    def operate():
        while not guard.store.pending():
            time.sleep(0.01)
        if lowered_by == "policy":
            write_policy('default = "ask"\n[agent.bot]\nceiling = "read_only"')
        else:
            guard.store.correct(from_decision=1, to_decision=2, reason="r", scope="this_persona", agent="bot")
        guard.store.approve(guard.store.pending()[0].id)

    operator = threading.Thread(target=operate)
    operator.start()
    with guard.run(agent="bot"), pytest.raises(Denied, match="ceiling"):
        tool_of(guard, "network")()
    operator.join()


def test_a_call_under_the_ceiling_still_needs_its_approval(make_guard):
    guard = make_guard('default = "ask"', approver="queue")
    with guard.run(ceiling="network"), pytest.raises(ApprovalRequired):
        tool_of(guard, "none")()


def test_observe_mode_only_records_it(make_guard):
    guard = make_guard('mode = "observe"\n' + READER)
    act = tool_of(guard, "network")
    with guard.run(agent="reader"):
        assert act() == "ran"
    guard.store.correct(from_decision=1, to_decision=2, reason="r", scope="all")
    assert act() == "ran"
    by_policy, by_correction = (call.details["observed"] for call in guard.store.calls())
    assert by_policy["effect"] == by_correction["effect"] == "deny"
    assert "agent reader" in by_policy["reason"] and "correction" in by_correction["reason"]


def test_check_and_test_reflect_it(write_policy, cli):
    write_policy(
        READER + '[[test]]\ntool = "fetch"\nargs.url = "https://a.example"\nagent = "reader"\nexpect = "deny"'
    )

    def effect(*flags):
        return json.loads(cli("check", "--json", "--shell", "touch a", *flags).stdout)["effect"]

    assert (effect("--agent", "reader"), effect()) == ("deny", "allow")
    assert cli("test").stdout.endswith("1 passed\n")
    cli("correct", "--from", "allow", "--to", "deny", "--reason", "r", "--scope", "all")
    assert effect() == "deny"


@pytest.mark.parametrize("lowered_by", ["policy", "correction"])
def test_it_holds_for_hooks(write_policy, cli, lowered_by):
    path = write_policy(OPEN + '[agent.claude-code]\nceiling = "read_only"' * (lowered_by == "policy"))
    if lowered_by == "correction":
        flags = ("--from", "allow", "--to", "deny", "--reason", "r", "--scope", "this_persona")
        cli("correct", *flags, "--actor", "claude-code")

    def answer(command):
        event = {
            "hook_event_name": "PreToolUse",
            "session_id": "s1",
            "cwd": str(path.parent),
            "tool_name": "Bash",
            "tool_input": {"command": command},
            "tool_use_id": "t1",
        }
        reply = cli("hook", "claude-code", "--policy", path, input=json.dumps(event))
        return json.loads(reply.stdout)["hookSpecificOutput"]["permissionDecision"]

    assert (answer("ls"), answer("touch a")) == ("allow", "deny")


def test_a_bad_ceiling_is_an_error(make_guard):
    with pytest.raises(PolicyError, match=r"sayso.toml:2.*read_only"):
        make_guard('[agent.bot]\nceiling = "readonly"')
    with pytest.raises(PolicyError, match="one agent"):
        make_guard('[agent."bot-*"]\nceiling = "none"')
    with pytest.raises(InputError, match="a ceiling is one of"):
        make_guard(OPEN).run(ceiling="low")
