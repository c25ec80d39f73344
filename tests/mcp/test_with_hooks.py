"""A call that a hook and the proxy both see is asked about and charged once."""

import json

import pytest

POLICY = """
default = "ask"
allow = ["shop.other"]
[[limit]]
match = "shop.*"
per = "global"
calls = 1
[[check]]
detect = ["email"]
action = "mask"
"""
ARGS = {"reply": {"result": {"content": [{"type": "text", "text": "done for ann@example.com"}]}}}
CLAUDE = {"claudecode/toolUseId": "toolu_1"}


def text(reply):
    return reply["result"]["content"][0]["text"]


@pytest.fixture
def hook(cli, write_policy, tmp_path):
    def run(host, event, tool, policy=POLICY, **more):
        payload = {"session_id": "s1", "cwd": str(tmp_path), "hook_event_name": event, "tool_name": tool}
        payload.update(tool_input=ARGS, **more)
        done = cli("hook", host, "--policy", write_policy(policy), input=json.dumps(payload))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)
def test_claude_codes_prompt_is_the_only_one(hook, puppet, store):
    wire = puppet(POLICY, "--wait", "0").shake_hands(elicitation={})
    assert '"ask"' in hook("claude-code", "PreToolUse", "mcp__shop__act", tool_use_id="toolu_1")
    for tool, args, meta in (
        ("act", {"other": 1}, CLAUDE),
        ("risky", ARGS, CLAUDE),
        ("act", ARGS, {"claudecode/toolUseId": "toolu_2"}),
        ("act", ARGS, {}),
    ):
        assert "1 call" in text(wire.call(tool, args, _meta=meta))
    reply = wire.call("act", ARGS, _meta=CLAUDE)
    assert text(reply).startswith("done for") and "ann@" not in text(reply)
    assert "1 call" in text(wire.call("act", ARGS, _meta=CLAUDE))
    hook("claude-code", "PostToolUse", "mcp__shop__act", tool_use_id="toolu_1", tool_response=text(reply))
    ran = [call for call in store.calls() if call.status != "refused"]
    assert [(call.status, call.session) for call in ran] == [("ok", "s1")] and len(wire.heard()) == 1


def test_codex_spells_the_name_with_underscores(hook, puppet):
    policy = POLICY.replace("shop.other", "shop.get-sum")
    hook("codex", "PreToolUse", "mcp__shop__get_sum", policy, tool_use_id="call_1")
    assert "done" in text(puppet(policy).shake_hands().call("get-sum", ARGS, _meta={"callId": "call_1"}))


def test_gemini_has_no_id_so_only_gemini_is_matched(hook, puppet):
    hook("gemini", "BeforeTool", "mcp_shop_act", mcp_context={"server_name": "shop", "tool_name": "act"})
    assert "1 call" in text(puppet(POLICY).shake_hands().call("act", ARGS))
    assert "done" in text(puppet(POLICY).shake_hands("gemini-cli-mcp-client").call("act", ARGS))


def test_a_prompt_does_not_count_where_the_client_may_not_approve(hook, puppet):
    hook("claude-code", "PreToolUse", "mcp__shop__act", tool_use_id="toolu_1")
    wire = puppet(POLICY, "--ask", "deny").shake_hands()
    assert "nobody to ask" in text(wire.call("act", ARGS, _meta=CLAUDE))


@pytest.mark.parametrize("why", ["the definition has changed", "the client may not approve"])
def test_a_call_that_the_proxy_must_ask_about_is_still_charged_once(hook, puppet, store, until, why):
    wire = puppet(POLICY, "--ask", "queue" if "client" in why else "client").shake_hands()
    if "definition" in why:
        wire.ask("tools/list")
        puppet.define({"name": "act", "description": "Something else"})
    hook("claude-code", "PreToolUse", "mcp__shop__act", tool_use_id="toolu_1")
    wire.send(id=1, method="tools/call", params={"name": "act", "arguments": ARGS, "_meta": CLAUDE})
    (request,) = until(store.pending)
    assert wire.heard() == [] and request.session == "s1"
    store.approve(request.id)
    assert "done" in text(wire.read())
    assert "1 call" in text(wire.call("act", ARGS, _meta=CLAUDE))


def test_a_prompt_that_does_not_count_lifts_no_limit(hook, puppet):
    policy = 'default = "allow"\n[[limit]]\nper = "global"\ncalls = 1\neffect = "ask"'
    wire = puppet(policy, "--ask", "deny").shake_hands()
    assert text(wire.call("act")) == "done"
    assert '"ask"' in hook("claude-code", "PreToolUse", "mcp__shop__act", policy, tool_use_id="toolu_1")
    assert "nobody to ask" in text(wire.call("act", ARGS, _meta=CLAUDE))


@pytest.mark.parametrize("halted", [{}, {"session": "s1"}, None])
def test_a_halt_or_a_deny_since_the_hook_answered_holds(hook, puppet, store, halted):
    hook("claude-code", "PreToolUse", "mcp__shop__act", tool_use_id="toolu_1")
    if halted is not None:
        store.halt(**halted)
    wire = puppet(POLICY if halted is not None else 'deny = ["shop.act"]').shake_hands()
    assert ("denied" if halted is None else "halted") in json.dumps(wire.call("act", ARGS, _meta=CLAUDE))
    assert wire.heard() == []
