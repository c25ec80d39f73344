"""Servers on stdio that are sloppy or stuck."""

import json
import sys

import pytest

POLICY = 'default = "allow"\n[[check]]\ndetect = ["email"]\naction = "mask"\n'
ACT, RISKY = {"name": "act"}, {"name": "risky"}


def ran(reply):
    return reply["result"]["content"][0]["text"] == "done"


def page(*tools, **more):
    return {"result": {"tools": tools, **more}}


def test_a_line_that_is_no_answer_fails_no_call(puppet):
    wire = puppet(POLICY).shake_hands()
    wire.send(id="open", method="tools/call", params={"name": "act", "arguments": {"reply": None}})
    for line in (
        '[debug] got {"jsonrpc":"2.0","id":ID,"method":"tools/call"}',
        '[12:00:01] sending {"jsonrpc":"2.0","id":ID,"result":{}}',
        '{"level":"debug","id":ID,"got":{"jsonrpc":"2.0","id":ID}}',
        '{"error":"slow","request":{"jsonrpc":"2.0","id":ID}}',
        '["got",{"jsonrpc":"2.0","id":ID}]',
        '{"jsonrpc":"2.0","id":ID,"method":"tools/call","par... (cut)',
        '{"jsonrpc":"2.0","id":ID,"method":5}',
        '{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"unknown notification"}}',
        '{"jsonrpc":"2.0","id":null,"result":{}}',
    ):
        assert ran(wire.call("act", {"raw": line})), line
    garbled = wire.call("act", {"raw": '{"result":{"a":},"jsonrpc":"2.0","id":ID}', "reply": None})
    assert garbled["id"] == 0 and "can't be read" in garbled["error"]["message"] and wire.is_quiet()
    wire.send(method="notifications/cancelled", params={"requestId": "open"})


def test_an_answer_that_clients_take_is_taken_and_checked(puppet, store):
    wire = puppet(POLICY).shake_hands()
    error = {"code": 1, "message": "no"}
    for fields, body in (
        ('"id":ID,"result":{"a":1},"error":null', {"result": {"a": 1}}),
        (f'"id":ID,"result":null,"method":null,"error":{json.dumps(error)}', {"error": error}),
        ('"id":ID,"result":{"a":[NaN,-Infinity,1e999,0.5]}', {"result": {"a": [None, None, None, 0.5]}}),
        ('"id":ID,"result":{"a":"café"}', {"result": {"a": "caf\ufffd"}}),
        ('"id":ID,"result":{"a":"ann@example.com","a":2},"Result":3', {"result": {"a": 2}}),
        ('"id":"ID","result":{}', {"result": {}}),
    ):
        reply = wire.call("act", {"raw": f'{{"jsonrpc":"2.0",{fields}}}', "reply": None})
        assert reply == {"jsonrpc": "2.0", "id": 0, **body}
    raw = '{"jsonrpc":"2.0","id":ID,"result":{"a":"é ann@example.com"},"error":null}'
    assert "ann@" not in wire.call("act", {"raw": raw, "reply": None})["result"]["a"]
    assert [call.status for call in store.calls()].count("ok") == 6


def test_a_list_that_fails_is_reported_and_asks_nobody(puppet, store):
    assert ran(puppet(POLICY).shake_hands().call("risky"))
    wire, pages = puppet(POLICY, "--wait", "0").shake_hands(), puppet.folder / "pages.json"
    failure = {"error": {"code": -32000, "message": "no database for ann@example.com"}}
    for replies, cause in (
        ({"first": failure}, "could not list its tools, so the call was not made: no database"),
        ({"first": page(ACT, nextCursor="2"), "2": failure}, "no database"),
        ({"first": {"error": {"code": -32601, "message": "unknown"}}}, "unknown"),
        ({"first": {"result": {}}}, "no list of tools"),
    ):
        pages.write_text(json.dumps(replies))
        message = wire.call("risky")["error"]["message"]
        assert cause in message and "ann@" not in message
    pages.unlink()
    assert ran(wire.call("risky")) and store.pending() == [] and len(wire.heard()) == 2


def test_a_server_that_never_had_a_list_can_be_called(puppet):
    (puppet.folder / "pages.json").write_text('{"first": {"error": {"code": -32601, "message": "unknown"}}}')
    assert ran(puppet(POLICY).shake_hands().call("act"))


@pytest.mark.parametrize(
    "pages",
    [
        {"first": page(ACT, nextCursor=""), "": page(RISKY)},
        {"first": page(ACT, RISKY, nextCursor=""), "": page(ACT, RISKY, nextCursor="")},
        {"first": page(ACT, RISKY, nextCursor=""), "": {"error": {"code": -32602, "message": "bad cursor"}}},
    ],
    ids=["goes on", "starts again", "is refused"],
)
def test_an_empty_cursor_is_followed_once(puppet, pages):
    assert ran(puppet(POLICY).shake_hands().call("risky"))
    (puppet.folder / "pages.json").write_text(json.dumps(pages))
    wire = puppet(POLICY, "--wait", "0").shake_hands()
    assert ran(wire.call("risky")) and len(wire.heard("tools/list")) == 4


def test_the_proxy_ends_with_its_client_though_the_server_reads_nothing(puppet):
    wire = puppet(POLICY, command=[sys.executable, "-c", "import time; time.sleep(50)"])
    for _ in range(4):
        wire.send(method="notifications/roots/list_changed", params={"filler": "x" * 200_000})
    assert wire.close() == 0
