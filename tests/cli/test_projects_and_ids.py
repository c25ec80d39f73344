"""Sessions' projects and ends, the project filter, and ids that are given by their start."""

import json

import pytest

from sayso import ApprovalRequired, Guard, InputError, Store
from sayso._cli.main import run
from sayso._hook.process import Flags, Hook

SHOP, BLOG = "51dca9e9-235a-498f-88db-b456e2c24200", "51dc0000-235a-498f-88db-b456e2c24200"
ENDS = {
    "claude-code": {"hook_event_name": "SessionEnd", "session_id": SHOP, "reason": "other"},
    "codex": {"hook_event_name": "SessionEnd", "session_id": SHOP, "reason": "other"},
    "gemini": {"hook_event_name": "SessionEnd", "session_id": SHOP, "reason": "exit", "timestamp": "now"},
    "copilot": {"sessionId": SHOP, "reason": "complete", "timestamp": 1},
}


@pytest.fixture
def send(tmp_path, store_url):
    def send(project, payload, host="claude-code"):
        policy = tmp_path / project / "sayso.toml"
        policy.parent.mkdir(exist_ok=True)
        policy.write_text('default = "allow"')
        hook = Hook(Flags.parse([host, "--policy", str(policy), "--store", store_url]))
        response = hook.respond(json.dumps({"cwd": str(policy.parent), **payload}).encode(), print)
        hook.close()
        assert response.status == 0, response.errors
        return response.output

    return send


def call(session, tool, **args):
    return {"hook_event_name": "PreToolUse", "session_id": session, "tool_name": tool, "tool_input": args}


@pytest.fixture
def sayso(store_url, capsys):
    def sayso(*words):
        assert run([*map(str, words), "--store", store_url]) == 0, capsys.readouterr().err
        printed = capsys.readouterr().out
        return [json.loads(line) for line in printed.splitlines()] if "--json" in words else printed

    return sayso


@pytest.mark.both_stores
@pytest.mark.parametrize("host", ENDS)
def test_a_session_ends_when_its_host_says_so_and_opens_with_its_next_call(send, store_url, tmp_path, host):
    with Store(store_url) as store:
        assert send("shop", ENDS[host], host) == "" and store.sessions() == []
        send("shop", call(SHOP, "look"))
        assert [(it.status, it.project) for it in store.sessions()] == [("open", str(tmp_path / "shop"))]
        send("shop", ENDS[host], host)
        assert [it.status for it in store.sessions(status="complete")] == ["complete"]
        assert store.sessions(status="open") == []
        assert list(store.events(SHOP))[-1]["reason"] == ENDS[host]["reason"]
        send("shop", call(SHOP, "look"))
        assert store.session(SHOP).status == "open" and store.verify().ok


@pytest.mark.both_stores
def test_listings_keep_to_one_project(send, sayso, store_url, tmp_path, monkeypatch):
    shop = tmp_path / "shop é%"
    send(shop.name, call(SHOP, "sell"))
    send(shop.name + "2", call(BLOG, "post", workspace=str(shop)))
    with Guard(shop / "sayso.toml", store_url) as guard:
        guard.tool(lambda: None, name="count")()
    (tmp_path / "link").symlink_to(shop)
    (shop / "src").mkdir()
    monkeypatch.chdir(shop / "src")
    (tmp_path / "empty.toml").touch()
    for flag in (["--project"], ["--project", shop], ["--project", tmp_path / "link"]):
        assert [it["tool"] for it in sayso("log", "--json", *flag)] == ["sell", "count"]
        assert [it["id"] for it in sayso("sessions", "--json", "--limit", 1, *flag)] == [SHOP]
        changes = sayso("backtest", tmp_path / "empty.toml", "--json", *flag)
        assert [it["tool"] for it in changes] == ["sell", "count"]
    assert len(sayso("log", "--json", "--project", tmp_path)) == 3


def test_suggest_keeps_to_one_project(sayso, store_url, tmp_path):
    for name in ("shop", "blog"):
        (policy := tmp_path / name / "sayso.toml").parent.mkdir()
        policy.write_text('default = "ask"')
        with Guard(policy, store_url, approver="queue") as guard:
            with pytest.raises(ApprovalRequired):
                guard.tool(lambda: None, name=f"close_{name}")()
            guard.store.reject(guard.store.pending()[0].id)
    found = sayso("suggest", "--policy", policy, "--project", policy.parent)
    assert "close_blog" in found and "close_shop" not in found


@pytest.mark.both_stores
def test_an_id_is_found_by_its_start(send, sayso, store_url):
    for session in (SHOP, BLOG, "job-10"):
        send("shop", call(session, "look"))
    assert [it["session"] for it in sayso("log", "--json", "--session", SHOP[:5])] == [SHOP]
    assert sayso("sessions", BLOG[:8], "--json")[0]["id"] == BLOG
    assert [it["name"] for it in sayso("halt", "--session", SHOP[:8], "--json")] == [SHOP]
    assert "Nothing is halted" in sayso("resume", "--session", SHOP[:6])
    assert [it["name"] for it in sayso("halt", "--session", "job-1", "--json")] == ["job-1"]
    with Store(store_url) as store:
        with pytest.raises(InputError, match="more than one session begins with '51dc'"):
            store.session("51dc")
        first = next(store.calls())
        correction = store.correct(first.id[:24], reason="No")
        assert correction.step == first.id and store.lift(correction.correction_id[:6]).lifted


def test_a_standing_approval_is_revoked_by_the_start_of_its_id(make_guard):
    guard = make_guard('default = "ask"', approver="queue")
    with pytest.raises(ApprovalRequired):
        guard.tool(lambda: None, name="post")()
    request = guard.store.approve(guard.store.pending()[0].id, always="forever")
    guard.store.revoke(request.id[:6])
    assert guard.store.standing() == []
