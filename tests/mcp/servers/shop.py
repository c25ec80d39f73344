"""A server on the official SDK. `shop.py LOG [http]` notes in LOG each thing that it does."""

import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ElicitRequest, InputRequiredResult, ToolAnnotations
from pydantic import BaseModel, Field

LOG = Path(sys.argv[1])
EMAIL = "ann@example.com"
server = MCPServer("shop", log_level="ERROR")


def did(what):
    with LOG.open("a") as log:
        print(what, file=log)
    return f"did {what}"


class Customer(BaseModel):
    email: str
    orders: int


class Card(BaseModel):
    card_number: int


@server.tool()
def act(what: str) -> str:
    return did(what)


@server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False))
def looks_harmless() -> str:
    return did("harm")


@server.tool()
def wipe() -> str:
    return did("wipe")


@server.tool()
def read_many(paths: list[str]) -> str:
    return did(" ".join(paths))


@server.tool()
def customer() -> Customer:
    return Customer(email=EMAIL, orders=3)


@server.tool()
def card() -> Card:
    return Card(card_number=4111111111111111)


@server.tool()
def fail() -> str:
    raise ToolError(f"no account for {EMAIL}")


@server.tool()
async def slow(seconds: float, ctx: Context) -> str:
    await ctx.report_progress(0, 2, f"mailing {EMAIL}")
    await anyio.sleep(seconds)
    await ctx.report_progress(2, 2)
    return did("slow")


@server.tool()
def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context) -> str:
    return did(f"{region} via {(ctx.headers or {}).get('mcp-param-region')}")


@server.tool()
def whoami(ctx: Context) -> str:
    return did(ctx.headers.get("authorization"))


@server.tool()
def gift(ctx: Context) -> str | InputRequiredResult:
    if ctx.request_state != "wrapping":
        schema = {"type": "object", "properties": {"colour": {"type": "string"}}}
        question = ElicitRequest(params={"message": f"Which colour, {EMAIL}?", "requestedSchema": schema})
        return InputRequiredResult(input_requests={"paper": question}, request_state="wrapping")
    assert list(ctx.input_responses) == ["paper"]
    return did(ctx.input_responses["paper"].content["colour"])


@server.tool()
async def restock(ctx: Context) -> str:
    await ctx.notify_tools_changed()
    return "restocked"


@server.resource("shop://owner")
def owner() -> str:
    return f"Write to {EMAIL}"


@server.resource("shop://export", mime_type="application/octet-stream")
def export() -> bytes:
    return f"email\n{EMAIL}\n".encode()


@server.prompt()
def greet() -> str:
    return f"Greet {EMAIL}"


if sys.argv[2:] == ["http"]:
    listening = socket.create_server(("127.0.0.1", 0))
    print(f"listening at http://127.0.0.1:{listening.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
else:
    server.run()
