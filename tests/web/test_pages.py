"""What each page shows and does."""

import contextlib
import csv
import io
import json
import re
import sqlite3
from datetime import UTC, datetime

import pytest
from web.serving import Server, eventually, leave_in_doubt

from sayso import Guard, Refused
from sayso._web.app import ROUTES

HOSTILE = '<img src=x onerror=alert(1)>"\u202e\x1b[2J\0'


@pytest.mark.both_stores
def test_the_inbox_shows_who_asks_why_and_exactly_what_will_run(agent, approver):
    assert "0 waiting" in approver.get("/").words
    agent.ask("shell", {"command": "ls && git push origin main"}, session="s1")
    edit = {"path": "/etc/motd", "old_string": "same\nold", "new_string": "same\n\tnew", "replace_all": True}
    agent.ask("write", edit)
    page = approver.get("/")
    for words in (
        "agentbot",
        "userann",
        "sessions1",
        "the default is to ask",
        "allowls askgit push origin main",
    ):
        assert words in page.words
    assert re.search("<span>same\n</span> *<del>old\n</del> *<ins>\tnew\n</ins>", page.text)
    assert "replace_all true" in page.words


def test_a_huge_edit_is_shown_whole(agent, approver):
    lines = [f"line {n % 7}" for n in range(30_000)]
    agent.ask(
        "edit", {"edits": [{"old_string": "\n".join(lines), "new_string": "\n".join(lines[::-1]) + "!"}]}
    )
    page = approver.get("/").text
    assert page.count("line 6") == 2 * lines.count("line 6") and "line 0!" in page


@pytest.mark.both_stores
def test_always_makes_a_standing_approval_that_can_be_revoked(server, agent, approver):
    request = agent.ask("shell", {"command": "npm install a"})
    approver.submit(f"/requests/{request}/approve", always="forever", pattern="shell(npm install *)")
    assert agent.begin("shell", {"command": "npm install b"}).json["approver"] == "bob"
    assert "shell(npm install *)" in approver.get("/standing").words
    approver.submit(f"/standing/{request}/revoke")
    assert agent.begin("shell", {"command": "npm install b"}).status == 409
    assert "There are none" in approver.get("/standing").words


@pytest.mark.both_stores
def test_a_step_in_doubt_is_settled_in_the_inbox(server, approver):
    leave_in_doubt(server, "acme")
    page = approver.get("/")
    assert "In doubt" in page.words and "order A1" in page.words and "tenantacme" in page.words
    action = re.search('action="(.*?/settle)"', page.text)[1]
    assert "double quotes" in approver.submit(action, outcome="done", result="paid").words
    assert approver.submit(action, outcome="done", result='{"receipt": 7}').status == 303
    guard = Guard(server.policy, server.store)
    with guard.run("run-A1", tenant="acme", replay=True):
        assert guard.tool(lambda order: "ran again", name="pay")("A1") == {"receipt": 7}
    assert "0 waiting" in approver.get("/").words


@pytest.mark.both_stores
def test_a_session_is_a_timeline(server, approver):
    guard = Guard(server.policy, server.store, approver="queue")
    with guard.session("../a b?", task="Refund the order") as session:
        session.add_message("user", "Please hurry")
        guard.tool(lambda: 1, name="pay")()
        for name in ("drop_table", "deploy"):
            with contextlib.suppress(Refused):
                guard.tool(lambda: 1, name=name)()
        session.finish("Done")
    listing = approver.get("/sessions")
    assert "Refund the order" in listing.words and "1 allowed · 1 asked · 1 denied" in listing.words
    words = approver.get(re.search(r'href="(/session\?.*?)"', listing.text)[1]).words
    story = (
        "Session created",
        "Please hurry",
        "pay",
        "drop_table",
        "deploy",
        "Session completed",
    )
    assert re.search(".*".join(story), words)


@pytest.mark.both_stores
def test_usage_charts_calls_and_spend(server, approver):
    acme = server.client("acme", tenant="acme")
    for tool in ("search", "search", "drop_table", "deploy"):
        acme.begin(tool)
    eventually(lambda: "acme 2 of 3" in approver.get("/usage").words)
    for span in ("24h", "7d", "30d"):
        page = approver.get("/usage", span=span)
        assert "4 calls 2 allowed1 asked1 denied" in page.words and 'width="66%"' in page.text


@pytest.mark.both_stores
def test_a_correction_of_a_call_names_its_maker_holds_the_agent_and_is_lifted(server, agent, approver):
    call = agent.begin("pay").json["id"]
    assert "This should not have been allowed" in approver.get(f"/calls/{call}").words
    assert approver.submit(f"/calls/{call}/correct", reason=" ").status == 400
    approver.submit(f"/calls/{call}/correct", reason="Wrong payee", scope="this_persona")
    (correction,) = server.store.corrections()
    assert (correction.applied_by, correction.to_decision, correction.step) == (
        "bob",
        {"effect": "deny"},
        call,
    )
    assert "Wrong payee" in approver.get("/corrections").words and agent.begin("pay").status == 403
    approver.submit("/corrections/lift", id=correction.correction_id)
    assert agent.begin("pay").status == 201


def test_long_lists_go_on_in_further_pages(server, agent, approver):
    for n in range(51):
        server.store.approve(agent.ask("deploy", {"to": f"place-{n}."}), always="forever")
        server.store.correct(from_decision="allow", to_decision="deny", reason=f"place-{n}.")
    for path in ("/standing", "/corrections"):
        first = approver.get(path).text
        second = approver.get(re.search(r'href="([^"]*)">Older', first)[1]).text
        assert len(set(re.findall(r"place-\d+", first + second))) == 51 and "Older</a>" not in second


