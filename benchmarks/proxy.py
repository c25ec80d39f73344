"""What the MCP proxy adds to a call, against one direct stdio call to the Python SDK's own server.

The proxy runs the `coding` preset, and records every call. The target holds for the SDK's client, and for a
bare one that only writes and reads lines, whose direct call is as quick as one can be.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from measure import in_turns

ROUNDS = 100
#: Calls in each turn, one after another.
CALLS = 20
TARGET = 1.0
SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("bench", log_level="ERROR")
@server.tool()
def echo(text: str) -> str:
    return text
server.run()
"""
POLICY = 'extends = ["coding"]\nallow = ["bench.echo"]\n'
ARGS = {"text": "The parcel for order A-1042 left the depot this morning."}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def sdk_client(stack, command, stateless):
    portal = stack.enter_context(start_blocking_portal())
    server = StdioServerParameters(command=command[0], args=command[1:])
    opening = Client(server, mode="auto" if stateless else "legacy")
    client = stack.enter_context(portal.wrap_async_context_manager(opening))

    async def turn():
        for _ in range(CALLS):
            assert (await client.call_tool("echo", ARGS)).content[0].text == ARGS["text"]

    return lambda: portal.call(turn)


def bare_client(stack, command, stateless):
    process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def send(**message):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        process.stdin.flush()
        return json.loads(process.stdout.readline()) if "id" in message else None

    if not stateless:
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "b", "version": "1"},
        }
        send(id=0, method="initialize", params=hello)
        send(method="notifications/initialized")
    params = {"name": "echo", "arguments": ARGS, **({"_meta": ENVELOPE} if stateless else {})}

    def turn():
        for id in range(CALLS):
            assert (
                send(id=id, method="tools/call", params=params)["result"]["content"][0]["text"]
                == ARGS["text"]
            )

    return turn


def measure(connect, stateless):
    """The seconds of one call, direct and proxied."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        Path(scratch, "sayso.toml").write_text(POLICY)
        direct = [sys.executable, "-c", SERVER]
        own = ["--name", "bench", "--policy", f"{scratch}/sayso.toml", "--store", f"{scratch}/store.db"]
        commands = {"direct": direct, "proxied": [sys.executable, "-m", "sayso", "mcp", *own, "--", *direct]}
        rivals = {name: connect(stack, command, stateless) for name, command in commands.items()}
        in_turns(rivals, 3)
        times = in_turns(rivals, ROUNDS)
    return times["direct"] / CALLS, times["proxied"] / CALLS


def main():
    worst = 0.0
    for client, connect in (("SDK client", sdk_client), ("bare client", bare_client)):
        for era in ("handshake", "stateless"):
            direct, proxied = measure(connect, era == "stateless")
            added = proxied / direct - 1
            worst = max(worst, added)
            times = f"direct {direct * 1e3:.2f} ms  proxied {proxied * 1e3:.2f} ms"
            print(f"{client:<12} {era}  {times}  adds {added:.2f}x")
    return worst <= TARGET


if __name__ == "__main__":
    sys.exit(0 if main() else f"the proxy adds more than the target of {TARGET}x")
