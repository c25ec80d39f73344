"""The JSON API, and that its OpenAPI file tells the truth."""

import http.client
import json
import re
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import jsonschema_rs
import openapi_spec_validator
import pytest
from web.serving import POLICY, Client, Server, eventually

from sayso import InputError
from sayso._store.waiting import expiries
from sayso._web.app import ROUTES

FILE = Path(__file__).parents[2] / "docs" / "openapi.json"
SPEC = json.loads(FILE.read_text())


@pytest.fixture(autouse=True)
def answers_are_as_documented(monkeypatch):
    send = Client.send

    def checked(self, method, path, *args, **headers):
        answer = send(self, method, path, *args, **headers)
        (name,) = [
            it for it in SPEC["paths"] if re.fullmatch(it.replace("{id}", "[^/]+"), path.split("?")[0])
        ]
        described = SPEC["paths"][name][method.lower()]["responses"][str(answer.status)]
        if "$ref" in described:
            described = SPEC["components"]["responses"][str(answer.status)]
        schema = described["content"]["application/json"]["schema"]
        jsonschema_rs.validate({**schema, "components": SPEC["components"]}, answer.json)
        return answer

    monkeypatch.setattr(Client, "send", checked)


def test_the_file_in_the_docs_is_the_one_served_and_has_every_json_route(agent):
    openapi_spec_validator.validate(SPEC)
    assert agent.get("/openapi.json").json == SPEC, f"save what /openapi.json serves as {FILE}"
    documented = {(method.upper(), path) for path, methods in SPEC["paths"].items() for method in methods}
    prefixes = ("/api/", "/hooks/", "/health", "/openapi")
    assert documented == {(it.method, it.path) for it in ROUTES if it.path.startswith(prefixes)}


@pytest.mark.both_stores
def test_a_call_is_begun_and_finished_once_and_its_result_checked(server, agent, approver):
    args = {"order": "A\ud8001", "n": 2.0}
    begun = agent.begin("lookup", args, session="s1")
    finish = f"/api/v1/calls/{begun.json['id']}/finish"
    assert begun.status == 201
    assert server.client("other", user="ann").post(finish, args=args).status == 404
    assert "must be those" in agent.post(finish, args={"order": "B"}).json["message"]
    shown = agent.post(finish, args=args, result={"email": "kim@lee-family.org"}, seconds=1.5).json
    assert "email" in shown["result"] and "kim@" not in json.dumps(shown)
    assert agent.post(finish, args=args).json["error"] == "not_open"
    (call,) = approver.get("/api/v1/calls", session="s1").json["calls"]
    assert (call["status"], call["agent"], call["user"], call["seconds"]) == ("ok", "bot", "ann", 1.5)
    assert call["args"] == args and server.store.verify()


def test_a_failure_is_recorded_and_its_text_checked(server, agent):
    finish = f"/api/v1/calls/{agent.begin('lookup').json['id']}/finish"
    error = agent.post(finish, error="no user kim@lee-family.org").json["error"]
    assert error.startswith("no user ") and "kim@" not in error
    assert [call.status for call in server.store.calls()] == ["failed"]


def test_no_refusal_is_a_2xx(server, agent):
    def refusal(tool):
        answer = agent.begin(tool)
        return answer.status, answer.json["error"]

    assert refusal("drop_table") == (403, "denied")
    assert refusal("deploy") == (409, "approval_required")
    assert [agent.begin("search").status for _ in range(3)] == [201] * 3
    assert refusal("search") == (403, "budget_exceeded")
    assert agent.begin("ping").status == 201
    limited = agent.begin("ping")
    assert limited.status == 429 and int(limited.headers["retry-after"]) >= limited.json["retry_after"] > 0
    server.store.halt("drill")
    assert refusal("pay") == (403, "halted")


@pytest.mark.both_stores
def test_an_approval_is_polled_for_and_used_once(server, agent, approver):
    request = agent.ask("deploy", {"to": "prod"})
    path = f"/api/v1/requests/{request}"
    assert agent.get(path).json["status"] == "pending"
    assert server.client("other").get(path).status == 404
    assert agent.post(f"{path}/approve").status == 403
    assert [it["id"] for it in approver.get("/api/v1/requests").json["requests"]] == [request]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: approver.post(f"{path}/approve"), range(4)))
    assert sorted(answer.status for answer in answers) == [200, 409, 409, 409]
    assert agent.get(path).json["answer"]["by"] == "bob"
    assert agent.begin("deploy", {"to": "prod"}).json["approver"] == "bob"
    assert agent.ask("deploy", {"to": "prod"}) != request


def test_a_rule_says_who_may_approve_and_a_waiting_agent_hears_the_reason(server, agent, approver):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(agent.begin, "wire", wait=20)
        path = f"/api/v1/requests/{eventually(server.store.pending)[0].id}"
        assert "role:finance" in approver.post(f"{path}/approve").json["message"]
        server.client("fay", "approver", roles=["finance"]).post(f"{path}/reject", reason="Wrong account")
        assert waiting.result().json["message"] == "Rejected by fay: Wrong account"


