"""The session's HTTP proxy, which is the only way from its network to any other."""

from __future__ import annotations

import base64
import ipaddress
import re
import socket
import string
import threading
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote, unquote, urlsplit

from sayso._analysis import urls
from sayso._analysis.urls import Address

_CONNECTING = 30
#: Connections that one listener serves at a time. Further ones wait.
_MOST_CONNECTIONS = 256
_FOR_THIS_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "host", "upgrade")
_FOLD = re.compile(r"\r?\n[ \t]")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+: [\t -~\x80-\xff]*\r\n", re.ASCII)
#: A name that a resolver takes: none of its labels is empty, or longer than 63 characters.
_HOST = re.compile(r"[^.]{1,63}(\.[^.]{1,63})*")

#: Decides and records a request, and connects if it is allowed. Raises Stopped, or OSError. The second
#: argument says whether the request is a tunnel, whose path can't be seen.
Fetch = Callable[[str, bool], "Upstream"]


class Stopped(Exception):
    """The request was refused. The message says why."""


class Upstream:
    """A connection to a server, or to the proxy that the person's own programs use for it."""

    def __init__(self, address: Address, *, is_local: bool) -> None:
        assert address.port is not None
        host = address.host.strip("[]")
        proxy = None if is_local else urllib.request.getproxies_environment().get(address.scheme)
        #: The headers that the person's proxy needs, or None if none is used.
        self.through: str | None = None
        if proxy and not urllib.request.proxy_bypass_environment(f"{host}:{address.port}"):  # type: ignore[attr-defined]
            parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
            login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
            self.through = f"Proxy-Authorization: Basic {login}\r\n" if parts.username else ""
            self.socket = socket.create_connection((parts.hostname, parts.port or 80), _CONNECTING)
        else:
            self.socket = _connect(host, address.port, is_local)
        self.socket.settimeout(None)


def _connect(host: str, port: int, is_local: bool) -> socket.socket:
    """Connect to an address that was checked, so that a name can't lead to this machine's own ports."""
    failure: OSError = OSError(f"{host} has no address")
    found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    if not is_local and any(map(is_this_machine, found)):
        raise Stopped(
            f"{host} leads to this machine or its link, which only a rule that names the port opens"
        )
    for address in found:
        try:
            return socket.create_connection((address, port), _CONNECTING)
        except OSError as error:
            failure = error
    raise failure


def is_this_machine(host: str) -> bool:
    """Whether a host is, by its name or number alone, this machine or a link-local service."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback or address.is_unspecified or address.is_link_local:
        return True
    # Only an address of this machine's own can be bound.
    with (
        suppress(OSError),
        socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe,
    ):
        probe.bind((str(address), 0))
        return True
    return False


def serve(listener: socket.socket, handle: Callable[[socket.socket], object]) -> None:
    """Handle each connection in a thread of its own, until the listener is shut down."""
    room = threading.Semaphore(_MOST_CONNECTIONS)

    def one(connection: socket.socket) -> None:
        try:
            with suppress(OSError, Stopped), connection:
                handle(connection)
        finally:
            room.release()

    def accept() -> None:
        with suppress(OSError), listener:
            while room.acquire():
                threading.Thread(target=one, args=(listener.accept()[0],), daemon=True).start()

    listener.listen(socket.SOMAXCONN)
    threading.Thread(target=accept, daemon=True).start()


def relay(client: socket.socket, server: socket.socket) -> None:
    """Pass bytes both ways until both sides have ended."""
    upload = threading.Thread(target=_copy, args=(client, server), daemon=True)
    with server:
        upload.start()
        _copy(server, client)
        upload.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


class Request(BaseHTTPRequestHandler):
    """Serves one request. A connection never carries a second, which would have had no decision."""

    #: Nothing may be read ahead, since what follows the headers is passed on as it is.
    rbufsize = 0

    def __init__(self, connection: socket.socket, fetch: Fetch) -> None:
        self._fetch = fetch
        super().__init__(connection, ("sandbox", 0), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: object) -> None:
        """Keep quiet, since the record has each request."""

    def do_CONNECT(self) -> None:
        url = f"https://{self.path.removesuffix(':443')}/"
        if (opened := self._open(url, is_tunnel=True)) is None:
            return
        upstream, address = opened
        if upstream.through is None:
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            target = f"{address.host}:{address.port}"
            head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{upstream.through}\r\n"
            upstream.socket.sendall(head.encode())
        relay(self.connection, upstream.socket)

    def do_GET(self) -> None:
        length = ",".join(self.headers.get_all("Content-Length") or ["0"]).strip()
        if "Transfer-Encoding" in self.headers or not re.fullmatch(r"[0-9]{1,18}", length):
            return self._refuse(411, "over plain HTTP, a request's body needs one Content-Length")
        # A server might read a malformed header as the start of another request.
        headers = [
            f"{name}: {_FOLD.sub(' ', value)}\r\n"
            for name, value in self.headers.items()
            if name.lower() not in _FOR_THIS_HOP
        ]
        if not all(map(_HEADER.fullmatch, headers)):
            return self._refuse(400, "a header is malformed")
        if not self.path.startswith("http://"):
            return self._refuse(400, "this is a proxy, so a request needs a whole http:// address")
        if (opened := self._open(self.path, is_tunnel=False)) is None:
            return None
        upstream, address = opened
        host = address.host if address.port == 80 else f"{address.host}:{address.port}"
        path = quote(address.path, string.punctuation, "latin-1")
        target = path if upstream.through is None else f"http://{host}{path}"
        headers.append(upstream.through or "")
        head = f"{self.command} {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n"
        with upstream.socket as server:
            server.sendall(f"{head}{''.join(headers)}\r\n".encode("latin-1"))
            left = int(length)
            while left and (data := self.connection.recv(min(left, 2**16))):
                server.sendall(data)
                left -= len(data)
            _copy(server, self.connection)
        return None

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def _open(self, url: str, *, is_tunnel: bool) -> tuple[Upstream, Address] | None:
        address = urls.readings(url)[0]
        is_sound = address and _HOST.fullmatch(address.host) and 0 < (address.port or 0) < 2**16
        if address is None or not is_sound or (is_tunnel and address.path != "/"):
            self._refuse(400, "the address can't be understood")
            return None
        try:
            return self._fetch(url, is_tunnel), address
        except Stopped as refusal:
            self._refuse(403, str(refusal))
        except OSError as error:
            self._refuse(502, f"{address.host} can't be reached: {error}")
        return None

    def _refuse(self, status: int, reason: str) -> None:
        body = f"sayso: {reason}\n".encode(errors="replace")
        self.send_response_only(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
