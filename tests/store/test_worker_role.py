"""Every way in works under the grants that docs/fleet.md gives a worker."""

import pytest
from hosts.hook import Hook
from scenarios.drivers import INTEGRATIONS, CodingAgent, OnClaudeAgent
from web.serving import Client, Server, eventually

from sayso import BudgetExceeded, Guard, Store, StoreError

POLICY = """
default = "allow"
ask = ["shell(echo risky)"]
deny = ["shell(echo banned)"]
tool.act.shell = "command"
tool."shop.act".shell = "command"

[[limit]]
per = "global"
calls = 50
window = "1h"
rate = "50/m"
"""
#: Coding agents, and the SDK that starts one, reach the store as the hook does below.
IN_PROCESS = [kind for kind in INTEGRATIONS if not issubclass(kind, CodingAgent | OnClaudeAgent)]


def outcomes(url):
    with Store(url) as store:
        assert store.verify().ok
        return [call.status for call in store.calls() if "command" in call.args and call.status != "held"]


@pytest.mark.parametrize("integration", IN_PROCESS, ids=lambda kind: kind.__name__)
def test_guards_frameworks_and_the_proxy(integration, home, missing, postgres_url, worker_url, monkeypatch):
    monkeypatch.setenv("SAYSO_STORE", worker_url)
    monkeypatch.setattr("mcp.client.stdio.DEFAULT_INHERITED_ENV_VARS", ["HOME", "PATH", "SAYSO_STORE"])
    host = integration(home.resolve(), missing)
    host.govern(POLICY)
    assert "not today" in host.run(["echo fine", "echo banned", "echo risky"], ["not today"])[2]
    assert outcomes(postgres_url) == ["ok", "refused", "refused"]


def test_the_hook(tmp_path, postgres_url, worker_url):
    hook = Hook("claude-code", tmp_path, POLICY)
    for command, effect in (("echo fine", "allow"), ("echo risky", "ask")):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command}
        reply = hook.send({**call, "hook_event_name": "PreToolUse"}, "--store", worker_url)
        assert reply["hookSpecificOutput"]["permissionDecision"] == effect
        hook.send({**call, "hook_event_name": "PostToolUse", "tool_response": {}}, "--store", worker_url)
    assert outcomes(postgres_url) == ["ok", "ok"]


def test_the_http_api_and_doctor(write_policy, cli, postgres_url, worker_url):
    operator, args = Store(postgres_url), {"command": "echo fine"}
    with Server(worker_url, write_policy(POLICY)) as server:
        agent = Client(server.port, {"Authorization": f"Bearer {operator.add_token('bot')}"})
        call = agent.begin("act", args, session="s").json["id"]
        assert agent.post(f"/api/v1/calls/{call}/finish", args=args, result="fine").status == 200
        eventually(lambda: operator._database.read(lambda tx: tx.rows("SELECT 1 FROM activity")))
    assert outcomes(postgres_url) == ["ok"]
    assert "is sound; entries" in cli("doctor", "--store", worker_url).stdout


def test_a_worker_is_held_to_its_own_amount_and_cannot_raise_it(write_policy, postgres_url, worker_url):
    policy = write_policy('default = "allow"\n[[limit]]\nid = "plan"\ncalls = 5')
    with Store(postgres_url) as operator:
        operator.set_limit("plan", 1, policy=policy)
    with Guard(policy, store=worker_url) as guard:
        store = guard.store
        for change, amount in ((store.set_limit, 9), (store.set_limit, None), (store.credit_limit, 9)):
            with pytest.raises(StoreError, match="permission denied"):
                change("plan", amount, policy=policy)
        act = guard.tool(lambda: "ran", name="act")
        assert act() == "ran"
        with pytest.raises(BudgetExceeded):
            act()
