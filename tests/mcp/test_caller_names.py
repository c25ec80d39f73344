"""What a listening proxy tells a load balancer, and its server."""

import json
import sys
from pathlib import Path

import pytest

httpx2 = pytest.importorskip("httpx2")
mcp = pytest.importorskip("mcp")

MIRROR = Path(__file__).parent / "servers" / "mirror.py"
POLICY = 'default = "allow"'


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("back", "flags", "told"),
    [
        ("http", ["--forward-caller"], {"sayso-caller-user": "zo%C3%AB@acme", "sayso-caller-agent": "bot"}),
        ("stdio", ["--forward-caller"], {"SAYSO_CALLER_USER": "zoë@acme", "SAYSO_CALLER_AGENT": "bot"}),
        ("http", [], {}),
    ],
)
async def test_the_server_is_told_the_tokens_names_and_not_the_clients(
    cli, serving, proxy_command, warm_python, store_url, monkeypatch, back, flags, told
):
    from mcp.client.streamable_http import streamable_http_client

    monkeypatch.setenv("SAYSO_CALLER_TENANT", "inherited")
    added = cli("token", "add", "t", "--user", "zoë@acme", "--agent", "bot", "--store", store_url)
    secret = next(word for word in added.stdout.split() if len(word) > 30)
    server = ["--", sys.executable, MIRROR]
    if back == "http":
        server = ["--url", serving(*warm_python, MIRROR, "http")]
    url = serving(*proxy_command(POLICY, "--listen", "0", "--require-token", *flags, *server))
    headers = {"authorization": f"Bearer {secret}", "sayso-caller-user": "root", "sayso-caller-tenant": "x"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
    ):
        assert json.loads((await client.call_tool("whoami")).content[0].text) == told


def test_health_needs_no_token_and_starts_no_server(cli, serving, proxy_command, store_url, tmp_path):
    cli("token", "add", "t", "--user", "ann", "--store", store_url)
    url = serving(*proxy_command(POLICY, "--listen", "0", "--require-token", "--", "touch", tmp_path / "ran"))
    reply = httpx2.get(url.replace("/mcp", "/health"), headers={"host": "proxy.internal"}, trust_env=False)
    assert (reply.status_code, reply.json()) == (200, {"ok": True}) and not (tmp_path / "ran").exists()
    assert httpx2.post(url, json={}, trust_env=False).status_code == 401
