"""A call's arguments as JSON data, and digests of them."""

from __future__ import annotations

from typing import Any

from sayso._model.call import Call
from sayso._model.digest import digest
from sayso._model.memo import is_large
from sayso._model.values import Encoder
from sayso._scan.record import mask_data, mask_large
from sayso._store.database import Database
from sayso._store.sealing import outside_key
from sayso._text.jsontext import canonical


class Arguments:
    """Encodes the arguments once, so that all controls see them as they were at that moment."""

    def __init__(self, call: Call, database: Database) -> None:
        self._call, self._database = call, database
        self._encoded: dict[str, Any] | None = None
        #: The names of the secrets that they refer to, once the secrets control has looked.
        self.secret_names: list[str] | None = None
        #: The type of an argument that can't be written down, once `encoded` has met one.
        self.opaque: str | None = None

    def encoded(self) -> dict[str, Any]:
        if self._encoded is None:
            encoder = Encoder()
            self._encoded = encoder.encode(dict(self._call.args))
            self.opaque = encoder.opaque
        return self._encoded

    def canonical(self, *context: Any) -> bytes:
        """The tool's name, the unmasked arguments and `context`, as canonical JSON."""
        return canonical([self._call.tool, self.encoded(), *context])

    def digest(self, *context: Any) -> str:
        """A keyed digest of `canonical`. It may read the store, so it can't be used inside a transaction."""
        return digest(self.canonical(*context), self.digest_key())

    def masked(self) -> Any:
        """`encoded`, with secrets and card numbers masked. It is the same object if it has none."""
        data, scope = self.encoded(), self._call.scope
        return mask_large(data, (scope.tenant, scope.user)) if is_large(data) else mask_data(data)

    def are_masked(self) -> bool:
        """Whether the record masks a part of them."""
        return self.masked() is not self.encoded()

    def digest_key(self) -> bytes:
        """Masked arguments use the key outside the store, so that its readers can't test guesses at them."""
        key = self._database.key()
        return outside_key(key) if self.are_masked() else key
