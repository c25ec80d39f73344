"""Reading a request over ASGI: its headers, its bearer token and its body."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
#: Header values by their names in lower case.
Headers = Mapping[str, str]

#: The header that goes with every 401 response.
CHALLENGE: Headers = {"www-authenticate": "Bearer"}


class BodyTooLarge(Exception):
    """The body is past the limit, or its Content-Length says that it will be."""


class Disconnected(Exception):
    """The client left before it had sent the whole body."""


def read_headers(scope: Scope) -> Headers:
    """Repeated headers are joined, so a request with two origins or two tokens passes no check."""
    values: dict[str, list[str]] = {}
    for name, value in scope["headers"]:
        values.setdefault(name.decode("latin-1"), []).append(value.decode("latin-1"))
    return {name: ", ".join(repeats) for name, repeats in values.items()}


def bearer_secret(authorization: str) -> str | None:
    """The secret in an Authorization header, or None if its scheme is not Bearer."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def declared_size(headers: Headers) -> int:
    """The Content-Length, or 0 without one. h11 has already refused one that is malformed."""
    return int(headers.get("content-length", "0"))


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    """Read the whole body, but stop as soon as it is known to be more than `limit` bytes."""
    if declared_size(headers) > limit:
        raise BodyTooLarge
    body = bytearray()
    while True:
        event = await receive()
        if event["type"] != "http.request":
            raise Disconnected
        body += event.get("body", b"")
        if len(body) > limit:
            raise BodyTooLarge
        if not event.get("more_body"):
            return bytes(body)


async def wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
