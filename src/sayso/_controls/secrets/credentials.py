"""Placeholders in HTTP headers, which are replaced by a key only in requests to that key's own hosts."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from sayso._call.io import BLOCKING, IO, result_of
from sayso._call.settings import Settings
from sayso._call.state import running
from sayso._controls.secrets.resolving import Supply
from sayso._model.call import Scope
from sayso._model.errors import Denied, InputError
from sayso._model.references import BEARER, checked_name
from sayso._model.text import url_host
from sayso._policy.receivers import check_host, is_towards

K = TypeVar("K")
V = TypeVar("V")
_PREFIXES = {"<inject:credential>": "", "<inject:bearer-credential>": BEARER}


def inject_credential(headers: Mapping[K, V], key: str, *, url: object, hosts: Iterable[str]) -> dict[K, V]:
    """New headers for a request to `url`, with placeholders filled in if that is one of the key's `hosts`.

    `<inject:credential>` becomes the key, and `<inject:bearer-credential>` `Bearer ` and the key.
    """
    own = [check_host(host) for host in ([hosts] if isinstance(hosts, str) else hosts)]
    _check_key(key)
    if not is_towards(str(url), own):
        return dict(headers)
    return {name: _filled(value, key) for name, value in headers.items()}


def _check_key(key: object) -> None:
    # An HTTP client would refuse such a key with an error that quotes it.
    if not (isinstance(key, str) and key and key.isascii() and key.isprintable() and key == key.strip()):
        raise InputError("a key for a header is printable ASCII, with no space around it")


def _prefix(value: object) -> str | None:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return _PREFIXES.get(text) if isinstance(text, str) else None


def _filled(value: Any, key: str) -> Any:
    if (prefix := _prefix(value)) is None:
        return value
    return (prefix + key).encode() if isinstance(value, bytes) else prefix + key


class _Auth:
    """An auth for httpx that fills in placeholders.

    httpx follows redirects without telling the auth, and takes the headers along. So the request keeps its
    placeholders, and the key goes into each hop's headers only as they are written to the connection.
    """

    def __init__(self, settings: Settings, name: str, scope: Callable[[], Scope], async_io: IO) -> None:
        self._settings, self._name, self._scope, self._async_io = settings, name, scope, async_io

    async def _filler(self, io: IO) -> Callable[[str, dict[str, Any]], None]:
        state = running.get()
        tool, scope = (state.call.tool, state.call.scope) if state else ("", self._scope())
        supply = Supply(self._settings, self._settings.policy(False), tool, scope, io)
        secret = supply.listed(self._name)
        if not secret.hosts:
            raise Denied(f'The secret {self._name} goes to no host: give it "hosts" ({secret.origin}).')
        supply.by_host = state is None or not secret.tools
        key = await supply.value(self._name)
        _check_key(key)
        if state is not None and key not in state.secret_values:
            state.secret_values += (key,)

        def fill(event: str, info: dict[str, Any]) -> None:
            if event.endswith(".send_request_headers.started"):
                hop = info["request"]
                # Any other target is a request to a proxy.
                if hop.url.target.startswith(b"/") and is_towards(_origin(hop.url), secret.hosts):
                    hop.headers = [(name, _filled(value, key)) for name, value in hop.headers]

        return fill

    def sync_auth_flow(self, request: Any) -> Generator[Any, Any, None]:
        if any(_prefix(value) is not None for _, value in request.headers.raw):
            fill, outer = result_of(self._filler(BLOCKING)), request.extensions.get("trace")

            def trace(event: str, info: dict[str, Any]) -> None:
                if outer is not None:
                    outer(event, info)
                fill(event, info)

            request.extensions = {**request.extensions, "trace": trace}
        yield request

    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        if any(_prefix(value) is not None for _, value in request.headers.raw):
            fill, outer = await self._filler(self._async_io), request.extensions.get("trace")

            async def trace(event: str, info: dict[str, Any]) -> None:
                if outer is not None:
                    await outer(event, info)
                fill(event, info)

            request.extensions = {**request.extensions, "trace": trace}
        yield request


def _origin(url: Any) -> str:
    host = url.host.decode("latin-1")
    return f"{url.scheme.decode()}://{url_host(host)}:{url.origin.port}"


def httpx_auth(settings: Settings, name: str, scope: Callable[[], Scope], async_io: IO) -> Any:
    """An instance of the Auth class of httpx, and of its fork httpx2, whichever are installed."""
    bases = [import_module(client).Auth for client in ("httpx", "httpx2") if find_spec(client)]
    if not bases:
        raise InputError("guard.auth is for httpx; install that, or use sayso.inject_credential")
    return type("Auth", (_Auth, *dict.fromkeys(bases)), {})(settings, checked_name(name), scope, async_io)
