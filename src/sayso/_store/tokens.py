"""Named tokens, which identify who is calling over a network.

Only a digest of each token's secret is stored. A secret is 256 random bits, so the digest needs no salt
or slow hash.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._model.times import instant, moment
from sayso._model.value import Report
from sayso._store import record
from sayso._store.database import Row, Transaction
from sayso._text.jsontext import dump, parse

KINDS = ("agent", "viewer", "approver")
PREFIX = "sayso_"
_LONGEST_LIFE = 100 * 366 * 86400
_SELECT = "SELECT name, at, terms FROM tokens"


@dataclass(frozen=True, kw_only=True)
class Token(Report):
    """The identity that a token's secret proves. With no `tenant`, it is not confined to one.

    kind  "agent" makes calls and never approves; "viewer" reads; "approver" reads and answers requests.
    """

    name: str
    user: str
    tenant: str | None
    agent: str | None
    kind: str
    roles: tuple[str, ...]
    by: str
    time: datetime
    expires: datetime | None = None

    def _has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires.timestamp() <= now


def _token(row: Row) -> Token:
    terms = parse(row[2])
    if terms.get("expires") is not None:
        terms["expires"] = moment(terms["expires"])
    return Token(name=row[0], **{**terms, "roles": tuple(terms["roles"])}, time=moment(row[1]))


def _digest(secret: str) -> str:
    return digest(secret.encode("utf-8", "surrogatepass"))


def new_secret() -> str:
    return PREFIX + os.urandom(32).hex()


def secret_in(authorization: str) -> str | None:
    """Return the secret in an Authorization header, or None if the scheme is not Bearer."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def add(
    tx: Transaction, name: str, secret: str, terms: Mapping[str, Any], expires: datetime | str | None = None
) -> None:
    """Store a new token. `terms` has all of a Token's fields except its name and times."""
    if expires is not None:
        end = instant(expires, "expires", after=tx.now)
        if not tx.now < end < tx.now + _LONGEST_LIFE:
            raise InputError("a token must expire in the future, and within 100 years")
        terms = {**terms, "expires": end}
    sql = "INSERT INTO tokens (name, digest, at, terms) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    if not tx.run(sql, name, _digest(secret), tx.now, dump(terms)):
        raise InputError(f"there is already a token {name!r}; revoke it first, or choose another name")
    record.append(tx, "token", {"event": "added", "name": name, **terms})


def tokens(tx: Transaction) -> list[Token]:
    return [_token(row) for row in tx.rows(f"{_SELECT} ORDER BY at, name")]


def current(tx: Transaction) -> list[Token]:
    return [token for token in tokens(tx) if not token._has_expired(tx.now)]


def identify(tx: Transaction, secret: str) -> Token | None:
    """Return the token with this secret, or None if it is unknown, was revoked or has expired."""
    row = tx.row(f"{_SELECT} WHERE digest = ?", _digest(secret))
    return None if row is None or (token := _token(row))._has_expired(tx.now) else token


def revoke(tx: Transaction, name: str, by: str) -> None:
    if not tx.run("DELETE FROM tokens WHERE name = ?", name):
        raise InputError(f"there is no token {name!r}; `sayso token list` names them")
    record.append(tx, "token", {"event": "revoked", "name": name, "by": by})


def revoked(tx: Transaction) -> dict[str, float]:
    """Return when a token of each name was last revoked, as far as the record has it."""
    entries = tx.rows("SELECT at, body FROM entries WHERE kind = 'token' ORDER BY seq")
    return {said["name"]: at for at, body in entries if (said := parse(body))["event"] == "revoked"}
