"""The route table, and the server that answers it."""

from __future__ import annotations

import socket
from collections.abc import Callable

from sayso._http import server
from sayso._model.errors import InputError
from sayso._web.api import agents, approvers, hook, limits, openapi
from sayso._web.console import Console
from sayso._web.dispatch import Dispatcher
from sayso._web.pages import (
    answers,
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

_PAGES = (
    sign_in,
    inbox,
    answers,
    sessions,
    record,
    export,
    call,
    usage,
    standing,
    corrections,
    halts,
    verification,
)
_API = [*agents.ROUTES, *approvers.ROUTES, *limits.ROUTES, *hook.ROUTES]
ROUTES = [*_API, *openapi.routes(_API), *(route for page in _PAGES for route in page.ROUTES)]


def listen(host: str, port: int) -> socket.socket:
    try:
        return server.listen(host, port)
    except server.ListenError as error:
        raise InputError(f"can't listen on {host}, port {port}: {error}; see --host and --port") from None


def serve(console: Console, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Call `ready`, and then answer requests until the process is interrupted."""
    try:
        ready()
        server.serve(Dispatcher(console, ROUTES), listener)
    finally:
        console.close()
