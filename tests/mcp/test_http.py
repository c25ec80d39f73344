"""The HTTP listener, and a server at a URL, at the level of single requests."""

import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

POLICY = """
default = "allow"
ask = ["shop.risky"]
[[rule]]
match = "shop.act"
tenant = "globex"
effect = "deny"
"""
VERSION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
}
HELLO = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}


def call(tool, args=None, meta=META, id=1):
    params = {"name": tool, "arguments": args or {}, "_meta": meta}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


def mirrored(message, token=None):
    headers = {"mcp-protocol-version": VERSION, "mcp-method": message["method"]}
    headers.update({"mcp-name": message["params"]["name"]} if "name" in message["params"] else {})
    return {**headers, "authorization": f"Bearer {token}"} if token else headers


def last_message(reply):
    return json.loads(reply.text.rpartition("data: ")[2])


@pytest.fixture
def listen(serving, proxy_command, puppet):
    """Call with flags; gives an HTTP client, whose `mcp` is the proxy's URL."""
    with httpx2.Client(trust_env=False, timeout=60) as client:

        def start(*flags):
            server = () if "--url" in flags else ("--", *puppet.command)
            client.mcp = serving(*proxy_command(POLICY, "--listen", "0", *flags, *server))
            client.stateless = lambda message, token=None, **headers: client.post(
                client.mcp, json=message, headers={**mirrored(message, token), **headers}
            )
            return client

        yield start


def test_bad_requests_get_a_status_and_a_protocol_error(listen, puppet):
    http, act = listen(), call("act")
    assert http.mcp.startswith("http://127.0.0.1:")
    as_json = {"content-type": "application/json"}
    for reply, status, code in [
        (http.stateless(act, origin="https://example.com"), 403, -32600),
        (http.stateless(act, origin="null"), 403, -32600),
        (http.stateless(act, host="example.com"), 403, -32600),
        (http.stateless(act, host="example.com@localhost"), 403, -32600),
        (http.stateless(act, host="localhost:x"), 403, -32600),
        (http.stateless(act, origin="http://localhost:1, https://example.com"), 403, -32600),
        (http.stateless(act, **{"content-type": "text/plain"}), 415, -32600),
        (http.stateless(act, **{"mcp-name": "other"}), 400, -32020),
        (http.stateless(act, **{"mcp-method": "ping"}), 400, -32020),
        (http.post(http.mcp, json=act), 400, -32020),
        (http.stateless(call("act", meta={})), 400, -32602),
        (http.stateless(act, "wrong"), 401, -32600),
        (http.post(http.mcp, json=[act]), 400, -32600),
        (http.post(http.mcp, content=b"{", headers=as_json), 400, -32700),
        (http.post(http.mcp, content=b" " * (17 << 20), headers=as_json), 413, -32600),
        (http.post(http.mcp, json=call("act", meta={})), 400, -32600),
        (http.post(http.mcp, json=act, headers={"mcp-session-id": "guess"}), 404, -32600),
        (http.get(http.mcp), 405, -32600),
    ]:
        assert (reply.status_code, reply.json()["error"]["code"]) == (status, code), reply.text
    assert not (puppet.folder / "heard").exists()
    assert http.stateless(act, **{"mcp-name": "=?base64?YWN0?="}).status_code == 200


def test_beyond_loopback_it_refuses_to_start_without_tokens(cli, write_policy):
    write_policy(POLICY)
    for flags in (("--listen", "proxy.invalid:8000"), ("--listen", "0", "--require-token")):
        done = cli("mcp", "--name", "shop", *flags, "--", sys.executable)
        assert done.returncode == 2 and "sayso token add" in done.stderr


@pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)
def test_a_token_says_who_calls_and_an_agents_never_approves(listen, store):
    acme = store.add_token("a", user="ann", roles=["staff"], tenant="acme", agent="support")
    globex, viewer = store.add_token("g", tenant="globex"), store.add_token("v", kind="viewer")
    approver = store.add_token("p", kind="approver", user="pat")
    http = listen("--require-token", "--wait", "0")
    assert [http.stateless(call("act"), token).status_code for token in (None, viewer, acme)] == [
        401,
        403,
        200,
    ]
    (recorded,) = store.calls()
    assert (recorded.user, recorded.tenant, recorded.agent) == ("ann", "acme", "support")

    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": META}}
    shown = [last_message(http.stateless(listing, token))["result"] for token in (acme, globex)]
    assert [(len(one["tools"]), one["cacheScope"]) for one in shown] == [(1, "private"), (0, "private")]

    answered = call("risky")
    state = last_message(http.stateless(answered, approver))["result"]["requestState"]
    yes = {"sayso-approval": {"action": "accept", "content": {"approve": True}}}
    answered["params"].update(requestState=state, inputResponses=yes)
    assert "waits for a person" in http.stateless(answered, acme).text
    assert "done" in http.stateless(answered, approver).text
    assert [one.approver for one in store.calls(user="pat")] == ["pat"]

    session = http.post(http.mcp, json=HELLO, headers={"authorization": f"Bearer {acme}"}).headers[
        "mcp-session-id"
    ]
    assert http.stateless(call("act", meta={}), globex, **{"mcp-session-id": session}).status_code == 404
    store.revoke_token("a")
    assert http.stateless(call("act", meta={}), acme, **{"mcp-session-id": session}).status_code == 401


