"""The accepted definition of each MCP tool, kept so that a server can't change a tool unnoticed.

A definition is accepted when the tool is first seen, and again when a person approves a change.
"""

from __future__ import annotations

from collections.abc import Mapping

from sayso._store import record
from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse

#: The digest of each field of a definition.
Fields = dict[str, str]

_INSERT = "INSERT INTO definitions (server, tool, fields) VALUES (?, ?, ?) ON CONFLICT (server, tool) DO"


def accepted(tx: Transaction, server: str) -> dict[str, Fields]:
    rows = tx.rows("SELECT tool, fields FROM definitions WHERE server = ?", server)
    return {tool: parse(fields) for tool, fields in rows}


def first_seen(tx: Transaction, server: str, seen: Mapping[str, Fields]) -> dict[str, Fields]:
    """Accept the definitions of tools that are new, and return all the server's accepted ones."""
    for tool in sorted(seen.keys() - accepted(tx, server).keys()):
        tx.run(f"{_INSERT} NOTHING", server, tool, dump(seen[tool]))
    return accepted(tx, server)


def accept(tx: Transaction, server: str, tool: str, fields: Fields, by: str) -> None:
    tx.run(f"{_INSERT} UPDATE SET fields = excluded.fields", server, tool, dump(fields))
    record.append(tx, "definition", {"fields": fields, "by": by}, tool=tool)
