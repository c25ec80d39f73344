"""Each real coding client, with its server wrapped by `--wrap` and with the hook installed as well."""

import json

import pytest
import tomlkit
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex, Responses
from hosts.copilot import Copilot
from hosts.gemini import Gemini

POLICY = """
default = "allow"
ask = ["shop.act"]
[[limit]]
match = "shop.act"
per = "global"
calls = 1
[[check]]
detect = ["email"]
action = "mask"
"""


class NamespacedResponses(Responses):
    def events(self, request, turn, call):
        events = super().events(request, turn, call)
        if call:
            events[1]["item"]["namespace"] = "mcp__shop"
        return events


class ClaudeWithServers(ClaudeCode):
    config, tool = "project/.mcp.json", "mcp__shop__act"
    flags = ("--mcp-config", ".mcp.json", "--allowedTools", tool)


class CodexWithServers(Codex):
    config, tool, model = ".codex/config.toml", "act", NamespacedResponses


class GeminiWithServers(Gemini):
    config, tool = ".gemini/settings.json", "mcp_shop_act"


class CopilotWithServers(Copilot):
    config, tool = ".copilot/mcp-config.json", "shop-act"


@pytest.mark.parametrize(
    "kind", [ClaudeWithServers, CodexWithServers, GeminiWithServers, CopilotWithServers], ids=lambda k: k.host
)
def test_a_call_is_asked_about_and_charged_once(kind, home, missing, shop, until):
    if not kind.program():
        missing(kind.how_to_get())
    client = kind(home.resolve())
    server = {"command": shop.command[0], "args": shop.command[1:]}
    (config := client.home / kind.config).parent.mkdir(exist_ok=True)
    if config.suffix == ".toml":
        config.write_text(tomlkit.dumps({"mcp_servers": {"shop": {**server, "required": True}}}))
    else:
        config.write_text(json.dumps({"mcpServers": {"shop": server}}))
    client.govern(POLICY, "--ask", "queue")
    client.sayso("mcp", "--wrap", str(config))

    def approve():
        client.sayso("approve", until(lambda: client.listing("pending"))[0]["id"])

    _, (shown,) = client.run((kind.tool, {"what": "mail ann@example.com"}), meanwhile=approve)
    assert shop.ran == ["mail ann@example.com"] and "did mail" in shown and "ann@" not in shown
    assert [(call["tool"], call["status"]) for call in client.listing("log")] == [("shop.act", "ok")]