def test_a_named_session_is_kept_within_each_tokens_tenant(listen, store):
    tokens = [
        store.add_token(name, tenant=tenant) for name, tenant in (("a", "acme"), ("b", "b/c"), ("c", None))
    ]
    http = listen("--require-token", "--session", "nightly")
    assert all("done" in http.stateless(call("act"), token).text for token in tokens)
    assert {one.session for one in store.calls()} == {"acme/nightly", "b%2Fc/nightly", "nightly"}


def test_a_broken_stream_can_be_resumed_and_a_deleted_session_is_gone(listen, store, until):
    http = listen()
    session = {"mcp-session-id": http.post(http.mcp, json=HELLO).headers["mcp-session-id"]}
    session["mcp-protocol-version"] = "2025-11-25"
    initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert http.post(http.mcp, json=initialized, headers=session).status_code == 202
    with http.stream("POST", http.mcp, json=call("risky", meta={}), headers=session) as reply:
        place = next(reply.iter_lines()).removeprefix("id: ")
    store.approve(until(store.pending)[0].id)
    resumed = http.get(http.mcp, headers={**session, "last-event-id": place})
    assert last_message(resumed)["result"]["content"][0]["text"] == "done"
    assert http.delete(http.mcp, headers=session).status_code == 200
    assert http.post(http.mcp, json=call("act", meta={}), headers=session).status_code == 404


def test_a_server_that_died_is_started_again_for_the_next_stateless_request(listen):
    http = listen()
    assert "exit code 3" in last_message(http.stateless(call("act", {"exit": 3})))["error"]["message"]
    assert "done" in http.stateless(call("act")).text


def test_stateless_clients_with_equal_ids_and_progress_tokens_stay_apart(listen, puppet, until):
    http, meta = listen(), {**META, "progressToken": 1}
    silent = call("act", {"reply": None}, meta)
    with http.stream("POST", http.mcp, json=silent, headers=mirrored(silent)):
        assert "done" in http.stateless(call("act", {}, meta)).text
    heard = until(lambda: "cancelled" in (text := (puppet.folder / "heard").read_text()) and text)
    first, second, cancelled = map(json.loads, heard.splitlines()[-3:])
    assert first["id"] != second["id"] and cancelled["params"]["requestId"] == first["id"]
    assert first["params"]["_meta"]["progressToken"] != second["params"]["_meta"]["progressToken"]


def test_a_servers_errors_keep_their_status_and_redirects_to_other_origins_are_not_followed(listen):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            orders = json.loads(self.rfile.read(int(self.headers["content-length"])))["params"]
            asked.append(self.path)
            self.send_response(orders["status"])
            self.send_header("content-type", orders.get("type", "application/json"))
            self.send_header("location", f"http://localhost:{self.server.server_port}/elsewhere")
            self.end_headers()
            self.wfile.write(orders["body"].encode())

        def log_message(self, *arguments):
            pass

    error = {"code": -32022, "message": "Unsupported", "data": {"supported": ["2027-01-01"]}}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        http = listen("--url", f"http://127.0.0.1:{server.server_port}/mcp")

        def probe(status, body="", **more):
            params = {"_meta": META, "status": status, "body": body, **more}
            reply = http.stateless({"jsonrpc": "2.0", "id": 9, "method": "server/discover", "params": params})
            assert last_message(reply)["id"] == 9
            return reply.status_code, last_message(reply)["error"]

        assert probe(400, json.dumps({"jsonrpc": "2.0", "id": None, "error": error})) == (400, error)
        assert probe(404, "<html>")[0] == 404
        assert "redirect" in probe(307)[1]["message"] and "--header" in probe(401)[1]["message"]
        assert "no answer" in probe(200, ": only a comment\n\n", type="text/event-stream")[1]["message"]
        server.shutdown()
    assert set(asked) == {"/mcp"}


def test_a_server_that_is_down_is_a_protocol_error(listen):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        http = listen("--url", f"http://127.0.0.1:{unused.getsockname()[1]}/mcp")
        assert (
            "connection to the server failed" in last_message(http.stateless(call("act")))["error"]["message"]
        )
