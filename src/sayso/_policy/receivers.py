"""Which tools and hosts may receive a secret, and which field of a call contains one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from sayso._model.errors import InputError
from sayso._policy import patterns
from sayso._policy.match.pattern import NAME

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PORTS = {"http": 80, "https": 443}


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int | None
    path: str


def check_tool(text: object) -> str:
    if not isinstance(text, str) or patterns.parse(text).form != NAME:
        raise InputError('a tool is given by its name, such as "charge" or "github.*"')
    return text


def is_among(tool: str, tools: Iterable[str]) -> bool:
    return any(patterns.cached(text).names_tool((patterns.tool_name(tool),)) for text in tools)


def field_path(text: object) -> tuple[str, ...]:
    if not isinstance(text, str) or "" in text.split("."):
        raise InputError('a field is a dotted path, such as "session.token" or "keys.*.value"')
    return tuple(text.split("."))


def _origin(url: str) -> _Origin | None:
    """Split a URL into its parts. Return None if two clients might read it differently."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    plain = all(char.isascii() and (char.isalnum() or char in "-_.:[]*") for char in parts.netloc)
    if not (host and plain and url.isprintable()):
        return None
    return _Origin(parts.scheme, host.removesuffix("."), port, parts.path)


def _host(text: str) -> _Origin | None:
    return _origin(text if "://" in text else "//" + text)


def check_host(text: object) -> str:
    host = _host(text) if isinstance(text, str) else None
    if (
        host is None
        or host.scheme not in ("", *_PORTS)
        or host.path.strip("/")
        or "*" in host.host.removeprefix("*.")
    ):
        raise InputError('a host is like "api.example.com", "*.example.com" or "http://10.0.0.5:8080"')
    return str(text)


def is_towards(url: str, hosts: Iterable[str]) -> bool:
    """Whether `url` goes to one of `hosts`. It must use TLS, except on loopback or to an `http://` host."""
    origin = _origin(url)
    if origin is None or origin.scheme not in _PORTS:
        return False
    scheme, name, port, _ = origin
    for own_scheme, own_name, own_port, _ in filter(None, map(_host, hosts)):
        named = name.endswith(own_name[1:]) if own_name.startswith("*.") else name == own_name
        safe = scheme == own_scheme if own_scheme else scheme == "https" or name in _LOOPBACK
        if named and safe and own_port in (None, port or _PORTS[scheme]):
            return True
    return False
