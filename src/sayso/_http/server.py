"""Binding a socket, and serving an ASGI application on it with uvicorn."""

from __future__ import annotations

import socket
from typing import Protocol

import uvicorn

from sayso._http.incoming import Receive, Scope, Send
from sayso._model import own_ports
from sayso._model.system import allow_open_files
from sayso._telemetry import process as telemetry

#: uvicorn ticks ten times a second, so this is ten seconds.
_TICKS_PER_SWEEP = 100
#: Each held call keeps a connection open, and a shell's usual limit is 256 or 1,024. macOS allows this many.
_OPEN_FILES = 10_240


class ListenError(Exception):
    """The socket can't be bound. The text is the system's reason."""


class Application(Protocol):
    """An ASGI application that also takes part in the server's life cycle."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None: ...

    def sweep(self) -> None:
        """Drop what has expired. The server calls this every ten seconds."""

    async def stop(self) -> None:
        """End long requests. The server calls this before it waits for open connections to close."""


def listen(host: str, port: int, *, any_family: bool = False) -> socket.socket:
    """Bind a listening socket.

    A name means its IPv4 address, and `::` means IPv6 alone. With `any_family`, a name means the first
    address that the system gives for it, and `::` accepts IPv4 too.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address: tuple[object, ...] = (host, port)
        if any_family:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        dual = any_family and family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        listener = socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=dual)
    except OSError as error:
        raise ListenError((error.strerror or str(error)).partition(" (while")[0]) from None
    # Accepted connections inherit this. Without it, a response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    own_ports.add(listener.getsockname()[1])
    return listener


def serve(application: Application, listener: socket.socket) -> None:
    """Answer requests until the process is interrupted."""
    allow_open_files(_OPEN_FILES)
    _Server(application).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, application: Application) -> None:
        config = uvicorn.Config(
            application,
            # h11 limits the size of a request's headers, which httptools does not.
            http="h11",
            ws="none",
            lifespan="off",
            # An access log would show the secret in the console's sign-in link.
            access_log=False,
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._application = application

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SWEEP == 0:
            self._application.sweep()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Stop accepting first, so that no long request can start after the application has ended them.
        for server in self.servers:
            server.close()
        await self._application.stop()
        await super().shutdown(sockets)
        # Uvicorn now raises the signal that stopped it again, and after SIGTERM no other clean-up runs.
        telemetry.finish()
