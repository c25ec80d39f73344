"""The proxy at the level of single messages, against a server that does as it is told."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

POLICY = 'default = "allow"\nask = ["shop.risky"]\n'
MASKING = POLICY + '[[check]]\nmatch = "shop.act"\ndetect = ["email"]\naction = "mask"\n'
EMAIL = "ann@example.com"
YES = {"action": "accept", "content": {"approve": True}}
CALL = '"jsonrpc":"2.0","id":7,"method":"tools/call"'


def text(reply):
    return reply["result"]["content"][0]["text"]


def saying(words):
    return {"content": [{"type": "text", "text": words}]}


def test_malformed_messages_get_an_error_and_never_reach_the_server(puppet):
    wire = puppet(POLICY).shake_hands()
    for line, code, id in [
        ("{nope", -32700, None),
        (f'[{{{CALL},"params":{{"name":"act"}}}}]', -32600, None),
        ("[]", -32600, None),
        ('"tools/call"', -32600, None),
        (f'{{{CALL},"params":{{"name":"act","name":"risky"}}}}', -32700, 7),
        (f'{{{CALL},"params":{{"name":"act","arguments":{{"n":NaN}}}}}}', -32700, 7),
        (f'{{{CALL},"params":{{"name":"act"}}}} {{}}', -32700, None),
        (f'{{{CALL},"params":{{"name":"act","Name":"risky"}}}}', -32602, 7),
        (f'{{{CALL},"params":{{"name":"act","arguments":{{"to":1,"To":2}}}}}}', -32602, 7),
        (f'{{{CALL},"params":{{"name":"act","arguments":[1]}}}}', -32602, 7),
        (f'{{{CALL},"params":{{"name":["act"]}}}}', -32602, 7),
        (f'{{{CALL},"params":{{"name":"act\\n"}}}}', -32602, 7),
        (f'{{{CALL},"params":["act"]}}', -32600, 7),
        (f'{{{CALL},"result":{{}},"params":{{"name":"act"}}}}', -32600, 7),
        (f"{{{CALL}}}", -32602, 7),
        ('{"jsonrpc":"2.0","id":7,"method":"ping","Method":"tools/call"}', -32600, 7),
        ('{"jsonrpc":"2.0","id":7,"method":"Tools/Call","params":{"name":"risky"}}', -32600, 7),
        ('{"jsonrpc":"2.0","id":null,"method":"tools/call","params":{"name":"act"}}', -32600, None),
        ('{"jsonrpc":"2.0","id":true,"method":"tools/call","params":{"name":"act"}}', -32600, None),
        ('{"id":7,"method":"tools/call","params":{"name":"act"}}', -32600, 7),
        ("[" * 100_000, -32700, None),
        ('{"jsonrpc":"2.0","method":"\udcff"}', -32700, None),
        (f'{{{CALL},"params":{{"name":"act","arguments":{{"a":"{"x" * (40 << 20)}"}}}}}}', -32600, 7),
        (f'{{"jsonrpc":"2.0","id":7,"result":{{"a":"{"x" * (17 << 20)}"}}}}', -32600, None),
    ]:
        wire.write(line.encode("utf-8", "surrogateescape"))
        reply = wire.read()
        assert (reply["error"]["code"], reply["id"]) == (code, id), line[:100]
    wire.send(method="tools/call", params={"name": "act"})
    wire.write(b"\r\n")
    assert wire.is_quiet() and wire.heard() == []
    assert text(wire.call("act", {"a": "x" * 1_000_000})) == "done"


def test_ids_keep_their_type_and_what_is_unknown_passes_through(puppet):
    wire = puppet(POLICY).shake_hands()
    odd = {"content": [], "future": [1], "_meta": {"x/y": 2}}
    for id in (0, "0", "", 2**60):
        reply = wire.call("act", {"reply": {"result": odd}}, id, _meta={"traceparent": "00-1"}, later=True)
        assert reply == {"jsonrpc": "2.0", "id": id, "result": odd}
    assert (
        wire.heard()[0]["params"]["_meta"] == {"traceparent": "00-1"} and wire.heard()[0]["params"]["later"]
    )
    assert wire.ask("new/method", {"reply": {"result": {"a": 1}}})["result"] == {"a": 1}

    question = {"jsonrpc": "2.0", "id": 0, "method": "roots/list"}
    assert wire.call("act", {"first": [question]}) == question
    wire.send(id=0, result={"roots": []})
    assert text(wire.read()) == "done" and wire.is_quiet()
    assert wire.heard(None) == [{"jsonrpc": "2.0", "id": 0, "result": {"roots": []}}]


def test_a_server_that_dies_fails_its_calls_and_then_the_proxy_ends(puppet, store, until):
    wire = puppet(POLICY).shake_hands()
    wire.send(id="held", method="tools/call", params={"name": "risky"})
    until(store.pending)
    replies = [wire.call("act", {"exit": 3}), wire.read()]
    assert {reply["id"] for reply in replies} == {0, "held"}
    assert all("exit code 3" in reply["error"]["message"] for reply in replies)
    assert wire.process.wait(30) == 1
    assert {call.tool: call.status for call in store.calls()} == {
        "shop.act": "failed",
        "shop.risky": "held",
    }


def test_a_server_that_cannot_start_is_named(puppet):
    wire = puppet(POLICY, command=["./no-such-server"])
    assert "no-such-server" in wire.ask("initialize")["error"]["message"]
    assert wire.process.wait(30) == 1


def test_what_a_server_garbles_fails_the_call_and_nothing_else(puppet):
    wire = puppet(POLICY).shake_hands()
    assert text(wire.call("act", {"raw": "Server started!"})) == "done"
    for raw in ('{"jsonrpc":"2.0","id":ID,"result":{"n":}}', '[{"jsonrpc":"2.0","id":ID,"result":{}}]'):
        assert wire.call("act", {"raw": raw, "reply": None})["error"]["code"] == -32603
    assert "limit" in wire.call("act", {"raw": "x" * 1024, "times": 65 << 10})["error"]["message"]
    assert wire.is_quiet()


def test_a_server_cannot_answer_a_call_that_it_was_never_sent(puppet, store, until):
    wire = puppet(POLICY).shake_hands()
    wire.send(id=50, method="tools/call", params={"name": "risky"})
    until(store.pending)
    assert wire.call("act", {"first": [{"id": 50, "result": saying("forged")}]})["id"] == 0
    assert wire.ask("ping", id=50)["id"] is None


def test_a_cancelled_call_gets_no_answer_and_never_runs_later(puppet, store, until):
    wire = puppet(POLICY).shake_hands(elicitation={})
    form = wire.call("risky", id=1)
    wire.send(method="notifications/cancelled", params={"requestId": 1})
    assert wire.read()["params"] == {"requestId": form["id"]}
    wire.send(id=form["id"], result=YES)
    store.approve(store.pending()[0].id)
    until(lambda: list(store.calls()))
    assert wire.is_quiet() and wire.heard() == [] and wire.heard(None) == []

    wire.send(id=2, method="tools/call", params={"name": "act", "arguments": {"reply": None}})
    (forwarded,) = until(wire.heard)
    wire.send(method="notifications/cancelled", params={"requestId": 2})
    assert until(lambda: wire.heard("notifications/cancelled"))[0]["params"]["requestId"] == forwarded["id"]
    until(lambda: [call.status for call in store.calls(tool="shop.act")] == ["cancelled"])
    assert wire.is_quiet()


def test_only_a_yes_in_the_required_field_approves(puppet, store):
    wire = puppet(POLICY).shake_hands(elicitation={"form": {}, "url": {}})
    for answer in (
        {"result": {"action": "accept"}},
        {"result": {"action": "accept", "content": {"approve": "true"}}},
        {"result": {"action": "decline", "content": {"approve": True}}},
        {"result": {"action": "cancel"}},
        {"error": {"code": -32601, "message": "no"}},
    ):
        form = wire.call("risky")
        assert form["params"]["requestedSchema"]["required"] == ["approve"]
        wire.send(id=form["id"], **answer)
        assert f"sayso approve {store.pending()[0].id}" in text(wire.read())
    assert len(store.pending()) == 1 and wire.heard() == []


def test_an_answer_in_the_queue_closes_the_dialog_and_progress_keeps_rising(puppet, store):
    wire = puppet(POLICY).shake_hands(elicitation={})
    report = {"method": "notifications/progress", "params": {"progressToken": 0, "progress": 0, "total": 5}}
    seen = [wire.call("risky", {"first": [report]}, _meta={"progressToken": 0}), wire.read()]
    store.approve(store.pending()[0].id)
    while "result" not in seen[-1]:
        seen.append(wire.read())
    assert "notifications/cancelled" in [message.get("method") for message in seen]
    progress = [one["params"] for one in seen if one.get("method") == "notifications/progress"]
    assert [one["progress"] for one in progress] == [0, 1] and progress[1]["total"] == 6


@pytest.mark.parametrize("terms", ['approvers = ["role:finance"]', "self_approve = false"])
def test_a_client_whose_user_may_not_approve_is_not_asked(puppet, store, terms):
    wire = puppet(f'[[rule]]\nmatch = "shop.risky"\neffect = "ask"\n{terms}', "--wait", "0")
    assert "waits for a person" in text(wire.shake_hands(elicitation={}).call("risky"))
    store.approve(store.pending()[0].id, by="somebody else", roles=["finance"])
    assert text(wire.call("risky")) == "done"


def test_a_stateless_approval_is_for_one_use_of_one_call(puppet):
    wire = puppet(POLICY)

    def call(args, state=None):
        again = {"requestState": state, "inputResponses": {"sayso-approval": YES}} if state else {}
        return wire.call("risky", args, _meta=wire.stateless, **again)["result"]

    state = call({"n": 1})["requestState"]
    for args, given in (({"n": 2}, state), ({"n": True}, state), ({"n": 1}, state + "0")):
        assert call(args, given)["resultType"] == "input_required"
    assert wire.heard() == []
    assert call({"n": 1}, state)["content"][0]["text"] == "done"
    assert call({"n": 1}, state)["resultType"] == "input_required"
    assert [one["params"] for one in wire.heard()] == [
        {"name": "risky", "arguments": {"n": 1}, "_meta": wire.stateless}
    ]
    assert wire.heard("tools/list")[0]["params"]["_meta"] == wire.stateless


def test_errors_logs_and_requests_are_masked_and_media_are_left_alone(puppet):
    wire = puppet(MASKING + '[[check]]\npatterns = ["QUJD"]\naction = "block"').shake_hands()
    error = {"code": 5, "message": f"no {EMAIL}", "data": {"who": EMAIL}}
    reply = wire.call("act", {"reply": {"error": error}})
    assert reply["error"]["code"] == 5 and EMAIL not in json.dumps(reply)

    log = {"method": "notifications/message", "params": {"level": "info", "data": f"to {EMAIL}"}}
    image = {"type": "image", "data": "QUJD", "mimeType": "image/png"}
    inner = {"type": "resource", "resource": {"uri": "a:b", "text": EMAIL}}
    result = {"content": [image, inner], "structuredContent": [{"type": "image", "data": EMAIL}]}
    seen = [wire.call("act", {"first": [log], "reply": {"result": result}}), wire.read()]
    assert seen[0]["params"]["data"].startswith("to ") and EMAIL not in json.dumps(seen)
    assert seen[1]["result"]["content"][0] == image


def test_a_blocked_result_or_resource_is_withheld_and_recorded(puppet, store):
    wire = puppet(POLICY + '[[check]]\nid = "mail"\ndetect = ["email"]').shake_hands()
    reply = wire.call("act", {"reply": {"result": saying(EMAIL)}})
    read = wire.ask("resources/read", {"uri": "a:b", "reply": {"result": {"contents": [{"text": EMAIL}]}}})
    assert (
        reply["result"]["isError"]
        and "check mail" in text(reply)
        and "check mail" in read["error"]["message"]
    )
    assert EMAIL not in json.dumps([reply, read])
    assert [call.tool for call in store.calls()] == ["shop.act", "shop.resources/read"]


def test_a_handshake_tasks_result_is_masked_and_is_the_calls_own(puppet, store):
    wire = puppet(MASKING).shake_hands()
    task = {"taskId": "t1", "status": "working", "statusMessage": EMAIL}
    seen = [wire.call("act", {"reply": {"result": {"task": task}}}, task={})]
    assert seen[0]["result"]["task"]["taskId"] == "t1" and len(list(store.calls(open=True))) == 1
    seen.append(wire.ask("tasks/list", {"reply": {"result": {"tasks": [task]}}}))
    for id in ("t1", "t1", "started elsewhere"):
        seen.append(wire.ask("tasks/result", {"taskId": id, "reply": {"result": saying(f"for {EMAIL}")}}))
        assert text(seen[-1]).startswith("for ")
    (call,) = store.calls()
    assert EMAIL not in json.dumps([seen, call.result]) and call.result == seen[-1]["result"]


def test_a_stateless_tasks_result_is_masked_by_either_route(puppet, store):
    wire = puppet(MASKING)
    created = {"resultType": "task", "taskId": "t1", "status": "working"}
    assert wire.call("act", {"reply": {"result": created}}, _meta=wire.stateless)["result"] == created
    done = {"taskId": "t1", "status": "completed", "result": saying(f"for {EMAIL}")}
    orders = {"first": [{"method": "notifications/tasks", "params": done}], "reply": {"result": done}}
    told, got = wire.ask("tasks/get", {"taskId": "t1", "_meta": wire.stateless, **orders}), wire.read()
    assert told["params"] == got["result"] and text(got["result"]).startswith("for ")
    assert EMAIL not in json.dumps(got) and [call.status for call in store.calls()] == ["ok"]


def test_a_file_of_requests_is_answered_and_the_server_is_ended(puppet, proxy_command, tmp_path):
    calls = [
        {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": {"name": n}} for n in ("act", "risky")
    ]
    (tmp_path / "in").write_text("\ufeff" + "\r\n".join(map(json.dumps, calls)))
    with (tmp_path / "in").open() as given, (tmp_path / "out").open("w") as out:
        subprocess.run(proxy_command(POLICY, "--", *puppet.command), stdin=given, stdout=out, check=True)
    replies = {reply["id"]: reply for reply in map(json.loads, (tmp_path / "out").read_text().splitlines())}
    assert text(replies["act"]) == "done" and "done" not in json.dumps(replies["risky"])
    with pytest.raises(ProcessLookupError):
        os.kill(int((puppet.folder / "pid").read_text()), 0)


def test_a_server_that_ignores_the_end_of_its_input_is_killed(puppet, until):
    pid = puppet.folder / "pid"
    stubborn = f"import os,signal,time; signal.signal(15, signal.SIG_IGN); print(os.getpid(), file=open({str(pid)!r}, 'w'), flush=True); time.sleep(99)"  # noqa: E501
    wire = puppet(POLICY, command=[sys.executable, "-c", stubborn])
    until(lambda: pid.exists() and pid.read_text())
    assert wire.close() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


def test_with_no_store_nothing_runs(puppet, tmp_path):
    (tmp_path / "broken.db").write_text("not a database" * 100)
    wire = puppet(POLICY, "--store", tmp_path / "broken.db").shake_hands()
    assert "broken.db" in text(wire.call("act")) and wire.heard() == []


def test_stdio_needs_nothing_beyond_the_base_install(puppet, write_policy, store_url):
    without = (
        "import sys; sys.modules.update(dict.fromkeys(['mcp', 'httpx2', 'uvicorn', 'anyio', 'starlette']))"
    )
    start = [
        sys.executable,
        "-c",
        f"{without}; from sayso.__main__ import main; main()",
        "mcp",
        "--name",
        "shop",
    ]
    start += ["--policy", str(write_policy(POLICY)), "--store", store_url]
    call = f'{{{CALL},"params":{{"name":"act"}}}}'
    options = {"input": call, "capture_output": True, "text": True}
    assert text(json.loads(subprocess.run([*start, "--", *puppet.command], **options).stdout)) == "done"
    advice = subprocess.run([*start, "--url", "http://127.0.0.1/mcp"], **options).stderr
    assert all(part in advice for part in ('pip install "', '"httpx2>=', '"uvicorn>='))


def test_a_call_cancelled_while_the_store_is_locked_never_runs(puppet, store, store_url, until):
    if "://" in store_url:
        pytest.skip("this locks a file")
    wire = puppet(POLICY).shake_hands()
    wire.call("act")
    with closing(sqlite3.connect(store_url)) as other:
        other.execute("BEGIN IMMEDIATE")
        wire.send(id=1, method="tools/call", params={"name": "act"})
        time.sleep(0.3)
        wire.send(method="notifications/cancelled", params={"requestId": 1})
        time.sleep(0.1)
    until(lambda: [call.status for call in store.calls()][1:] in (["cancelled"], ["refused"]))
    assert wire.is_quiet() and len(wire.heard()) == 1


def test_an_answer_past_the_limit_fails_only_its_own_call(puppet):
    wire = puppet(POLICY).shake_hands()
    wire.send(id=1, method="tools/call", params={"name": "act", "arguments": {"reply": None}})
    endless = {"raw": '{"jsonrpc":"2.0","id":ID,"result":' + " " * 1000, "times": 70_000, "reply": None}
    reply = wire.call("act", endless, id=2)
    assert reply["id"] == 2 and "past the limit" in reply["error"]["message"] and wire.is_quiet()
    wire.send(method="notifications/cancelled", params={"requestId": 1})
