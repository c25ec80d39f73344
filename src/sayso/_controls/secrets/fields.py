"""Marked result fields: into the vault, and a reference in their place."""

from __future__ import annotations

from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError, StoreError
from sayso._model.references import FIELD, name_in, reference
from sayso._model.text import warn
from sayso._model.values import MAX_DEPTH, Encoder, decode, is_a
from sayso._policy.receivers import is_among
from sayso._scan.detector import mask_of
from sayso._scan.values import opened, with_parts
from sayso._text.jsontext import canonical, dump, parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight
    from sayso._store.database import Database

    #: A path, in which `*` is every item and `**` any depth, and the tools and hosts that may receive it.
    Mark = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]


def marks_of(flight: Flight) -> list[Mark]:
    """The policy's come first, so that they decide who receives a field that code marks as well."""
    within = () if flight.tool.payload is None else (flight.tool.payload,)
    listed = [
        ((*within, *path), terms["tools"], terms["hosts"])
        for terms in reversed(flight.policy.sections["secret"])
        if terms["source"] == "result_of" and is_among(flight.call.tool, terms["where"])
        for path in terms["fields"]
    ]
    return [*listed, *(flight.tool.secrets() if flight.tool.secrets else ())]


class Harvest:
    """The marked fields of one call. `values` is what they held."""

    def __init__(self, flight: Flight, marks: list[Mark], part: str) -> None:
        self._flight, self._marks, self._part = flight, marks, part
        self._sealed: dict[str, str] = {}
        self.values: list[Any] = []

    def take(self, values: list[Any]) -> list[Any]:
        """A result, or a stream's items, with references. It blocks, and raises InputError."""
        from sayso._store import vault

        flight = self._flight
        try:
            taken = [self._walk(value, self._marks, (self._part, str(n))) for n, value in enumerate(values)]
            if self._sealed:
                flight.database.write(vault.put_fields, flight.id, self._sealed, durable=flight.durable)
            return taken
        except StoreError as error:
            warn(f"the marked fields of {flight.call.tool} are masked, since they can't be kept: {error}")
        return [self._walk(value, self._marks, ("",), keep=False) for value in values]

    def _walk(self, value: Any, marks: list[Mark], place: tuple[str, ...], keep: bool = True) -> Any:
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
        from sayso._store.sealing import seal

        if value is None or (isinstance(value, str) and name_in(value)):
            return value
        if is_a(value, "pydantic.types", "_SecretBase"):
            value = value.get_secret_value()
        encoder, flight = Encoder(), self._flight
        data = encoder.encode(value)
        if encoder.opaque:
            raise InputError(f"a marked field holds a {encoder.opaque}, which can't be kept")
        self.values.append(decode(data))
        if not keep:
            return mask_of("secret")
        scope = flight.call.scope
        unique = canonical([scope.run, flight.idempotency_key, list(place)])
        name = FIELD + digest(unique, flight.database.key())[:32]
        terms = {"value": data, "tools": tools, "hosts": hosts, "tenant": scope.tenant}
        self._sealed[name] = seal(dump(terms).encode(), name)
        return reference(name)


def _unfolded(marks: list[Mark]) -> list[Mark]:
    """With each mark that starts with `**`, the same mark for this very depth."""
    found: dict[Mark, None] = {}
    for path, tools, hosts in marks:
        found[path, tools, hosts] = None
        while path[:1] == ("**",):
            path = path[1:]
            found[path, tools, hosts] = None
    return list(found)


def _below(marks: list[Mark], key: str) -> list[Mark]:
    return [
        (path if path[0] == "**" else path[1:], tools, hosts)
        for path, tools, hosts in marks
        if path[0] in ("**", "*", key)
    ]


def _is_foreign(value: Any) -> bool:
    return not isinstance(value, str | bytes | int | float | None)


def load(database: Database, name: str, tenant: str | None) -> dict[str, Any]:
    """A field's `value`, `tools` and `hosts`. To another tenant it is as one that never was."""
    from sayso._store import sealing, vault

    sealed = database.read(vault.get_field, name)
    terms = None if sealed is None else parse(sealing.unseal(sealed, name).decode())
    if terms is None or terms["tenant"] != tenant:
        raise Denied(f"The secret {name} is unknown: no call has returned it, or that call was pruned.")
    return {**terms, "value": decode(terms["value"])}
