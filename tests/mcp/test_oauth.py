"""`sayso mcp login`, and proxies that use a login, against the SDK's own authorization server."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

httpx2 = pytest.importorskip("httpx2")
pytest.importorskip("mcp")

POLICY = 'default = "allow"'
ECHO = "you sent Bearer [masked:secret]"
BROWSER = "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])"


class Members:
    def __init__(self, url, redirect_uri, store_url, folder):
        self.url, self.redirect_uri, self._store_url, self._folder = url, redirect_uri, store_url, folder
        (folder / "browser.py").write_text(BROWSER)

    def control(self, **orders):
        return httpx2.post(
            self.url.replace("/mcp", "/control"), json=orders, timeout=60, trust_env=False
        ).json()

    def run(self, *arguments):
        browser = f"{sys.executable} {self._folder / 'browser.py'} %s"
        return subprocess.run(
            [sys.executable, "-m", "sayso", "mcp", *map(str, arguments), "--store", self._store_url],
            env={**os.environ, "BROWSER": browser},
            cwd=self._folder,
            capture_output=True,
            text=True,
            timeout=100,
        )

    def log_in(self, *flags):
        done = self.run("login", "shop", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def members(serving, warm_python, store_url, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        redirect_uri = f"http://127.0.0.1:{free.getsockname()[1]}/callback"
    url = serving(*warm_python, Path(__file__).parent / "servers" / "members.py", redirect_uri)
    return Members(url, redirect_uri, store_url, tmp_path)


def send_echo(wire, **meta):
    wire.send(id=0, method="tools/call", params={"name": "echo", "_meta": wire.stateless | meta})


def said(answer):
    return answer["error"]["message"] if "error" in answer else answer["result"]["content"][0]["text"]


def echo(wire):
    send_echo(wire)
    return said(wire.read())


@pytest.mark.both_stores
def test_proxies_share_one_rotating_refresh_token_and_show_no_token(members, puppet, store, tmp_path):
    shown = members.log_in("--url", members.url)
    wires = [puppet(POLICY, "--url", members.url) for _ in range(3)]
    assert [echo(wire) for wire in wires] == [ECHO] * 3
    for round in (1, 2):
        members.control(clear=["access"])
        for wire in wires:
            send_echo(wire)
        assert [said(wire.read()) for wire in wires] == [ECHO] * 3
        assert members.control()["refreshes"] == round
    send_echo(wires[0], progressToken=1)
    assert wires[0].read()["params"]["message"] == said(wires[0].read()) == ECHO
    state = members.control()
    assert state["reuses"] == 0 and len(list(store.calls())) == 10 and store.verify().ok
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    everything = b"".join([*files, shown.encode(), repr(list(store.calls())).encode()])
    assert not any(token.encode() in everything for token in state["issued"])


def test_a_token_that_expired_while_no_proxy_ran_is_refreshed(members, puppet):
    members.control(lifetime=1)
    members.log_in("--url", members.url, "--client-id", "known", "--redirect-uri", members.redirect_uri)
    members.control(lifetime=3600)
    time.sleep(2)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    wire = puppet(POLICY, "--url", members.url)
    assert "result" in wire.ask("initialize", hello)
    wire.send(method="notifications/initialized")
    assert said(wire.call("echo")) == ECHO and members.control()["refreshes"] == 1


def test_a_running_proxy_says_when_to_log_in_and_then_goes_on(members, puppet):
    wire = puppet(POLICY, "--url", members.url)
    assert "log in, with `sayso mcp login shop`" in echo(wire)
    members.log_in("--url", members.url)
    assert echo(wire) == ECHO
    members.control(clear=["access", "refresh"])
    assert "log in again, with `sayso mcp login shop`" in echo(wire)
    members.log_in()
    assert echo(wire) == ECHO
    assert "Logged out of shop" in members.run("logout", "shop").stdout
    assert "`sayso mcp login shop`" in echo(wire)


def test_a_login_serves_only_its_own_name_and_address(members, puppet):
    members.log_in("--url", members.url)
    for url, name in ((f"{members.url}?other", "shop"), (members.url, "other")):
        assert "HTTP 401" in echo(puppet(POLICY, "--url", url, name=name))
    assert "check its --header" in echo(puppet(POLICY, "--url", members.url, "--header", "Authorization: x"))


def test_an_entry_with_oauth_is_wrapped_after_a_login(members, write_policy, tmp_path, puppet):
    policy, config = write_policy(POLICY), tmp_path / ".mcp.json"
    servers = {"mcpServers": {"shop": {"type": "http", "url": f"{members.url}?key=k3y", "oauth": {"a": 1}}}}
    config.write_text(json.dumps(servers))
    assert "run `sayso mcp login shop`" in members.run("--wrap", config, "--policy", policy).stdout
    members.log_in()
    assert members.run("--wrap", config, "--policy", policy).returncode == 0
    entry = json.loads(config.read_text())["mcpServers"]["shop"]
    assert "oauth" not in entry and "k3y" not in str(entry["args"])
    members.log_in()
    params = {"name": "echo", "_meta": puppet(POLICY).stateless}
    call = json.dumps({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params}).encode()
    env = {**entry["env"], **{key: os.environ[key] for key in ("HOME", "SAYSO_KEY") if key in os.environ}}
    done = subprocess.run([entry["command"], *entry["args"]], input=call, env=env, capture_output=True)
    assert said(json.loads(done.stdout)) == ECHO
    members.run("--unwrap", config)
    assert json.loads(config.read_text()) == servers


def test_a_restore_warns_if_the_key_cannot_open_a_login(members, cli, tmp_path):
    members.log_in("--url", members.url)
    assert cli("backup", tmp_path / "backup.db").returncode == 0
    assert "under another key" in cli("restore", tmp_path / "backup.db", env={"SAYSO_KEY": "k" * 32}).stdout


def test_a_login_that_is_given_wrongly_names_the_fix(members, cli):
    for words in (["login", members.url], ["login", "--name", "shop", "--url", members.url]):
        assert "write it as `sayso mcp login NAME" in members.run(*words).stderr
    elsewhere = members.run("login", "shop", "--url", members.url, "--redirect-uri", "https://example.com/a")
    assert "--redirect-uri is an address on this machine" in elsewhere.stderr
    for url in (members.url, f"{members.url}?key=k3y"):
        members.log_in("--url", url)
    assert f"({members.url}, {members.url}?…) are known" in members.run("login", "shop").stderr
    assert "login shop --url URL" in cli("mcp", "login", "shop", env={"SAYSO_KEY": "k" * 32}).stderr


def test_a_declined_login_keeps_nothing(members):
    members.control(consents=False)
    done = members.run("login", "shop", "--url", members.url)
    assert done.returncode == 1 and "the login to shop failed" in done.stderr
    assert "no login to shop" in members.run("logout", "shop").stderr
    assert "give the server's --url" in members.run("login", "shop").stderr


def test_a_server_whose_program_is_called_login_still_runs(puppet, tmp_path, monkeypatch):
    (program := tmp_path / "login").write_text(f"#!/bin/sh\nexec {' '.join(puppet.command)}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "result" in puppet(POLICY, command=["login", "shop"]).shake_hands().call("act")
