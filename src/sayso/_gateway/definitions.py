"""The accepted definitions of one MCP server's tools, by the tools' names in the policy."""

from __future__ import annotations

from sayso._call.io import IO
from sayso._gateway.gateway import Gateway
from sayso._model.digest import digest
from sayso._store import definitions
from sayso._store.definitions import Fields
from sayso._text.jsontext import canonical

__all__ = ["Definitions", "Fields"]


class Definitions:
    def __init__(self, gateway: Gateway, server: str, io: IO) -> None:
        self._database, self._io = gateway.settings.database, io
        self._key = digest(canonical([gateway.policy().path, server]))

    async def accepted(self) -> dict[str, Fields]:
        return await self._io.run(self._database.read, definitions.accepted, self._key)

    async def accept_new(self, seen: dict[str, Fields]) -> dict[str, Fields]:
        """Accept the tools that have not been seen before, and return all that is accepted."""
        return await self._io.run(self._database.write, definitions.first_seen, self._key, seen)

    async def accept_change(self, tool: str, fields: Fields, by: str) -> None:
        await self._io.run(self._database.write, definitions.accept, self._key, tool, fields, by)
