"""Sending requests with the token of `sayso mcp login`, if the server has such a login."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sayso._api.logins import Logins, without_secrets
from sayso._mcp.extras import need
from sayso._mcp.server import Unreachable
from sayso._model.errors import StoreError

if TYPE_CHECKING:
    import httpx2

    from sayso._mcp.oauth import AccessTokens

#: A refused token is replaced by the one that another proxy has stored, and then by a refreshed one.
MOST_TRIES = 3


class Credentials:
    """The login for one URL, which all of a proxy's connections share.

    The login is looked for at the first request, and again whenever the server asks for one. So a proxy
    that is running needs no restart after `sayso mcp login`.
    """

    def __init__(self, logins: Logins, url: str) -> None:
        self._logins, self._url = logins, url
        self._tokens: AccessTokens | None = None
        self._looked = False

    async def send(self, send: Callable[[dict[str, str]], Awaitable[httpx2.Response]]) -> httpx2.Response:
        """Make a request by calling `send` with the headers to add. Only a refused request is repeated."""
        if not self._looked:
            # A server that needs no login must not depend on this. One that does is looked up again below.
            with suppress(StoreError):
                await self._look()
            self._looked = True
        if self._tokens is None:
            if (reply := await send({})).status_code != 401:
                return reply
            await reply.aclose()
            await self._look()
        if (tokens := self._tokens) is None:
            raise Unreachable(
                "the server refused the proxy with HTTP 401; a person must log in, with"
                f" `sayso mcp login {self._logins.name}` and the proxy's exact --url and --store,"
                " or check its --header"
            )
        token = await tokens.current()
        for tries_left in reversed(range(MOST_TRIES)):
            reply = await send({"authorization": f"Bearer {token}"})
            if reply.status_code not in (401, 403):
                return reply
            await reply.aclose()
            if not tries_left or (other := await tokens.replacement(token, reply)) is None:
                break
            token = other
        raise tokens.log_in_again(f"the server refused the login's token with HTTP {reply.status_code}")

    def hide(self, message: Any) -> Any:
        """Mask the tokens in a message of the server's, which may quote the header that it was sent."""
        return message if self._tokens is None else without_secrets(message)

    async def _look(self) -> None:
        if await asyncio.to_thread(self._logins.has, self._url):
            need("mcp")
            # The SDK takes a second to import, which only a proxy with a login should pay.
            oauth = await asyncio.to_thread(import_module, "sayso._mcp.oauth")
            self._tokens = self._tokens or oauth.AccessTokens(self._logins, self._url)
