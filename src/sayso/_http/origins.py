"""Checks of the Host and Origin headers, which keep other sites' pages away from a server.

Any page that the user opens can send requests to loopback, and the Origin header gives it away. A page
can also point its own name at loopback (DNS rebinding). The browser then treats the server as part of
that site, and only the Host header gives it away.
"""

from __future__ import annotations

import ipaddress
from urllib.parse import urlsplit

from sayso._http.incoming import Headers
from sayso._model.errors import InputError
from sayso._model.text import url_host

#: The usual names of loopback. `is_loopback` also accepts the rest of 127.0.0.0/8.
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def origin_of(url: str) -> str:
    """The scheme, host and port of a server's address, as a browser spells them."""
    try:
        parts = urlsplit(url.strip().lower())
        port = "" if parts.port in (None, {"http": 80, "https": 443}[parts.scheme]) else f":{parts.port}"
        host = (parts.hostname or "").encode("idna").decode()
        if host and not (parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc):
            return f"{parts.scheme}://{url_host(host)}{port}"
    except (ValueError, KeyError):
        pass
    raise InputError("a console's address is a scheme and a host, with no path: https://sayso.example.com")


def requested_host(headers: Headers) -> str | None:
    """The name in the Host header. None unless the header is just a name, with or without a valid port."""
    host = headers.get("host", "")
    try:
        parts = urlsplit(f"//{host}")
        return parts.hostname if parts.netloc == host and "@" not in host and parts.port != 0 else None
    except ValueError:
        return None


def is_own_host(headers: Headers, public_origin: str | None) -> bool:
    """Whether the request is addressed to a usual name of loopback, or to the server's public name."""
    host = requested_host(headers)
    return host in LOOPBACK_NAMES or (host is not None and host == host_of(public_origin or ""))


def is_same_origin(headers: Headers, public_origin: str | None, *, writes: bool) -> bool:
    """Whether the request comes from one of the server's own pages, or from no page at all.

    A server that accepts cookies needs this rule, because browsers send them from other ports too.
    """
    if writes and headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return False
    origin = headers.get("origin")
    return origin in (None, public_origin) or (
        origin == f"http://{headers['host'].lower()}" and requested_host(headers) in LOOPBACK_NAMES
    )


def is_local_origin(headers: Headers) -> bool:
    """Whether the request comes from a page on any port of loopback, or from no page at all."""
    origin = headers.get("origin")
    return origin is None or ("," not in origin and is_loopback(host_of(origin)))
