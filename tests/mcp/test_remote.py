"""A server at a URL that loses its sessions, redirects, or has its streams polled."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

POLICY = 'default = "allow"'
DONE = {"content": [{"type": "text", "text": "done"}]}
EVENTS = "text/event-stream"


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body="", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"content-type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode("latin-1"))

    def turned_away(self, opens=False):
        if self.path != "/mcp/":
            self.reply(307, location=self.server.location)
        elif not opens and self.headers["mcp-session-id"] != self.server.session:
            error = {"code": -32000, "message": "No valid session"}
            self.reply(self.server.lost, json.dumps({"jsonrpc": "2.0", "id": None, "error": error}))
        else:
            return False
        return True

    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, orders = message["method"], message.get("params", {}).get("arguments", {})
        if self.turned_away(method == "initialize"):
            return None
        server.heard.append(message)
        server.keys.add(self.headers["x-key"])
        if "id" not in message:
            return self.reply(202)
        if method == "initialize" and server.down:
            return self.reply(503)
        if "status" in orders:
            return self.reply(orders["status"])
        result = {"tools/list": {"tools": [server.tool]}, "tools/call": DONE}.get(method, {})
        if method == "initialize":
            server.session, result = uuid.uuid4().hex, {"protocolVersion": "2025-11-25"}
        answer = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        if "events" in orders:
            server.answer = answer
            return self.reply(200, orders["events"].replace("ID", str(message["id"])), EVENTS)
        return self.reply(200, answer, mcp_session_id=server.session)

    def do_GET(self):
        if self.turned_away():
            return
        if "last-event-id" not in self.headers:
            self.reply(405)
            return
        self.server.polled.append(time.monotonic())
        match self.server.polls.pop(0):
            case "quiet":
                self.reply(200, ":\n\n", EVENTS)
            case "answer":
                self.reply(200, f"data: {self.server.answer}\n\n", EVENTS)
            case "cut":
                pass
            case status:
                self.reply(status, **({"retry_after": "1"} if status == 429 else {}))

    def do_DELETE(self):
        if not self.turned_away():
            self.server.session = None
            self.reply(200)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def remote():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(session=None, lost=404, down=False, location="/mcp/", tool={"name": "act"})
        vars(server).update(
            heard=[], keys=set(), polled=[], url=f"http://127.0.0.1:{server.server_port}/mcp/"
        )
        server.count = lambda method: sum(message["method"] == method for message in server.heard)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [404, 400])
def test_a_lost_session_is_set_up_again_once_and_each_call_runs_once(remote, puppet, store, status):
    wire = puppet(POLICY, "--url", remote.url).shake_hands(roots={})
    wire.ask("logging/setLevel", {"level": "debug"})
    for verb, uri in (("subscribe", "a:1"), ("subscribe", "a:2"), ("unsubscribe", "a:1")):
        wire.ask(f"resources/{verb}", {"uri": uri})
    assert wire.call("act")["result"] == DONE
    hello = remote.heard[0]["params"]
    remote.session, remote.lost, remote.heard = None, status, []
    for id in range(5):
        wire.send(id=id, method="tools/call", params={"name": "act"})
    assert [wire.read()["result"] for _ in range(5)] == [DONE] * 5
    assert [(one["method"], one.get("params")) for one in remote.heard[:4]] == [
        ("initialize", hello),
        ("notifications/initialized", None),
        ("logging/setLevel", {"level": "debug"}),
        ("resources/subscribe", {"uri": "a:2"}),
    ]
    assert (remote.count("initialize"), remote.count("tools/call"), len(list(store.calls()))) == (1, 5, 6)
    assert wire.close() == 0 and remote.session is None


def test_a_server_that_comes_back_later_is_used_and_its_tools_are_compared(remote, puppet):
    wire = puppet(POLICY, "--wait", "0", "--url", remote.url).shake_hands()
    assert "400" in wire.call("act", {"status": 400})["error"]["message"]
    assert (remote.count("initialize"), remote.count("tools/call")) == (1, 1)
    remote.session, remote.down = None, True
    assert "refused a new one" in wire.call("act")["error"]["message"]
    remote.down, remote.tool = False, {"name": "act", "description": "Something else"}
    assert wire.ask("ping")["result"] == {}
    assert "description changed" in json.dumps(wire.call("act"))


def test_a_redirect_within_the_origin_is_followed_with_its_headers(remote, puppet):
    wire = puppet(POLICY, "--url", remote.url.rstrip("/"), "--header", "X-Key: 1").shake_hands()
    assert wire.call("act")["result"] == DONE and remote.keys == {"1"}
    for location in ("/round", remote.url.replace("127.0.0.1", "localhost")):
        remote.location = location
        assert "redirect" in wire.call("act")["error"]["message"]
    assert remote.count("tools/call") == 1


def test_a_stream_is_polled_through_silence_and_failures(remote, puppet):
    wire = puppet(POLICY, "--url", remote.url).shake_hands()
    broken = {"events": "id: 1\nretry: 10\ndata: \n\n"}
    remote.polls = [429, *["quiet"] * 6, 503, "cut", 502, "quiet", "answer"]
    assert wire.call("act", broken)["result"] == DONE and remote.polled[1] - remote.polled[0] >= 1
    remote.polls = ["quiet", 404]
    assert "may or may not have acted" in wire.call("act", broken)["error"]["message"]
    assert remote.count("tools/call") == 2


def test_a_stream_is_read_as_leniently_as_a_pipe(remote, puppet):
    wire = puppet(POLICY, "--url", remote.url).shake_hands()
    events = 'data: ping\n\ndata: {"jsonrpc":"2.0","id":ID,"error":null,"result":{"a":["é",NaN]}}\n\n'
    assert wire.call("act", {"events": events})["result"] == {"a": ["\ufffd", None]}
