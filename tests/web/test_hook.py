"""Claude Code's hook over HTTP, and installing it."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from hosts.claude_code import ClaudeCode
from web.serving import POLICY, Server, eventually


def send(client, server, tool, given, event="PreToolUse", options=None, **more):
    project = str(server.policy.parent)
    payload = {"session_id": "s", "cwd": project, "hook_event_name": event, "tool_use_id": "t", **more}
    query = urlencode({"project": project, **(options or {})})
    return client.post(f"/hooks/claude-code?{query}", tool_name=tool, tool_input=given, **payload)


def verdict(*args, **options):
    return send(*args, **options).json.get("hookSpecificOutput", {}).get("permissionDecision")


def test_it_decides_records_and_masks_as_the_process_does(server, agent):
    assert verdict(agent, server, "Bash", {"command": "ls"}) == "allow"
    assert verdict(agent, server, "Bash", {"command": "ls"}, options={"silent_allow": 1}) is None
    assert verdict(agent, server, "Bash", {"command": "git push"}, options={"ask": "deny"}) == "deny"
    assert verdict(agent, server, "Bash", {"command": "git push"}) == "ask"
    assert send(agent, server, "Bash", {"command": "git push"}, "PostToolUse", tool_response={}).json == {}
    assert list(server.store.calls())[-1].approver == "ann (in bot)"
    send(agent, server, "lookup", {})
    masked = send(agent, server, "lookup", {}, "PostToolUse", tool_response={"to": "kim@lee-family.org"})
    assert "updatedToolOutput" in masked.text and "kim@" not in masked.text


def test_the_hosts_prompt_is_not_a_way_to_approve_ones_own_call(store_url, write_policy):
    policy = write_policy('[[rule]]\nmatch = "wire"\neffect = "ask"\nself_approve = false')
    with Server(store_url, policy) as server, ThreadPoolExecutor() as threads:
        waiting = threads.submit(verdict, server.client("bot", user="ann"), server, "wire", {})
        server.store.approve(eventually(server.store.pending)[0].id, by="bob")
        assert waiting.result() == "allow"


def test_what_it_cannot_read_gets_no_2xx(server, agent):
    assert send(agent, server, "Bash", {"command": 7}).status == 400
    assert send(agent, server, "Bash", {"command": "ls"}, options={"ask": "me"}).status == 400
    assert agent.send("POST", "/hooks/claude-code", b'{"hook_event_name": "PreTo').status == 400


def test_the_agent_is_denied_the_file_with_its_token_and_every_way_to_another(server, agent, cli):
    assert cli("install", "claude-code", "--url", server.url).returncode == 0
    file = server.policy.parent / ".claude" / "settings.local.json"
    assert "hook settings" in send(agent, server, "Read", {"file_path": str(file)}).text
    for command in ("cat .claude/settings.local.json", "cd .claude && head settings.l*"):
        assert verdict(agent, server, "Bash", {"command": command}) == "deny"
    for command in ("sayso serve --port 0", "python -m sayso token add me --kind approver"):
        assert verdict(agent, server, "Bash", {"command": command}) == "deny"
    assert verdict(agent, server, "Bash", {"command": "ls -a . .claude && git add -A"}) == "allow"


def test_a_token_that_reaches_a_result_is_masked_in_the_record(server, agent):
    send(agent, server, "pay", {})
    send(agent, server, "pay", {}, "PostToolUse", tool_response=f"found {agent.secret}")
    (call,) = server.store.calls()
    assert call.result.startswith("found ") and agent.secret[10:] not in call.result


def test_install_doctor_and_uninstall(server, cli):
    file = server.policy.parent / ".claude" / "settings.local.json"
    cli("install", "claude-code")
    done = cli("install", "claude-code", "--url", server.url, "--ask", "queue", "--wait", "600")
    hooks = json.loads(file.read_text())["hooks"]
    assert list(hooks) == [
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "UserPromptSubmit",
        "SessionEnd",
    ]
    ((handler,),) = [group["hooks"] for group in hooks["PreToolUse"]]
    assert (handler["type"], handler["onFailure"]) == ("http", "block") and handler["timeout"] > 600
    assert file.stat().st_mode & 0o777 == 0o600 and "sayso_" not in done.stdout + handler["url"]
    assert (
        "already"
        in cli("install", "claude-code", "--url", server.url, "--ask", "queue", "--wait", "600").stdout
    )
    assert [(token.kind, token.agent) for token in server.store.tokens()] == [("agent", "claude-code")]
    assert "the server answers" in cli("doctor").stdout
    file.write_text(file.read_text().replace('"block"', '"allow"', 1))
    assert "not as sayso wrote it" in cli("doctor").stdout
    cli("uninstall", "claude-code")
    assert "sayso_" not in file.read_text()


def test_install_leaves_nothing_behind_unless_the_hook_works(server, cli, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for arguments, cause in [
            (["claude-code", "--url", f"http://127.0.0.1:{silent.getsockname()[1]}"], "start `sayso serve`"),
            (["claude-code", "--url", server.url, "--store", tmp_path / "other.db"], "the server's --store"),
            (["claude-code", "--url", "localhost"], "on this machine"),
            (["codex", "--url", server.url], "is for claude-code"),
        ]:
            done = cli("install", *arguments)
            assert done.returncode == 2 and cause in done.stderr
    assert not (server.policy.parent / ".claude").exists() and not server.store.tokens()


@pytest.fixture
def client(home, missing):
    if not ClaudeCode.program():
        missing("the claude-code client (run .ci/clients FOLDER, and set SAYSO_TEST_CLIENTS=FOLDER)")
    return ClaudeCode(home.resolve())


def test_the_real_client_obeys_the_server_and_is_blocked_without_it(client, store_url):
    policy = client.project / "sayso.toml"
    policy.write_text(
        POLICY.replace('"lookup", ', '"shell(./act fine)", ').replace("drop_table", "shell(./act no)")
    )
    with Server(store_url, policy) as server:
        client.sayso("install", "claude-code", "--url", server.url, "--store", store_url, "--ask", "queue")

        def approve():
            server.store.approve(eventually(server.store.pending, 90)[0].id)

        ran, shown = client.run("./act fine", "./act no", "./act risky", meanwhile=approve)
        assert ran == ["fine", "risky"] and "shell(./act no)" in shown[1]
        assert [call.status for call in server.store.calls(tool="shell")] == ["ok", "refused", "ok"]
    ran, shown = client.run("./act fine")
    assert ran == [] and "sayso_" not in shown[0]
