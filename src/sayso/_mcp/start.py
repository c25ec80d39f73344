"""Connecting to the server that the user named, and starting the proxy."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from sayso._api.logins import Logins
from sayso._gateway import BLOCKING, Gateway, complete
from sayso._gateway.event_loop import ASYNC
from sayso._mcp import caller_names, stdio
from sayso._mcp.addresses import listening_address, server_url
from sayso._mcp.child import Child
from sayso._mcp.credentials import Credentials
from sayso._mcp.extras import need
from sayso._mcp.headers import read_headers, with_secrets
from sayso._mcp.proxy import Connect, Proxy
from sayso._mcp.server import Server
from sayso._mcp.wire import Deliver
from sayso._model.call import Scope
from sayso._model.errors import Denied, InputError, SaysoError
from sayso._telemetry import process as telemetry


def to_command(command: Sequence[str], forward_caller: bool) -> Connect:
    def connect(scope: Scope, unsolicited: Deliver, ended: Callable[[], None]) -> Server:
        environment = caller_names.as_environment(scope) if forward_caller else None
        return Child(command, environment, unsolicited, ended)

    return connect


def to_url(
    url: str, header_lines: Sequence[str], name: str, gateway: Gateway, forward_caller: bool
) -> Connect:
    url = server_url(url)
    need("httpx2")
    from sayso._mcp.endpoint import Endpoint  # It needs an extra.  # noqa: PLC0415
    from sayso._mcp.remote import Remote  # noqa: PLC0415

    given = read_headers(header_lines)
    own_headers = partial(with_secrets, given, gateway, name, url)
    try:
        complete(own_headers(BLOCKING))
    except Denied as error:
        raise InputError(f"a --header can't be filled in: {error}") from None
    credentials = (
        None if "authorization" in given else Credentials(Logins(gateway.settings.database, name), url)
    )

    def connect(scope: Scope, unsolicited: Deliver, ended: Callable[[], None]) -> Server:
        async def headers() -> dict[str, str]:
            return await own_headers(ASYNC) | (caller_names.as_headers(scope) if forward_caller else {})

        return Remote(Endpoint(url, headers, credentials), unsolicited, ended)

    return connect


def serve(proxy: Proxy, listen: str | None, require_token: bool) -> None:
    try:
        if listen is not None:
            address = listening_address(listen)
            need("uvicorn")
            from sayso._mcp import listener  # It needs an extra.  # noqa: PLC0415

            listener.serve(proxy, *address, require_token)
        elif failure := asyncio.run(stdio.serve(proxy)):
            raise SaysoError(failure)
    finally:
        proxy.gateway.close()
        telemetry.finish()
