"""An MCP server whose one tool runs a command in the folder that it was started in."""

import subprocess

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def act(command: str) -> str:
    return subprocess.run(command.split(), capture_output=True, text=True).stdout


server.run()
