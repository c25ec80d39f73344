"""Moving a result's marked fields into the vault, and leaving references in their place."""

from __future__ import annotations

from typing import Any, NamedTuple

from sayso._call.state import CallState
from sayso._call.submission import MarkedField
from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError, StoreError
from sayso._model.references import FIELD, name_in, reference
from sayso._model.text import warn
from sayso._model.values import MAX_DEPTH, Encoder, decode, is_a
from sayso._policy.receivers import is_among
from sayso._scan.detector import mask_of
from sayso._scan.parts import opened, with_parts
from sayso._store import sealing, vault
from sayso._store.database import Database
from sayso._store.sealing import seal
from sayso._text.jsontext import canonical, dump, parse


class StoredField(NamedTuple):
    """A marked field's value, and who may receive it."""

    value: Any
    tools: tuple[str, ...]
    hosts: tuple[str, ...]


def marks_of(state: CallState) -> list[MarkedField]:
    """The marked fields of the call's result. The policy's come first, so they win over those in code."""
    within = () if state.tool.payload is None else (state.tool.payload,)
    listed = [
        MarkedField((*within, *path), secret.tools, secret.hosts)
        for secret in reversed(state.policy.secrets)
        if secret.source == "result_of" and is_among(state.call.tool, secret.where)
        for path in secret.fields
    ]
    return [*listed, *(state.tool.marked_fields() if state.tool.marked_fields else ())]


class Vaulting:
    """Moves the marked fields of one call into the vault. `values` is what they held."""

    def __init__(self, state: CallState, marks: list[MarkedField], part: str) -> None:
        self._state, self._marks, self._part = state, marks, part
        self._sealed: dict[str, str] = {}
        self.values: list[Any] = []

    def apply(self, values: list[Any]) -> list[Any]:
        """Replace the marked fields of a result, or of a stream's items.

        This blocks, and raises InputError.
        """
        state = self._state
        try:
            taken = [self._walk(value, self._marks, (self._part, str(n))) for n, value in enumerate(values)]
            if self._sealed:
                state.database.write(vault.put_fields, state.id, self._sealed, durable=state.durable)
            return taken
        except StoreError as error:
            warn(f"the marked fields of {state.call.tool} are masked, since they can't be kept: {error}")
        return [self._walk(value, self._marks, ("",), keep=False) for value in values]

    def _walk(self, value: Any, marks: list[MarkedField], place: tuple[str, ...], keep: bool = True) -> Any:
        marks = _unfolded(marks)
        for path, tools, hosts in marks:
            if not path:
                return self._replace(value, place, tools, hosts, keep)
        if len(place) > MAX_DEPTH:
            raise InputError(f"a value is nested more than {MAX_DEPTH} deep, or contains itself")
        simple = opened(value)
        if type(simple) not in (dict, list):
            if (
                simple is value
                and any(hasattr(value, path[0]) for path, _, _ in marks)
                and _is_foreign(value)
            ):
                raise InputError(f"a {type(value).__name__} has a marked field, and can't be copied")
            return value
        changes = {}
        for key, item in simple.items() if type(simple) is dict else enumerate(simple):
            below = _below(marks, str(key))
            if below and (new := self._walk(item, below, (*place, str(key)), keep)) is not item:
                changes[key] = new
        return with_parts(value, changes) if changes else value

    def _replace(
        self, value: Any, place: tuple[str, ...], tools: tuple[str, ...], hosts: tuple[str, ...], keep: bool
    ) -> Any:
        if value is None or (isinstance(value, str) and name_in(value)):
            return value
        if is_a(value, "pydantic.types", "_SecretBase"):
            value = value.get_secret_value()
        encoder, state = Encoder(), self._state
        data = encoder.encode(value)
        if encoder.opaque:
            raise InputError(f"a marked field holds a {encoder.opaque}, which can't be kept")
        self.values.append(decode(data))
        if not keep:
            return mask_of("secret")
        scope = state.call.scope
        unique = canonical([scope.run, state.idempotency_key, list(place)])
        name = FIELD + digest(unique, state.database.key())[:32]
        stored = {"value": data, "tools": tools, "hosts": hosts, "tenant": scope.tenant}
        self._sealed[name] = seal(dump(stored).encode(), name)
        return reference(name)


def _unfolded(marks: list[MarkedField]) -> list[MarkedField]:
    """Add, for each mark that starts with `**`, the same mark at this very depth."""
    found: dict[MarkedField, None] = {}
    for path, tools, hosts in marks:
        found[MarkedField(path, tools, hosts)] = None
        while path[:1] == ("**",):
            path = path[1:]
            found[MarkedField(path, tools, hosts)] = None
    return list(found)


def _below(marks: list[MarkedField], key: str) -> list[MarkedField]:
    return [
        MarkedField(path if path[0] == "**" else path[1:], tools, hosts)
        for path, tools, hosts in marks
        if path[0] in ("**", "*", key)
    ]


def _is_foreign(value: Any) -> bool:
    return not isinstance(value, str | bytes | int | float | None)


def load(database: Database, name: str, tenant: str | None) -> StoredField:
    """Read a field from the vault. To another tenant, it looks as if it had never existed."""
    sealed = database.read(vault.get_field, name)
    stored = None if sealed is None else parse(sealing.unseal(sealed, name).decode())
    if stored is None or stored["tenant"] != tenant:
        raise Denied(f"The secret {name} is unknown: no call has returned it, or that call was pruned.")
    return StoredField(decode(stored["value"]), tuple(stored["tools"]), tuple(stored["hosts"]))
