"""Where a listed secret's value comes from. No message here quotes a value, or another library's error."""

from __future__ import annotations

from sayso._call.io import IO
from sayso._call.settings import Settings
from sayso._model.call import Scope
from sayso._model.errors import InputError, SaysoError
from sayso._model.references import checked_name
from sayso._model.text import install_extra
from sayso._policy.policy import Policy
from sayso._policy.tables import secret_values
from sayso._policy.tables.secret_values import usable
from sayso._policy.tables.secrets import Secret
from sayso._scan.detector import utf8
from sayso._store import sealing, vault
from sayso._store.database import Database

#: Sources that can be read with no side effect, such as a prompt to unlock or an entry in an audit log.
QUIET = (*secret_values.OPEN, "vault")


async def value_of(settings: Settings, policy: Policy, secret: Secret, scope: Scope, io: IO) -> str:
    """The secret's value. Raises a SaysoError that names the cause and the fix."""
    if secret.source != "resolver":
        return await io.run(_read, settings.database, policy, secret)
    if settings.resolver is None:
        raise InputError("it comes from a resolver; give one as Guard(resolver=...)")
    try:
        value = await io.call(settings.resolver, secret.name, scope)
    except Exception as error:
        fault = type(error).__name__
    else:
        return usable(value, "the resolver")
    raise InputError(f"the resolver raised {fault}")


def _read(database: Database, policy: Policy, secret: Secret) -> str:
    source, where = secret.source, secret.where
    if source in secret_values.OPEN:
        return secret_values.read(secret, policy.root)
    if source == "keyring":
        return usable(_from_keyring(*where), f"the keyring's entry for {where[1]} at {where[0]}")
    return usable(_from_vault(database, secret.name), "the vault")


def _from_keyring(service: str, user: str) -> str | None:
    try:
        import keyring  # An extra.  # noqa: PLC0415
    except ImportError:
        raise InputError(f"it is in the keyring; {install_extra('keyring')}") from None
    try:
        return keyring.get_password(service, user)
    except Exception as error:
        fault = type(error).__name__
    raise InputError(f"the keyring raised {fault}; check that there is one, and that it is unlocked")


def _from_vault(database: Database, name: str) -> str:
    sealed = database.read(vault.get, name)
    if sealed is None:
        raise SaysoError(f"the vault doesn't have it; a person can run `sayso secret set {name}`")
    return sealing.unseal(sealed, f"vault {name}").decode("utf-8", "surrogatepass")


def put_in_vault(database: Database, name: str, value: str, by: str) -> None:
    checked_name(name)
    sealed = sealing.seal(utf8(usable(value, f"the input for {name}")), f"vault {name}")
    database.write(vault.put, name, sealed, by, durable=True)
    database.scrub()
