"""Who gets in, and what a bad request is told."""

import re
import signal
import socket
import sqlite3
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from web.serving import POLICY, Client, Server

from sayso import Store
from sayso._web.app import ROUTES

OPEN = {("GET", "/sign-in"), ("POST", "/sign-in"), ("GET", "/health")}


def address(route):
    return route.path.replace("{id}", "0123456789ab")


def test_no_route_but_sign_in_and_health_answers_without_a_token(server):
    revoked = server.client("gone", "approver")
    browser, _ = server.signed_in(revoked.secret)
    server.store.revoke_token("gone")
    guesses = [{"Authorization": it} for it in ("Bearer", "Bearer sayso_0", "Bearer é", "Basic eDp5")]
    for client in (server.stranger, revoked, browser, *(Client(server.port, it) for it in guesses)):
        statuses = {(it.method, it.path): client.send(it.method, address(it)).status for it in ROUTES}
        assert len(statuses) > 25
        assert {route for route, status in statuses.items() if status != 401} <= OPEN
    assert server.stranger.get("/health").json == {"ok": True}


def test_an_agent_can_only_ask_and_a_viewer_only_read(server, agent):
    def let_in(client):
        return {
            (it.method, it.path) for it in ROUTES if client.send(it.method, address(it)).status != 403
        } - OPEN

    assert let_in(agent) == {
        ("POST", "/api/v1/calls"),
        ("POST", "/api/v1/calls/{id}/finish"),
        ("GET", "/api/v1/requests/{id}"),
        ("POST", "/hooks/claude-code"),
        ("GET", "/openapi.json"),
    }
    assert [path for method, path in let_in(server.client("vi", "viewer")) if method != "GET"] == [
        "/sign-out"
    ]
    refused = server.stranger.submit("/sign-in", token=agent.secret)
    assert refused.status == 403 and "set-cookie" not in refused.headers


def test_the_printed_link_signs_in_and_signing_out_ends_that(server, approver):
    link = urlsplit(server.link)
    answer = server.stranger.get(f"{link.path}?{link.query}")
    cookie = answer.headers["set-cookie"]
    assert (answer.status, answer.headers["location"]) == (303, "/")
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and link.query[5:] not in cookie
    browser = Client(server.port, {"Cookie": cookie.partition(";")[0]})
    key = re.search('name="csrf" value="(.*?)"', browser.get("/").text)[1]
    assert browser.submit("/sign-out", csrf=key).status == 303
    assert browser.get("/").status == 401
    for secret in ("sayso_0", approver.secret):
        assert server.stranger.get("/sign-in", link=secret).status == 401


def test_sign_in_returns_to_the_wanted_page_and_never_to_another_site(server, approver):
    assert 'name="next" value="/record?tool=pay"' in server.stranger.get("/record?tool=pay").text
    for wanted, reached in {"/halts": "/halts", "//a.test": "/", "/\\a.test": "/", "/\t/a.test": "/"}.items():
        assert (
            server.stranger.submit("/sign-in", token=approver.secret, next=wanted).headers["location"]
            == reached
        )


def test_no_form_can_be_forged(server, agent, approver):
    browser, key = server.signed_in(approver.secret)
    _, others_key = server.signed_in(approver.secret)
    request = agent.ask("deploy")
    for route in ROUTES:
        if route.method == "POST" and route.kinds:
            path = route.path.replace("{id}", request)
            statuses = {
                browser.submit(path).status,
                browser.submit(path, csrf=others_key).status,
                browser.submit(path, {"Origin": "http://127.0.0.1:1"}, csrf=key).status,
                browser.submit(path, {"Origin": "null"}, csrf=key).status,
                browser.submit(path, {"Sec-Fetch-Site": "same-site"}, csrf=key).status,
            }
            assert statuses <= {401, 403}, path
    assert browser.post(f"/api/v1/requests/{request}/approve").status == 401
    assert (
        server.stranger.submit("/sign-in", {"Origin": "http://a.test"}, token=approver.secret).status == 403
    )
    assert server.store.request(request).status == "pending"
    assert browser.submit(f"/requests/{request}/approve", {"Origin": server.url}, csrf=key).status == 303


def test_it_answers_only_to_its_own_names(server, approver):
    for host in ("a.test", "127.0.0.1.a.test", "a.test@localhost", "localhost/a", "localhost:x", ""):
        answer = approver.send("GET", "/openapi.json", Host=host)
        assert answer.status == 400 and "--url" in answer.words, host
    for host in (f"localhost:{server.port}", "[::1]:8000", "LOCALHOST"):
        assert approver.send("GET", "/", Host=host).status == 200


def test_behind_a_proxy_it_takes_its_public_name_and_named_tokens_alone(store_url, write_policy):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    options = ("--port", port, "--url", "https://Sayso.Example.com/", "--no-link")
    with Server(store_url, write_policy(POLICY), *options) as server:
        assert server.link == "https://sayso.example.com/sign-in"
        secret = server.client("bob", "approver").secret
        headers = {"Host": "sayso.example.com", "Origin": "https://sayso.example.com"}
        assert "Secure" in server.stranger.submit("/sign-in", headers, token=secret).headers["set-cookie"]
        headers["Origin"] = "http://sayso.example.com"
        assert server.stranger.submit("/sign-in", headers, token=secret).status == 403
        assert server.stranger.get("/sign-in", link="").status == 401


