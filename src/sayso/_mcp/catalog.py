"""The server's tools, and whether each is still defined as it was when first seen."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from sayso._gateway import Question
from sayso._gateway.definitions import Definitions, Fields
from sayso._mcp import wire
from sayso._mcp.proxy import Proxy
from sayso._mcp.server import Server, Unreachable
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError
from sayso._model.digest import digest
from sayso._model.text import MAX_NAME, shorten, visible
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


class ListRefused(ProtocolError):
    """The server answered the proxy's own `tools/list` with an error. `reply` has not been masked."""

    def __init__(self, reply: Body) -> None:
        super().__init__(wire.INTERNAL_ERROR, "the server could not list its tools, so the call was not made")
        error = reply["error"]
        self.reply = wire.with_status(
            {"error": {**error, "message": f"sayso: {self}: {error.get('message')}"}}, wire.status_of(reply)
        )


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

    def question(self) -> Question:
        # The digest is in the name, so a standing approval covers this change and no later one.
        return Question(f"definition-{self.digest[:32]}", self.reason)


class Catalog:
    """What one relay knows of the server's tools. They go by their names in the policy, `server.tool`."""

    def __init__(self, proxy: Proxy, server: Server, related: Deliver) -> None:
        self._proxy, self._server, self._related = proxy, server, related
        self._stored = Definitions(proxy.gateway, proxy.name, proxy.io)
        self._definitions: dict[str, dict[str, Any]] = {}
        self._accepted: dict[str, Fields] = {}
        #: A change stays here until it is approved: the model may have read it, even if it is undone.
        self._changes: dict[str, Change] = {}
        self._stale = 0.0
        self._renewals = 0
        self._fetching = asyncio.Lock()

    def definition(self, tool: str) -> dict[str, Any]:
        return self._definitions.get(tool, {})

    def forget(self) -> None:
        self._stale = 0.0

    async def names(self) -> list[str]:
        return list(await self._stored.accepted())

    async def saw(self, listed: list[Any]) -> set[str]:
        """Take note of a page of tools, and return their names."""
        named = [(f"{self._proxy.name}.{wire.part(one).get('name')}", wire.part(one)) for one in listed]
        seen = [
            (tool, one, _fields(one)) for tool, one in named if len(tool) <= MAX_NAME and tool.isprintable()
        ]
        self._definitions.update((tool, one) for tool, one, _ in seen)
        if not self._accepted or any(self._accepted.get(tool) != fields for tool, _, fields in seen):
            first = {tool: fields for tool, _, fields in reversed(seen)}
            self._accepted = await self._stored.accept_new(first)
        for tool, one, fields in seen:
            if fields != self._accepted[tool]:
                self._changes[tool] = Change(tool, self._accepted[tool], fields, one.get("description"))
            elif tool in self._changes and not self._changes[tool].fields:
                del self._changes[tool]  # It was only missing, so the model has read nothing new.
        return {tool for tool, _, _ in seen}

    async def change(self, tool: str, request: Message) -> Change | None:
        """How the tool's definition has changed, if it has.

        Clients cache lists, so this may fetch one. If that fails, it raises a ProtocolError.
        """
        async with self._fetching:
            if time.monotonic() >= self._stale or self._renewals != self._server.renewals:
                await self._fetch(request)
        if tool in self._accepted and tool not in self._definitions and tool not in self._changes:
            self._changes[tool] = Change(tool, self._accepted[tool], {})
        if tool in self._changes:
            # Another process may have had it approved.
            self._accepted = await self._stored.accepted()
            self._settle(tool)
        return self._changes.get(tool)

    async def accept(self, change: Change, by: str) -> None:
        await self._stored.accept_change(change.tool, change.fields, by)
        self._accepted[change.tool] = change.fields
        self._settle(change.tool)

    def _settle(self, tool: str) -> None:
        if tool in self._changes and self._changes[tool].fields == self._accepted.get(tool):
            del self._changes[tool]

    async def _fetch(self, request: Message) -> None:
        # Set first, so that a change announced meanwhile has the list fetched again.
        self._stale, self._renewals = time.monotonic() + FRESH, self._server.renewals
        try:
            names = await self._read_pages(request)
        except BaseException:
            self.forget()
            raise
        self._definitions = {tool: one for tool, one in self._definitions.items() if tool in names}

    async def _read_pages(self, request: Message) -> set[str]:
        """Take note of the whole list, and return the names in it."""
        names: set[str] = set()
        cursor = None
        for _ in range(MOST_PAGES):
            reply = await self._page(request, cursor)
            code, page = wire.part(reply, "error").get("code"), wire.part(reply, "result")
            # The empty string is a cursor like any other. But some servers put it on their last page, and
            # then refuse it or start again.
            if cursor == "" and code == wire.INVALID_PARAMS:
                return names
            if code == wire.METHOD_NOT_FOUND and not await self.names():
                return names  # This server has never had a list, so there is nothing to compare.
            if "error" in reply:
                raise ListRefused(reply)
            if not isinstance(page.get("tools"), list):
                raise Unreachable("the server's tools/list has no list of tools, so the call was not made")
            listed = await self.saw(page["tools"])
            started_again = cursor == "" and (listed & names or (not listed and page.get("nextCursor") == ""))
            names |= listed
            if (cursor := page.get("nextCursor")) is None or started_again:
                return names
        raise Unreachable(f"the server's list of tools is past the limit of {MOST_PAGES:,} pages")

    async def _page(self, request: Message, cursor: Any) -> Body:
        meta = wire.meta(request)
        envelope = {key: meta[key] for key in (wire.VERSION, wire.CAPABILITIES, wire.CLIENT) if key in meta}
        params: dict[str, Any] = {"_meta": envelope} if envelope else {}
        if cursor is not None:
            params["cursor"] = cursor
        try:
            async with asyncio.timeout(PATIENCE):
                asked = {"jsonrpc": "2.0", "method": wire.LIST, "params": params}
                return await self._server.request(asked, self._related)
        except TimeoutError:
            raise Unreachable(f"the server did not list its tools within {PATIENCE:.0f} seconds") from None
