"""OAuth for a server at a URL, by the official SDK's client.

The SDK does discovery, registration, the browser's flow and refreshing. Proxies that share a login take
turns to refresh it, under a lock that the SDK keeps in the stored value, so a rotating refresh token is
used once. This module gives it the vault to keep that value in, and words its errors.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import httpx2
from mcp.client import oauth as sdk

from sayso._api.logins import Logins, keep_secret, without_secrets
from sayso._http.origins import host_of, is_loopback
from sayso._mcp.server import ConnectionFailed, Unreachable
from sayso._model.errors import InputError, SaysoError, StoreError


class _Vault(sdk.InMemoryOAuthStore):
    """Keeps tokens in the vault. The SDK's other values are needed only while a login is being made."""

    def __init__(self, logins: Logins, url: str) -> None:
        super().__init__()
        self._logins, self._url = logins, url

    async def get(self, key: sdk.StoreKey) -> str | None:
        if key.kind != "tokens":
            return await super().get(key)
        value = await asyncio.to_thread(self._logins.get, self._url)
        if value and (tokens := sdk.StoredTokens.model_validate_json(value).tokens):
            keep_secret([tokens.access_token, tokens.refresh_token])
        return value

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        if key.kind != "tokens":
            return await super().compare_and_set(key, expected, value, ttl)
        return await asyncio.to_thread(self._logins.swap, self._url, expected, value)


def _auth(logins: Logins, url: str, settings: sdk.ServerSettings | None = None) -> sdk.UserAuth:
    app = sdk.OAuthApp(
        "sayso",
        store=_Vault(logins, url),
        server_settings={url: settings} if settings else None,
        http_client_factory=partial(httpx2.AsyncClient, trust_env=not is_loopback(host_of(url) or "")),
    )
    return app.auth(url, user_id="local")


def _cause(error: sdk.OAuthError) -> str:
    """The SDK wraps the vault's errors, whose own text names the fix."""
    own = error.__cause__ if isinstance(error.__cause__, SaysoError) else error
    return str(without_secrets(str(own))).rstrip(".")


class AccessTokens:
    """The proxy's source of access tokens for one login. It never opens a browser."""

    def __init__(self, logins: Logins, url: str) -> None:
        self._name, self._url, self._auth = logins.name, url, _auth(logins, url)

    async def current(self) -> str:
        """Return a token, refreshed if it is about to expire."""
        with self._errors():
            token = await self._auth.get_access_token()
        keep_secret([token])
        return token

    async def replacement(self, token: str, reply: httpx2.Response) -> str | None:
        """Return another token to try, or None if `reply` isn't about the token."""
        if (challenge := sdk.Challenge.from_response(reply, self._url)) is None:
            return None
        with self._errors():
            token = await self._auth.get_access_token(rejected_token=token, challenge=challenge)
        keep_secret([token])
        return token

    def log_in_again(self, why: str) -> Unreachable:
        return Unreachable(f"{why}; a person must log in again, with `sayso mcp login {self._name}`")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sdk.OAuthUnavailableError as error:
            raise ConnectionFailed(f"the login to {self._name} can't be used now: {_cause(error)}") from None
        except sdk.OAuthError as error:
            why = f"the login to {self._name} has expired or was revoked ({_cause(error)})"
            if error.reason == "insufficient_scope":
                why = f"the login to {self._name} lacks a scope that the server needs, which --scope can add"
            raise self.log_in_again(why) from None


def known_urls(logins: Logins) -> set[str]:
    """The URLs that this name has been logged in to."""
    try:
        return {sdk.StoredTokens.model_validate_json(value).context.server_url for value in logins.all()}
    except StoreError as error:
        raise StoreError(
            f"the login to {logins.name} can't be read: {error}."
            f" To replace it, run `sayso mcp login {logins.name} --url URL`"
        ) from None


async def log_in(
    logins: Logins, url: str, scopes: Sequence[str], client_id: str | None, redirect_uri: str | None
) -> None:
    """Have the user authorize sayso in a browser, and keep the tokens."""
    logins.prepare(url)
    try:
        settings = sdk.ServerSettings(
            scopes=scopes or None, redirect_uri=redirect_uri, allow_fixed_redirect_uri=bool(redirect_uri)
        )
        if client_id is not None:
            issuer = (await _auth(logins, url).discover()).authorization_server.issuer
            settings = replace(settings, client=sdk.RegisteredClient(issuer=issuer, client_id=client_id))
        await sdk.authorize_in_browser(_auth(logins, url, settings))
    except ValueError as error:
        raise InputError(f"--scope, --client-id or --redirect-uri can't be used: {error}") from None
    except sdk.PreRegistrationRequiredError as error:
        raise SaysoError(
            f"{error.issuer} doesn't let clients register themselves; register one there, and give its"
            " --client-id and --redirect-uri"
        ) from None
    except sdk.OAuthError as error:
        why = _cause(error)
        if error.reason == "network_error":
            why += f" ({error.__cause__}); check the address, and that the server is up"
        elif error.reason == "invalid_settings" and "redirect_uri" in why:
            why = "--redirect-uri is an address on this machine, such as http://127.0.0.1:8765/callback"
        raise SaysoError(f"the login to {logins.name} failed: {why}") from None
    logins.record("set")


async def log_out(logins: Logins, url: str) -> bool:
    """Remove a login, and say whether the authorization server revoked its tokens too."""
    try:
        revoked = await _auth(logins, url).delete_tokens()
    except sdk.OAuthError as error:
        raise SaysoError(f"the login to {logins.name} can't be removed: {_cause(error)}") from None
    logins.record("remove")
    return revoked