def test_every_answer_forbids_outside_assets_and_framing(server, approver):
    for answer in (approver.get("/"), approver.get("/record.csv"), server.stranger.get("/nowhere")):
        policy = answer.headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert answer.headers["cache-control"] == "no-store"


def test_a_bad_request_gets_a_4xx_that_names_the_cause(server, agent, approver):
    def begin(body, **headers):
        return agent.send("POST", "/api/v1/calls", body, **headers)

    for answer, status, cause in [
        (begin(b'{"tool": "pay"'), 400, "not valid JSON"),
        (begin(b"[]"), 400, "JSON object"),
        (begin(b'{"tool": "a", "tool": "b"}'), 400, "given twice"),
        (begin(b'{"tool": "pay", "args": {"n": NaN}}'), 400, "finite"),
        (begin(b'{"tool": "\xff"}'), 400, "the body is not UTF-8"),
        (begin(b"[" * 100_000), 400, "nested"),
        (begin(b'{"tool": "pay", "args": ' + b'{"a":' * 200 + b"1" + b"}" * 201), 400, "nested"),
        (begin(b"", content_length=str(2**30)), 413, "limit of 16,777,216"),
        (begin(b"x", content_encoding="gzip"), 415, "compressed"),
        (agent.post("/api/v1/calls"), 400, "`tool`"),
        (agent.begin(7), 400, "$.tool"),
        (agent.begin("a\0b"), 400, "printable"),
        (agent.begin("pay", tenant="globex"), 400, "unknown field `tenant`"),
        (agent.begin("pay", wait=-1), 400, "$.wait"),
        (agent.begin("pay", cwd="src"), 400, "absolute"),
        (approver.get("/record", since="soon"), 400, "is not a time"),
        (approver.get("/record.csv", effect="maybe"), 400, "allow, ask or deny"),
        (approver.get("/record", before="9" * 30), 400, "whole number"),
        (approver.get("/record?tool=%ff"), 400, "UTF-8"),
        (approver.get("/record?tool=a&tool=b"), 400, "twice"),
        (approver.get("/record", text="x" * 20_000), 414, "limit of 16,384"),
        (approver.get("/api/v1/calls", tol="pay"), 400, "no filter 'tol'"),
        (approver.get("/usage", span="1y"), 400, "24h, 7d, 30d"),
        (approver.get("/calls/%00"), 400, "printable"),
        (approver.get("/requests/%00"), 404, "no such request"),
        (approver.get("/session"), 400, "printable"),
        (approver.send("POST", "/halts", iter([b"x" * 2**16] * 4 + [b"x"])), 413, "limit of 262,144"),
        (approver.send("POST", "/halts", b"{}", content_type="application/json"), 415, "urlencoded"),
        (approver.submit("/halts", scope="planet"), 400, "all, tenant"),
        (approver.send("DELETE", "/halts"), 405, "GET or POST"),
    ]:
        assert (answer.status, cause in answer.words) == (status, True), answer.words[:300]


def test_a_body_is_read_as_editors_save_it(agent):
    for encoding in ("utf-8-sig", "utf-16"):
        assert agent.send("POST", "/api/v1/calls", '{"tool":\r\n"pay"}\r\n'.encode(encoding)).status == 201


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--host", "0.0.0.0"], "give --url"), (["--port", "0", "--url", "example.com"], "a scheme and a host")],
)
def test_serve_names_what_is_wrong_with_its_options(cli, options, cause):
    done = cli("serve", *options)
    assert done.returncode == 2 and cause in done.stderr


def test_serve_names_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "already in use" in done.stderr


def test_without_a_policy_it_shows_the_store_and_admits_no_call_until_interrupted(store_url, tmp_path):
    line = [sys.executable, "-m", "sayso", "serve", "--port", "0", "--store", store_url]
    with Store(store_url) as store:
        secret = store.add_token("bot")
    with subprocess.Popen(
        line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        link = urlsplit(process.stdout.readline().split()[-1])
        refused = Client(link.port, {"Authorization": f"Bearer {secret}"}).begin("pay")
        usage = Client(link.port, {"Authorization": f"Bearer {link.query[5:]}"}).get("/usage")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[1] == ""
    assert refused.status == 503 and "--policy" in refused.json["message"] and "--policy" in usage.words


def test_a_broken_store_admits_no_call_and_tells_strangers_nothing_of_itself(server, agent):
    connection = sqlite3.connect(server.location, isolation_level=None)
    connection.execute("DROP TABLE open_calls")
    assert "can't be recorded" in agent.begin("pay").json["message"]
    connection.execute("DROP TABLE tokens")
    connection.close()
    refused = agent.begin("pay")
    assert refused.status == 503 and "store.db" not in refused.text
