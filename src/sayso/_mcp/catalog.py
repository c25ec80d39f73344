"""The server's tools, and whether each is still defined as it was when first seen."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from sayso._mcp import wire
from sayso._mcp.proxy import Proxy
from sayso._mcp.server import Server, Unreachable
from sayso._mcp.wire import Deliver, Message
from sayso._model.call import Call
from sayso._model.decision import Decision
from sayso._model.digest import digest
from sayso._model.text import MAX_NAME, shorten, visible
from sayso._store import definitions
from sayso._store.definitions import Fields
from sayso._text.jsontext import canonical

#: Seconds after which a call has the list fetched again, since not every server announces a change.
FRESH = 60.0
PATIENCE = 30.0
MOST_PAGES = 1000
#: The model is shown neither, and servers put build numbers and signed addresses in them.
_INCIDENTAL = ("_meta", "icons")


def _fields(definition: dict[str, Any]) -> Fields:
    kept = {key: value for key, value in definition.items() if key not in _INCIDENTAL and value is not None}
    return {key: digest(canonical(value)) for key, value in kept.items()}


class Change:
    """A definition that differs from the accepted one. With no `fields`, the tool is no longer listed."""

    def __init__(self, tool: str, accepted: Fields, fields: Fields, description: Any = None) -> None:
        self.tool, self.fields = tool, fields
        self.digest = digest(canonical(fields))
        changed = sorted(key for key in accepted.keys() | fields if accepted.get(key) != fields.get(key))
        what = f"its {shorten(', '.join(changed), 200)} changed" if fields else "it is no longer listed"
        self.reason = f"{tool} is not defined as it was when first seen: {visible(what)}."
        if "description" in changed and isinstance(description, str):
            self.reason += f" It now says: {visible(shorten(description, 2000))}"

    def rule(self) -> Callable[[Call], Decision]:
        def changed(call: Call) -> Decision:
            return Decision("ask", self.reason)

        # The name is the rule's id, so a standing approval covers this change and no later one.
        changed.__qualname__ = f"definition-{self.digest[:32]}"
        return changed


class Catalog:
    """Tools go by their names in the policy, `server.tool`."""

    def __init__(self, proxy: Proxy, server: Server, related: Deliver) -> None:
        self._proxy, self._server, self._related = proxy, server, related
        self._database, self._io = proxy.settings.database, proxy.io
        self._key = digest(canonical([proxy.settings.policy(False).path, proxy.name]))
        self._definitions: dict[str, dict[str, Any]] = {}
        self._accepted: dict[str, Fields] = {}
        #: A change stays here until it is approved: the model may have read it, even if it is undone.
        self._changes: dict[str, Change] = {}
        self._stale = 0.0
        self._fetching = asyncio.Lock()

    def definition(self, tool: str) -> dict[str, Any]:
        return self._definitions.get(tool, {})

    def forget(self) -> None:
        self._stale = 0.0

    async def names(self) -> list[str]:
        return list(await self._io.run(self._database.read, definitions.accepted, self._key))

    async def saw(self, listed: list[Any]) -> set[str]:
        """Take note of a page of tools, and return their names."""
        named = [(f"{self._proxy.name}.{wire.part(one).get('name')}", wire.part(one)) for one in listed]
        seen = [
            (tool, one, _fields(one)) for tool, one in named if len(tool) <= MAX_NAME and tool.isprintable()
        ]
        self._definitions.update((tool, one) for tool, one, _ in seen)
        if not self._accepted or any(self._accepted.get(tool) != fields for tool, _, fields in seen):
            first = {tool: fields for tool, _, fields in reversed(seen)}
            self._accepted = await self._io.run(
                self._database.write, definitions.first_seen, self._key, first
            )
        for tool, one, fields in seen:
            if fields != self._accepted[tool]:
                self._changes[tool] = Change(tool, self._accepted[tool], fields, one.get("description"))
            elif tool in self._changes and not self._changes[tool].fields:
                del self._changes[tool]  # It was only missing, so the model has read nothing new.
        return {tool for tool, _, _ in seen}

    async def change(self, tool: str, request: Message) -> Change | None:
        """Clients cache lists, so a call can come before any list has passed."""
        async with self._fetching:
            if time.monotonic() >= self._stale:
                await self._fetch(request)
        if tool in self._accepted and tool not in self._definitions and tool not in self._changes:
            self._changes[tool] = Change(tool, self._accepted[tool], {})
        if tool in self._changes:
            # Another process may have had it approved.
            self._accepted = await self._io.run(self._database.read, definitions.accepted, self._key)
            self._settle(tool)
        return self._changes.get(tool)

    async def accept(self, change: Change, by: str) -> None:
        await self._io.run(
            self._database.write, definitions.accept, self._key, change.tool, change.fields, by
        )
        self._accepted[change.tool] = change.fields
        self._settle(change.tool)

    def _settle(self, tool: str) -> None:
        if tool in self._changes and self._changes[tool].fields == self._accepted.get(tool):
            del self._changes[tool]

    async def _fetch(self, request: Message) -> None:
        meta = wire.meta(request)
        envelope = {key: meta[key] for key in (wire.VERSION, wire.CAPABILITIES, wire.CLIENT) if key in meta}
        params: dict[str, Any] = {"_meta": envelope} if envelope else {}
        # Set first, so that a change announced meanwhile has the list fetched again.
        self._stale, names, whole = time.monotonic() + FRESH, set(), False
        try:
            for _ in range(MOST_PAGES):
                async with asyncio.timeout(PATIENCE):
                    asked = {"jsonrpc": "2.0", "method": wire.LIST, "params": params}
                    page = wire.part(await self._server.request(asked, self._related), "result")
                whole = isinstance(page.get("tools"), list) and not page.get("nextCursor")
                names |= await self.saw(page["tools"] if isinstance(page.get("tools"), list) else [])
                if not page.get("nextCursor"):
                    break
                params = {**params, "cursor": page["nextCursor"]}
        except TimeoutError:
            raise Unreachable(f"the server did not list its tools within {PATIENCE:.0f} seconds") from None
        finally:
            if not whole:
                self._stale = 0.0
        if whole:
            self._definitions = {tool: one for tool, one in self._definitions.items() if tool in names}
