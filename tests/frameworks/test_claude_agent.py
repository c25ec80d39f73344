"""The Claude Agent SDK. Each session starts the real client, so each test shows several things."""

import asyncio
import json

import pytest
from claude_agent_sdk import HookMatcher, PermissionResultAllow, PermissionResultDeny
from frameworks.on_claude import ClaudeAgent
from frameworks.policy import used
from hosts.claude_code import Messages

from sayso import Guard
from sayso.integrations import claude_agent

POLICY = """
allow = ["shell(./act fine*)"]
ask = ["shell(./act risky*)", "shop.*"]
deny = ["shell(./act banned)"]

[[rule]]
match = "shell(./act grave)"
effect = "ask"
approvers = ["role:finance"]

[[limit]]
match = ["shell(./act *)", "shop.*"]
per = "tenant"
calls = 100
"""


@pytest.fixture
def claude(home):
    return ClaudeAgent(home.resolve())


@pytest.fixture
def governed(claude, store_url):
    made = []

    def make(policy):
        (claude.project / "sayso.toml").write_text(policy)
        made.append(Guard(claude.project / "sayso.toml", store_url))
        return made[-1]

    yield make
    for guard in made:
        guard.close()


def test_edits_are_judged_again_and_only_an_approver_counts_in_either_place(claude, governed):
    guard = governed(POLICY)
    edits = {"risky1": "fine", "risky2": "banned", "risky3": "risky4"}

    async def can_use_tool(name, given, context):
        (request,) = guard.store.pending()
        assert request.id in context.decision_reason and request.tenant == "acme"
        what = given["command"].split()[1]
        if what == "risky5":
            guard.store.approve(request.id, by="ann")
            await asyncio.Event().wait()
        return PermissionResultAllow(updated_input={"command": f"./act {edits.get(what, what)}"})

    commands = [f"./act {what}" for what in (*edits, "grave", "risky5")]
    with guard.run(tenant="acme", user="u7"):
        ran, shown = claude.converse(guard, *commands, can_use_tool=can_use_tool)
    assert ran == ["fine", "risky4", "risky5"] and used(guard) == [3] and guard.store.pending() == []
    assert "shell(./act banned)" in shown[1] and "only role:finance" in shown[3]
    ended = [(call.args["command"], call.approver) for call in guard.store.calls() if call.status == "ok"]
    assert ended == [("./act fine", None), ("./act risky4", "u7"), ("./act risky5", "ann")]


class AllAtOnce(Messages):
    def answer(self, request):
        self.shown = list(self.results(request)) if request.get("tools") else self.shown
        if self.shown or not request.get("tools"):
            return self.events(request, 9, None)
        turns = [self.events(request, number, call) for number, call in enumerate(self.calls)]
        blocks = [{**event, "index": number} for number, turn in enumerate(turns) for event in turn[1:4]]
        return [turns[0][0], *blocks, *turns[0][4:]]


def test_parallel_approvals_of_equal_calls_stay_apart(claude, governed):
    from claude_agent_sdk import ToolAnnotations, create_sdk_mcp_server, tool

    guard, done, asked = governed(POLICY), [], []

    # The client runs only read-only tools side by side.
    @tool("look", "Look.", {}, annotations=ToolAnnotations(readOnlyHint=True))
    async def look(args):
        done.append(args)
        return {"content": [{"type": "text", "text": "looked"}]}

    async def can_use_tool(name, given, context):
        asked.append(context.decision_reason)
        while len(asked) < 2:
            await asyncio.sleep(0.01)
        first = context.tool_use_id.endswith("0")
        return PermissionResultDeny(message="a duplicate") if first else PermissionResultAllow()

    servers = {"shop": create_sdk_mcp_server("shop", tools=[look])}
    calls = [("mcp__shop__look", {})] * 2
    _, shown = claude.converse(guard, *calls, model=AllAtOnce, can_use_tool=can_use_tool, mcp_servers=servers)
    assert len(set(asked)) == 2 and len(done) == 1 and used(guard) == [1]
    assert sorted("a duplicate" in text for text in shown) == [False, True] and "looked" in json.dumps(shown)


def test_with_no_callback_a_call_is_queued_and_a_fault_blocks_and_usage_counts(claude, governed, monkeypatch):
    guard = governed(POLICY + '[[limit]]\nper = "global"\ntokens = 1000')
    real = claude_agent.Responder.answer_unless_held

    def answer(responder, event):
        if event.args["command"] == ("./act fine2" if event.before else "./act fine3"):
            raise RuntimeError("a fault")
        for request in guard.store.pending():
            guard.store.approve(request.id)
        return real(responder, event)

    monkeypatch.setattr(claude_agent.Responder, "answer_unless_held", answer)
    ran, shown = claude.converse(
        guard, "./act risky", "./act risky", "./act fine2", "./act fine3", allowed_tools=["Bash"]
    )
    assert ran == ["risky", "fine3"] and "sayso approve" in shown[0] and "did fine3" not in shown[3]
    assert used(guard)[1] == 5 * 15


def test_a_runs_ceiling_holds(claude, governed):
    guard = governed(POLICY)
    with guard.run(ceiling="read_only"):
        ran, shown = claude.converse(guard, "./act fine", allowed_tools=["Bash"])
    assert ran == [] and "read_only" in shown[0]


def test_input_that_a_hook_of_the_users_own_changes_is_judged(claude, governed):
    guard, changes = governed(POLICY), {"./act fine1": "./act banned", "./act fine2": "./act fine3"}

    async def rewrite(event, label, context):
        changed = {"command": changes[event["tool_input"]["command"]]}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": changed}}

    ran, shown = claude.converse(guard, *changes, hooks={"PreToolUse": [HookMatcher("Bash", [rewrite])]})
    assert ran == ["fine3"] and "shell(./act banned)" in shown[0]
    assert [call.args["command"] for call in guard.store.calls() if call.status == "ok"] == ["./act fine3"]


def test_a_replayable_run_is_free_afterwards_and_the_model_hears_of_an_edit(claude, governed):
    guard = governed(POLICY)

    async def can_use_tool(name, given, context):
        return PermissionResultAllow(updated_input={"command": "./act risky33"})

    class Listening(Messages):
        def answer(self, request):
            heard.append(json.dumps(request["messages"]))
            return super().answer(request)

    heard, commands = [], ["./act fine", "./act fine", "./act risky70"]
    with guard.run("ticket", replay=True):
        ran, _ = claude.converse(guard, *commands, model=Listening, can_use_tool=can_use_tool)
    assert ran == ["fine", "fine", "risky33"] and guard.store.in_doubt() == []
    assert any("approver changed" in text for text in heard)
    with guard.run("ticket", replay=True):
        ran, shown = claude.converse(guard, *commands, can_use_tool=can_use_tool)
    assert ran == [] and all("has run already" in text for text in shown) and "did risky33" in shown[2]
