"""An MCP server of notes, which knows nothing of sayso: `notes.py FILE read-only|read-write`."""

import sqlite3
import sys
from contextlib import closing

from mcp.server.mcpserver import MCPServer

path, mode = sys.argv[1:]
server = MCPServer(f"notes ({mode})", log_level="WARNING")


def query(sql, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS notes (title TEXT PRIMARY KEY, text TEXT)")
        return database.execute(sql, values).fetchall()


def read_note(title: str) -> str:
    """Read a note."""
    found = query("SELECT text FROM notes WHERE title = ?", title)
    return found[0][0] if found else "There is no such note."


def write_note(title: str, text: str) -> str:
    """Write a note, in place of any with that title."""
    query("REPLACE INTO notes VALUES (?, ?)", title, text)
    return "Saved."


server.add_tool(read_note)
if mode == "read-write":
    server.add_tool(write_note)
server.run()
