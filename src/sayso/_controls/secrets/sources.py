"""Where a listed secret's value comes from. No message here holds a value, or a foreign error's text."""

from __future__ import annotations

import os

from sayso._model.errors import InputError, SaysoError
from sayso._model.files import read_text
from sayso._model.references import checked_name
from sayso._scan import known
from sayso._scan.detector import utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._controls.io import IO
    from sayso._controls.settings import Settings
    from sayso._model.call import Scope
    from sayso._policy.policy import Policy
    from sayso._store.database import Database

    #: A secret, as `_policy/secrets.py` compiles it.
    Terms = dict[str, Any]

#: In bytes.
LARGEST = 64 * 1024
#: Sources that can be looked at with no effect elsewhere, such as a prompt to unlock or an audit entry.
QUIET = ("env", "file", "vault")


def learn(settings: Settings, policy: Policy) -> None:
    """Read the values that lie open to an agent, so that they are masked before any tool was given one."""
    for terms in policy.sections["secret"]:
        if terms["source"] in ("env", "file"):
            try:
                _read(settings.database, policy, terms)
            except InputError:
                pass  # A call that needs it is told.
    settings.learnt_policy = policy.digest


async def value_of(settings: Settings, policy: Policy, terms: Terms, scope: Scope, io: IO) -> str:
    """Raises a SaysoError that names the cause and the fix."""
    if terms["source"] != "resolver":
        return await io.run(_read, settings.database, policy, terms)
    if settings.resolver is None:
        raise InputError("it comes from a resolver; give one as Guard(resolver=...)")
    try:
        value = await io.call(settings.resolver, terms["name"], scope)
    except Exception as error:
        fault = type(error).__name__
    else:
        return _usable(value, "the resolver")
    raise InputError(f"the resolver raised {fault}")


def _read(database: Database, policy: Policy, terms: Terms) -> str:
    source, where = terms["source"], terms["where"]
    if source == "env":
        return _usable(os.environ.get(where), f"the variable {where}")
    if source == "file":
        path = policy.file(where)
        return _usable(_from_file(path), path)
    if source == "keyring":
        return _usable(_from_keyring(*where), f"the keyring's entry for {where[1]} at {where[0]}")
    return _usable(_from_vault(database, terms["name"]), "the vault")


def _usable(value: object, place: str) -> str:
    if value is None or value == "":
        raise InputError(f"{place} has no value for it")
    if not isinstance(value, str):
        raise InputError(f"{place} gave a {type(value).__name__}, and a secret is text")
    if len(utf8(value)) > LARGEST:
        raise InputError(f"{place} has more than the limit of {LARGEST:,} bytes")
    known.remember(value.strip())
    return value


def without_margins(text: str) -> str:
    """What a file or a pipe holds: one line without the space around it, or several that end in a line feed."""
    text = text.strip()
    return text + "\n" if "\n" in text else text


def _from_file(path: str) -> str:
    if not os.path.isfile(path):
        raise InputError(f"{path} is missing, or is not a file")
    try:
        return without_margins(read_text(path, LARGEST))
    except InputError as error:
        # A decoding error, its cause, holds the file's bytes.
        fault = str(error)
    raise InputError(fault)


def _from_keyring(service: str, user: str) -> str | None:
    try:
        import keyring
    except ImportError:
        raise InputError('it is in the keyring; install "sayso[keyring]"') from None
    try:
        return keyring.get_password(service, user)
    except Exception as error:
        fault = type(error).__name__
    raise InputError(f"the keyring raised {fault}; check that there is one, and that it is unlocked")


def _from_vault(database: Database, name: str) -> str:
    from sayso._store import sealing, vault

    sealed = database.read(vault.get, name)
    if sealed is None:
        raise SaysoError(f"the vault doesn't have it; a person can run `sayso secret set {name}`")
    return sealing.unseal(sealed, f"vault {name}").decode("utf-8", "surrogatepass")


def put_in_vault(database: Database, name: str, value: str, by: str) -> None:
    from sayso._store import sealing, vault

    checked_name(name)
    sealed = sealing.seal(utf8(_usable(value, f"the input for {name}")), f"vault {name}")
    database.write(vault.put, name, sealed, by, durable=True)
    database.scrub()
