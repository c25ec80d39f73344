"""A server that says who it was told is calling."""

import json
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("mirror")


@server.tool()
def whoami(ctx: Context) -> str:
    told = ctx.request_context.request.headers if sys.argv[1:] else os.environ
    return json.dumps({key: value for key, value in told.items() if "caller" in key.lower()})


if sys.argv[1:]:
    listening = socket.create_server(("127.0.0.1", 0))
    print(f"listening at http://127.0.0.1:{listening.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
else:
    server.run()
