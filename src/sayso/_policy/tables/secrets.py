"""The [secret.NAME] table."""

from __future__ import annotations

from typing import Any, NamedTuple

import msgspec

from sayso._model.errors import InputError
from sayso._model.references import checked_name
from sayso._policy.document import Fault
from sayso._policy.receivers import check_host, check_tool, field_path
from sayso._policy.schema import Strings, listed

_SOURCES = ("env", "file", "keyring", "vault", "resolver", "result_of")


class Keyring(msgspec.Struct, forbid_unknown_fields=True):
    service: str
    user: str


class SecretTable(msgspec.Struct):
    name: str
    env: str | None = None
    file: str | None = None
    keyring: Keyring | None = None
    vault: bool = False
    resolver: bool = False
    result_of: Strings | None = None
    fields: Strings | None = None
    tools: Strings | None = None
    hosts: Strings | None = None


class Secret(NamedTuple):
    """Where a secret comes from, and which tools and hosts may receive it."""

    name: str
    #: The key that the table gave, and its value: a variable, a path, a keyring entry or tools' names.
    source: str
    where: Any
    #: For `result_of`, the paths of the secret fields in those tools' results.
    fields: tuple[tuple[str, ...], ...]
    tools: tuple[str, ...]
    hosts: tuple[str, ...]
    origin: str
    #: Where a relative `file` starts, if not in the policy's folder.
    folder: str = ""


def compile_secret(table: SecretTable, origin: str) -> Secret:
    given = [source for source in _SOURCES if getattr(table, source) not in (None, False)]
    if len(given) != 1:
        raise ValueError(f"a secret has exactly one of {', '.join(_SOURCES)}, to say where it comes from")
    source = given[0]
    where = getattr(table, source)
    if not where or (source in ("env", "file") and not where.isprintable()):
        raise Fault(f'"{source}" is empty, or is not printable', source)
    if source == "env" and not where.replace("_", "").isalnum():
        raise Fault('"env" is the name of a variable, such as "API_KEY", with no $ and no value', "env")
    if (source == "result_of") != bool(table.fields):
        raise ValueError('"result_of" names a tool and "fields" the parts of its result; give both')
    if table.tools is None and not table.hosts:
        raise ValueError('a secret needs "tools", those that may receive it, or "hosts"')
    if isinstance(where, Keyring):
        where = (where.service, where.user)
    return Secret(
        name=checked_name(table.name),
        source=source,
        where=_each(table, "result_of", check_tool) if source == "result_of" else where,
        fields=_each(table, "fields", field_path),
        tools=_each(table, "tools", check_tool),
        hosts=_each(table, "hosts", check_host),
        origin=origin,
    )


def _each(table: SecretTable, key: str, check: Any) -> tuple[Any, ...]:
    checked = []
    for number, text in enumerate(listed(getattr(table, key))):
        try:
            checked.append(check(text))
        except InputError as error:
            raise Fault(str(error), key, number) from None
    return tuple(checked)
