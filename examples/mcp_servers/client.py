"""Two MCP servers behind sayso, one read-only and one read-write. Only the writer asks.

    pip install . mcp  # in a clone of sayso
    python examples/mcp_servers/client.py

It stands in for an MCP client such as a coding agent, and puts sayso's dialog to you in the terminal.
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

HERE = Path(__file__).parent
SAYSO = [sys.executable, "-m", "sayso"]


async def dialog(context, form):
    answer = await asyncio.to_thread(input, f"{form.message}\n[y]es or [n]o: ")
    return ElicitResult(action="accept", content={"approve": answer.strip().lower() in ("y", "yes")})


def behind_sayso(name, mode, folder):
    proxy = [*SAYSO, "mcp", "--name", name, "--policy", HERE / "sayso.toml", "--store", folder / "store.db"]
    server = [sys.executable, HERE / "notes.py", folder / "notes.db", mode]
    command, *args = map(str, [*proxy, "--", *server])
    return Client(StdioServerParameters(command=command, args=args), elicitation_callback=dialog)


async def main(folder):
    async with (
        behind_sayso("reader", "read-only", folder) as reader,
        behind_sayso("writer", "read-write", folder) as writer,
    ):
        for text in ("Ship on Monday", "Ship on Friday"):
            wrote = await writer.call_tool("write_note", {"title": "plan", "text": text})
            print("writer:", wrote.content[0].text)
            read = await reader.call_tool("read_note", {"title": "plan"})
            print("reader:", read.content[0].text, flush=True)
    subprocess.run([*SAYSO, "log", "--store", folder / "store.db"], check=True)


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(Path(scratch)))
