"""Finding out who is calling over a network, for the console and the MCP listener."""

from __future__ import annotations

import time
from urllib.parse import quote

from sayso._model.system import user_name
from sayso._model.text import name_of
from sayso._model.times import moment
from sayso._store import tokens
from sayso._store.database import Database
from sayso._store.tokens import KINDS, Token

__all__ = ["KINDS", "Token", "any_token_can_call", "find_token", "new_link_token", "tenant_scoped_name"]


def find_token(database: Database, secret: str) -> Token | None:
    """The token with this secret, or None if it is unknown, was revoked or has expired."""
    return database.read(tokens.identify, secret)


def any_token_can_call(database: Database) -> bool:
    return any(token.kind != "viewer" for token in database.read(tokens.current))


def tenant_scoped_name(token: Token, name: str | None, what: str) -> str | None:
    """Prefix a session's or run's name with the token's tenant.

    Limits, halts and `after` rules go by these names, so two tenants must never share one.
    """
    if name is None:
        return None
    name = name_of(name, what)
    return name if token.tenant is None else name_of(f"{quote(token.tenant, safe='')}/{name}", what)


def new_link_token() -> tuple[str, Token]:
    """A secret for a sign-in link, and the token that lets it approve as this account. Neither is stored."""
    account = user_name()
    return tokens.new_secret(), Token(
        name="sign-in link",
        kind="approver",
        user=account,
        roles=(),
        tenant=None,
        agent=None,
        by=account,
        time=moment(time.time()),
    )