def test_a_caller_that_has_gone_uses_up_no_approval(server, agent):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", "/api/v1/calls", json.dumps({"tool": "deploy", "wait": 60}), agent.headers)
    (request,) = eventually(server.store.pending)
    connection.close()
    assert "has gone" in eventually(lambda: list(server.store.calls()))[0].error
    server.store.approve(request.id)
    assert agent.begin("deploy").status == 201


def test_a_server_that_stops_refuses_the_calls_that_wait(server, agent):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(agent.begin, "deploy", wait=60)
        eventually(server.store.pending)
        server.process.terminate()
        assert "is stopping" in waiting.result().json["message"]


def test_many_waiting_calls_hold_up_neither_pages_nor_other_calls(server, agent, approver):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "transcript_path": ""}
    with ExitStack() as stack:
        waiting = []
        for n in range(520):
            path, body = "/api/v1/calls", {"tool": "deploy", "args": {"n": n}, "wait": 120}
            if n % 4 == 0:
                path = "/hooks/claude-code?ask=queue&wait=120"
                body = {**event, "tool_name": "deploy", "tool_input": {"n": n}, "tool_use_id": str(n)}
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
            stack.enter_context(closing(connection)).request("POST", path, json.dumps(body), agent.headers)
            waiting.append(connection)
        eventually(lambda: len(server.store._database.read(expiries)) == 520, 60)
        assert agent.begin("pay").status == 201 and approver.get("/api/v1/requests").status == 200
        server.store.halt()
        assert all(b"is halted" in connection.getresponse().read() for connection in waiting)


def test_a_low_limit_on_open_files_is_raised(store_url, write_policy):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
        server = stack.enter_context(Server(store_url, write_policy(POLICY)))
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for _ in range(300):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.stranger.get("/health").status == 200


def test_only_the_health_check_answers_to_any_host(server):
    for host in ("10.1.2.3:7297", "[fd00::1]:7297", "sayso.default.svc"):
        assert server.stranger.send("GET", "/health", host=host).status == 200
        assert server.stranger.send("GET", "/health", host=host, origin=f"http://{host}").status == 200
        assert server.stranger.send("GET", "/api/v1/requests", host=host).status == 400


@pytest.mark.both_stores
def test_an_operators_token_sets_an_amount_and_gives_credit(store_url, write_policy):
    base = write_policy('locked = true\n[[limit]]\nid = "cap"\ncalls = 9')
    base = base.rename(base.with_name("base.toml"))
    text = f'extends = "{base.name}"\ndefault = "allow"\n[[limit]]\nid = "plan"\nper = "tenant"\ncalls = 0'
    with Server(store_url, write_policy(text)) as server:

        def client(name, **terms):
            return Client(server.port, {"Authorization": f"Bearer {server.store.add_token(name, **terms)}"})

        billing, bot = client("billing", kind="approver"), client("bot", tenant="acme")
        for other in (bot, client("own", kind="approver", tenant="acme"), client("eyes", kind="viewer")):
            for action in ("set", "credit"):
                assert other.post(f"/api/v1/limits/plan/{action}", holder="acme", amount=9).status == 403
        assert billing.post("/api/v1/limits/plan/set", holder="acme", amount=1).json["amount"] == "1"
        row = billing.post("/api/v1/limits/plan/credit", holder="acme", amount="1").json
        assert (row["amount"], row["credit"], row["policy_amount"]) == ("2", "1", "0")
        assert [bot.begin("act", {}).status for _ in range(3)] == [201, 201, 403]
        assert billing.post("/api/v1/limits/plan/set", holder="acme").status == 400
        assert billing.post("/api/v1/limits/plan/set", holder="acme", amount=-1).status == 400
        assert billing.post("/api/v1/limits/none/set", amount=1).status == 404
        assert billing.post("/api/v1/limits/cap/set", amount=10).status == 403


@pytest.mark.both_stores
def test_a_token_ends_when_it_expires(server):
    store = server.store
    lasting = store.add_token("lasting", kind="viewer", expires="1h")
    store._database.clock = lambda: time.time() - 3601
    ended = store.add_token("ended", kind="viewer", expires="1h")
    store._database.clock = None
    answers = [
        Client(server.port, {"Authorization": f"Bearer {it}"}).get("/api/v1/requests")
        for it in (lasting, ended)
    ]
    assert [it.status for it in answers] == [200, 401] and "expired" in answers[1].json["message"]
    for bad in ("2020-01-01", "soon", "99999999w"):
        with pytest.raises(InputError, match="expire"):
            store.add_token("bad", expires=bad)
    assert {it.name for it in store.tokens() if it.expires} == {"lasting", "ended"}