def test_a_broken_edit_of_the_policy_is_announced(server, agent, approver):
    server.policy.write_text('defualt = "allow"')
    eventually(lambda: re.search("not in force here.*defualt", approver.get("/").words))
    assert agent.begin("drop_table").status == 403


@pytest.mark.both_stores
def test_pages_follow_a_prune(server, agent, approver):
    agent.begin("drop_table", session="old")
    assert "1 denied" in approver.get("/sessions").words
    assert server.store.prune(datetime.now(UTC)) > 0
    agent.begin("drop_table", session="new")
    assert "old" not in approver.get("/sessions").words and approver.get("/session", id="old").status == 404
    assert [it["session"] for it in approver.get("/api/v1/calls", agent="bot").json["calls"]] == ["new"]
    kept = server.store._database.read(lambda tx: tx.rows("SELECT session FROM activity"))
    assert kept == [("new",)]


def test_an_answer_sends_the_policys_notice(store_url, write_policy, tmp_path):
    heard = tmp_path / "heard"
    command = json.dumps(["/bin/sh", "-c", 'cat >> "$0"', str(heard)])
    policy = write_policy(f'default = "ask"\n[[notify]]\ncommand = {command}\non = "decided"')
    with Server(store_url, policy) as server:
        request = server.client("bot").ask("deploy")
        server.client("bob", "approver").submit(f"/requests/{request}/approve")
        eventually(lambda: heard.exists() and request in heard.read_text())


def test_an_imported_correction_of_any_shape_is_listed(server, approver):
    odd = {"from_decision": [1], "to_decision": None, "timestamp": "2016-12-31T23:59:60Z"}
    server.store.correct(**odd, reason="From elsewhere", scope="all")
    assert "From elsewhere" in approver.get("/corrections").words


@pytest.mark.both_stores
def test_the_halt_switch(agent, approver):
    approver.submit("/halts", scope="all", reason="Fire drill")
    assert "halted by bob: Fire drill" in agent.begin("pay").json["message"]
    assert "Everything is halted by bob" in approver.get("/record").words
    approver.submit("/halts/resume", scope="all")
    approver.submit("/halts", scope="tool", name="lookup")
    assert (agent.begin("pay").status, agent.begin("lookup").status) == (201, 403)


@pytest.mark.both_stores
def test_the_record_is_verified_in_the_background(agent, approver):
    agent.begin("pay")
    assert "A check is running" in approver.get("/verification").words
    eventually(lambda: "The record verifies" in approver.get("/verification").words)


def test_damage_is_named(server, agent, approver):
    agent.begin("pay")
    eventually(lambda: "The record verifies" in approver.get("/verification").words)
    connection = sqlite3.connect(server.location, isolation_level=None)
    connection.execute("UPDATE entries SET tool = 'lookup' WHERE kind = 'call'")
    connection.close()
    approver.submit("/verification")
    eventually(lambda: re.search("is damaged.* was changed", approver.get("/verification").words))


def test_agents_text_is_text_on_every_page(server, approver):
    name = "<img src=x>"
    agent = server.client(name)
    standing = agent.ask(name, {HOSTILE: HOSTILE}, session=name)
    server.store.approve(standing, always="session")
    call = agent.begin(name, {HOSTILE: HOSTILE}, session=name).json["id"]
    agent.post(f"/api/v1/calls/{call}/finish", args={HOSTILE: HOSTILE}, error=HOSTILE)
    agent.ask("shell", {"command": f"ls; frob '{HOSTILE[:-1]}'"})
    request = agent.ask(
        "write", {"path": "/etc/a", "old_string": HOSTILE, "new_string": [HOSTILE], "content": HOSTILE}
    )
    server.store.correct(call, reason=HOSTILE)
    server.store.halt(HOSTILE, agent=name)
    with Guard(server.policy, server.store).session(name, task=HOSTILE) as session:
        session.add_message("user", HOSTILE)
    made_visible = set()
    for route in ROUTES:
        if route.method == "GET" and route.kinds and not route.operation and route.path != "/record.jsonl":
            path = route.path.replace("{id}", call if "calls" in route.path else request)
            answer = approver.get(path, id=name, text="onerror")
            text = "".join(answer.json["cards"]) if path == "/inbox/changes" else answer.text
            assert answer.status == 200 and not re.search("[\u202e\x1b\0]", text), path
            assert "<img" not in text or path == "/record.csv", path
            if "\\u202e" in text:
                made_visible.add(path.split("/")[1])
    assert made_visible >= {"", "requests", "session", "sessions", "record", "calls", "corrections", "halts"}


@pytest.mark.both_stores
def test_exports_hold_what_the_search_finds_and_no_formula(server, agent, approver):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", 'a";=1,\n=2']
    for formula in formulas:
        call = agent.begin("pay", {"to": "café"}, session="=cmd").json["id"]
        agent.post(f"/api/v1/calls/{call}/finish", args={"to": "café"}, result=formula)
    agent.begin("lookup")
    text = approver.get("/record.csv", text="CAFÉ").text
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    shown = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "\\t=1", "\\r=1", "'\uff1d1", 'a";=1,\\n=2']
    assert [row["result"] for row in rows] == shown[::-1]
    assert (rows[0]["session"], rows[0]["args"]) == ("'=cmd", '{"to": "café"}')
    lines = approver.get("/record.jsonl", tool="p*").text.splitlines()
    assert [json.loads(line)["result"] for line in lines] == formulas[::-1]
