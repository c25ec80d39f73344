"""Copying a provider's client, so that all its requests go through a guarded HTTP client.

WebSockets don't go through that, so each SDK's way of opening them is made to refuse.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NoReturn
from urllib.parse import urlsplit

from sayso._clients.endpoints import not_covered
from sayso._clients.http import Binding, guarded_http
from sayso._model.errors import InputError, Refused
from sayso._model.values import is_a


def guarded_client(client: Any, binding: Binding) -> Any:
    if _is_client_of("openai", client):
        return _openai(client, binding)
    if _is_client_of("anthropic", client):
        return _anthropic(client, binding._replace(passable=_as_anthropic_error))
    if is_a(client, "google.genai", "Client"):
        return _google(client, binding)
    raise InputError(
        "guard.client takes a client of the OpenAI, Anthropic or Google Gen AI SDK, such as OpenAI(),"
        f" AsyncAnthropic() or genai.Client() (then use its `aio`), not {client!r:.60}"
    )


def _is_client_of(package: str, client: Any) -> bool:
    return any(is_a(client, f"{package}._base_client", name) for name in ("SyncAPIClient", "AsyncAPIClient"))


def _refuse_websocket(*args: Any, **named: Any) -> NoReturn:
    raise not_covered("A live connection")


def _with_guarded_http(client: Any, binding: Binding, **options: Any) -> Any:
    """A copy that OpenAI's or Anthropic's SDK makes. `options` are those of its `copy`."""
    made = type(client).copy(client, **options)
    made._client = guarded_http(made._client, binding._replace(base_path=made.base_url.path))
    return made


def _anthropic(client: Any, binding: Binding, **options: Any) -> Any:
    made = _with_guarded_http(client, binding, **options)
    # A copy keeps the HTTP client unless it is given another, which must then be guarded too.
    made.copy = made.with_options = lambda **options: _anthropic(made, binding, **options)
    return made


def _openai(client: Any, binding: Binding, **options: Any) -> Any:
    made = _with_guarded_http(client, binding, **options)
    made.copy = made.with_options = lambda **options: _openai(made, binding, **options)
    # Each kind of live connection builds its address with this.
    made._websocket_query_params = _refuse_websocket
    return made


def _as_anthropic_error(refusal: Refused) -> Refused:
    """Anthropic's SDK takes any error but its own for a broken connection, and would retry."""
    if is_a(refusal, "anthropic", "AnthropicError"):
        return refusal
    kind: Any = type(refusal)
    both = _with_base(kind, sys.modules["anthropic"].AnthropicError)
    made: Refused = both.__new__(both, *refusal.args)
    made.__dict__.update(refusal.__dict__)
    return made


@cache
def _with_base(kind: Any, base: type) -> Any:
    def as_plain(error: Refused) -> tuple[Any, ...]:
        return kind.__new__, (kind, *error.args), error.__dict__

    return type(kind.__name__, (kind, base), {"__module__": kind.__module__, "__reduce__": as_plain})


class _NoWebSockets(Mapping[str, Any]):
    """Stands for the options with which Google's SDK opens a WebSocket."""

    __getitem__ = __len__ = _refuse_websocket

    def __iter__(self) -> Iterator[str]:
        _refuse_websocket()


def _google(client: Any, binding: Binding) -> Any:
    plain = client._api_client
    if plain._use_google_auth_sync() or plain._async_httpx_client is None:
        raise InputError(
            "this client uses google-auth's own transport for mutual TLS, which can't be guarded;"
            " give it httpx_client and httpx_async_client in its http_options"
        )
    binding = binding._replace(base_path=urlsplit(plain._http_options.base_url or "").path)
    api = copy.copy(plain)
    api._httpx_client = guarded_http(plain._httpx_client, binding)
    api._async_httpx_client = guarded_http(plain._async_httpx_client, binding)
    # With these set, the SDK uses no other transport, such as aiohttp, and leaves them open.
    given = {"httpx_client": api._httpx_client, "httpx_async_client": api._async_httpx_client}
    api._http_options = plain._http_options.model_copy(update=given)
    api._aiohttp_sessions = {}  # Otherwise the copy would close those of the plain client.
    api._websocket_base_url, api._websocket_ssl_ctx = _refuse_websocket, _NoWebSockets()
    # The plain client closes its connections when it is collected.
    api._plain_client = client
    # The SDK has no `copy`. Its constructor builds every namespace around what this method returns.
    made = object.__new__(type(client))
    made._get_api_client = lambda **options: api
    sys.modules["google.genai"].Client.__init__(made)
    if made._api_client is not api:
        raise InputError("this version of google-genai can't be guarded; upgrade sayso")
    return made
