"""Connecting to the server that the user named, and starting the proxy."""

from __future__ import annotations

import asyncio
import importlib.util
from collections.abc import Callable, Sequence
from functools import partial

from sayso._gateway import BLOCKING, Gateway, complete
from sayso._gateway.event_loop import ASYNC
from sayso._mcp import stdio
from sayso._mcp.addresses import check_url, listening_address
from sayso._mcp.child import Child
from sayso._mcp.headers import read_headers, with_secrets
from sayso._mcp.proxy import Proxy
from sayso._mcp.server import Server
from sayso._mcp.wire import Deliver
from sayso._model.errors import Denied, InputError, SaysoError
from sayso._model.text import install_extra
from sayso._telemetry import process as telemetry

Connect = Callable[[Deliver, Callable[[], None]], Server]


def need(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"MCP over HTTP needs an extra; {install_extra('mcp')}")


def to_command(command: Sequence[str]) -> Connect:
    return partial(Child, command)


def to_url(url: str, header_lines: Sequence[str], name: str, gateway: Gateway) -> Connect:
    check_url(url)
    need("httpx2")
    from sayso._mcp.remote import Remote  # It needs an extra.  # noqa: PLC0415

    headers = partial(with_secrets, read_headers(header_lines), gateway, name, url)
    try:
        complete(headers(BLOCKING))
    except Denied as error:
        raise InputError(f"a --header can't be filled in: {error}") from None
    return partial(Remote, url, partial(headers, ASYNC))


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
