"""Keeping the OAuth tokens for MCP servers in the vault, and out of everything else."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, AnyStr

from sayso._model.digest import digest
from sayso._model.system import user_name
from sayso._scan import known
from sayso._scan.detector import utf8
from sayso._scan.values import Walk
from sayso._store import record, sealing, vault
from sayso._store.connect import connect
from sayso._store.database import Database


class Logins:
    """This account's logins to the servers that are called `name`. Each is for one exact URL.

    What is kept for a login is opaque text, which the MCP SDK writes.
    """

    def __init__(self, database: Database, name: str) -> None:
        self._database, self.name, self.user = database, name, user_name()
        self._owner = digest(utf8(f"{self.user}\0{name}"), b"sayso login")

    def has(self, url: str) -> bool:
        return self._database.exists() and _address(url) in self._sealed()

    def all(self) -> list[str]:
        rows = self._sealed() if self._database.exists() else {}
        return [self._unseal(address, sealed) for address, sealed in rows.items()]

    def get(self, url: str) -> str | None:
        sealed = self._sealed().get(address := _address(url))
        return None if sealed is None else self._unseal(address, sealed)

    def swap(self, url: str, expected: str | None, value: str | None) -> bool:
        """Store `value` if the login is still `expected`. Of several processes that try, one succeeds."""
        old = self._sealed().get(address := _address(url))
        if expected != (None if old is None else self._unseal(address, old)):
            return False
        new = None if value is None else sealing.seal(value.encode(), self._context(address))
        # Durable, because the server may have retired the refresh token that this replaces.
        return self._database.write(vault.swap_login, self._owner, address, old, new, durable=True)

    def prepare(self, url: str) -> None:
        """Make sure that a new login can be kept. An old one whose key is lost makes way for it."""
        sealing.seal(b"", "")
        try:
            self.get(url)
        except sealing.SealError:
            old = self._sealed().get(address := _address(url))
            self._database.write(vault.swap_login, self._owner, address, old, None)

    def close(self) -> None:
        self._database.close()

    def record(self, action: str) -> None:
        """Record that a login was made ("set") or ended ("remove"). Refreshes are not recorded."""
        entry = {"action": action, "name": f"mcp/{self.name}", "by": self.user}
        self._database.write(record.append, "secret", entry, durable=True)
        self._database.scrub()

    def _sealed(self) -> dict[str, str]:
        return self._database.read(vault.logins, self._owner)

    def _unseal(self, address: str, sealed: str) -> str:
        return sealing.unseal(sealed, self._context(address)).decode()

    def _context(self, address: str) -> str:
        return f"login {self._owner} {address}"


def open_logins(store: str | None, name: str) -> Logins:
    return Logins(connect(store), name)


def _address(url: str) -> str:
    """A digest stands for the URL, whose query may hold a key."""
    return digest(utf8(url), b"sayso login address")


def keep_secret(tokens: Iterable[str | None]) -> None:
    """Have the record, and `without_secrets`, mask these from now on."""
    for token in filter(None, tokens):
        known.remember(token)


def without_secrets(value: Any) -> Any:
    """Mask the secrets that this process has read, anywhere in JSON data."""
    return _Masker().mask(value)


class _Masker(Walk):
    def text(self, text: AnyStr, key: str) -> AnyStr:
        return known.listed.mask(text)
