"""Which tools and hosts may receive a secret, and where a secret lies."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import urlsplit

from sayso._model.errors import InputError
from sayso._policy import patterns
from sayso._policy.match.pattern import NAME

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PORTS = {"http": 80, "https": 443}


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


def _origin(url: str) -> tuple[str, str, int | None, str] | None:
    """Scheme, host, port and path. None for an address that two clients might read differently."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    plain = all(char.isascii() and (char.isalnum() or char in "-_.:[]*") for char in parts.netloc)
    if not (host and plain and url.isprintable()):
        return None
    return parts.scheme, host.removesuffix("."), port, parts.path


def _host(text: str) -> tuple[str, str, int | None, str] | None:
    return _origin(text if "://" in text else "//" + text)


def check_host(text: object) -> str:
    host = _host(text) if isinstance(text, str) else None
    if (
        host is None
        or host[0] not in ("", *_PORTS)
        or host[3].strip("/")
        or "*" in host[1].removeprefix("*.")
    ):
        raise InputError('a host is like "api.example.com", "*.example.com" or "http://10.0.0.5:8080"')
    return str(text)


def is_towards(url: str, hosts: Iterable[str]) -> bool:
    """Whether a request to `url` goes to one of `hosts`, and over TLS unless that is loopback or says not."""
    origin = _origin(url)
    if origin is None or origin[0] not in _PORTS:
        return False
    scheme, name, port, _ = origin
    for own_scheme, own_name, own_port, _ in filter(None, map(_host, hosts)):
        named = name.endswith(own_name[1:]) if own_name.startswith("*.") else name == own_name
        safe = scheme == own_scheme if own_scheme else scheme == "https" or name in _LOOPBACK
        if named and safe and own_port in (None, port or _PORTS[scheme]):
            return True
    return False
