"""Checking the addresses that are given with --listen and --url."""

from __future__ import annotations

from urllib.parse import urlsplit

from sayso._http.origins import host_of
from sayso._mcp.headers import with_variables
from sayso._model.errors import InputError


def listening_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 65536):
        raise InputError(f"--listen is PORT or HOST:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def server_url(text: str) -> str:
    """Fill in each `<env:NAME>` of a --url, and check it."""
    check_url(url := with_variables(text, "--url"))
    return url


def shown_url(url: str) -> str:
    """A checked URL without its user, password and query, which may hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{'?…' if parts.query else ''}"


def check_url(url: str) -> None:
    try:
        sound = urlsplit(url).port != 0 and url.isprintable()
    except ValueError:
        sound = False
    if not (sound and url.lower().startswith(("http://", "https://")) and host_of(url)):
        raise InputError("--url is the server's whole address, such as https://example.com/mcp")
