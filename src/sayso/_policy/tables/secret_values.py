"""Reading the secrets that any process on this machine can read: those in the environment and in files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from sayso._model.errors import InputError
from sayso._policy.tables.secrets import Secret
from sayso._scan import known
from sayso._scan.detector import utf8
from sayso._text.files import read_text

#: In bytes.
LARGEST = 64 * 1024
OPEN = ("env", "file")


def learn(secrets: Iterable[Secret], root: str) -> None:
    """Mask these secrets from now on. An agent may come by them without any tool being given one."""
    for secret in secrets:
        if secret.source in OPEN:
            # If one can't be read, the call that needs it is told so.
            with suppress(InputError):
                read(secret, root)


def file_of(secret: Secret, root: str) -> str:
    return os.path.join(secret.folder or root, os.path.expanduser(secret.where))


def read(secret: Secret, root: str) -> str:
    """The secret's value. `root` is the policy's folder."""
    where = secret.where
    if secret.source == "env":
        return usable(os.environ.get(where), f"the variable {where}")
    path = file_of(secret, root)
    if not os.path.isfile(path):
        raise InputError(f"{path} is missing, or is not a file")
    try:
        return usable(without_margins(read_text(path, LARGEST)), path)
    except InputError as error:
        # Raise outside the handler, because the decoding error that caused this holds the file's bytes.
        fault = str(error)
    raise InputError(fault)


def usable(value: object, place: str) -> str:
    """Check the value that `place` gave, and mask it from now on."""
    if value is None or value == "":
        raise InputError(f"{place} has no value for it")
    if not isinstance(value, str):
        raise InputError(f"{place} gave a {type(value).__name__}, and a secret is text")
    if len(utf8(value)) > LARGEST:
        raise InputError(f"{place} has more than the limit of {LARGEST:,} bytes")
    known.remember(value.strip())
    return value


def without_margins(text: str) -> str:
    """Strip the space around a value. One of several lines, such as a PEM key, keeps its last line feed."""
    text = text.strip()
    return text + "\n" if "\n" in text else text
