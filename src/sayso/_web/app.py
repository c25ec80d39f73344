"""The route table, and the server that answers it."""

from __future__ import annotations

import socket
from collections.abc import Callable

import uvicorn

from sayso._model.errors import InputError
from sayso._web.api import agents, approvers, hook, openapi
from sayso._web.console import Console
from sayso._web.door import Door
from sayso._web.pages import (
    call,
    corrections,
    export,
    halts,
    inbox,
    record,
    sessions,
    sign_in,
    standing,
    usage,
    verification,
)

_PAGES = (sign_in, inbox, sessions, record, export, call, usage, standing, corrections, halts, verification)
_API = [*agents.ROUTES, *approvers.ROUTES, *hook.ROUTES]
ROUTES = [*_API, *openapi.routes(_API), *(route for page in _PAGES for route in page.ROUTES)]


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"can't listen on {host}, port {port}: {cause}; see --host and --port") from None
    # Accepted connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(console: Console, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Answer requests until interrupted."""
    config = uvicorn.Config(
        Door(console, ROUTES),
        # h11 bounds a request's headers. There is no access log, since the sign-in link holds a secret.
        http="h11",
        ws="none",
        lifespan="off",
        access_log=False,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    try:
        ready()
        _Server(config, console).run([listener])
    finally:
        console.close()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, console: Console) -> None:
        super().__init__(config)
        self._console = console

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Calls that wait are refused, and say why, before their connections close.
        self._console.is_stopping = True
        self._console.verifier.stop()
        await super().shutdown(sockets)
