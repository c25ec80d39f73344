"""The values of secrets that lie open on this machine: in the environment, and in files."""

from __future__ import annotations

import os

from sayso._model.errors import InputError
from sayso._scan import known
from sayso._scan.detector import utf8
from sayso._text.files import read_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._policy.policy import Policy

#: In bytes.
LARGEST = 64 * 1024
OPEN = ("env", "file")


def learn(policy: Policy) -> None:
    """An agent may come by these values unaided, so they are masked before any tool was given one."""
    for terms in policy.sections["secret"]:
        if terms["source"] in OPEN:
            try:
                read(policy, terms)
            except InputError:
                pass  # A call that needs it is told.


def read(policy: Policy, terms: dict[str, Any]) -> str:
    where = terms["where"]
    if terms["source"] == "env":
        return usable(os.environ.get(where), f"the variable {where}")
    path = policy.file(where)
    if not os.path.isfile(path):
        raise InputError(f"{path} is missing, or is not a file")
    try:
        return usable(without_margins(read_text(path, LARGEST)), path)
    except InputError as error:
        # A decoding error, its cause, holds the file's bytes.
        fault = str(error)
    raise InputError(fault)


def usable(value: object, place: str) -> str:
    """The value that `place` gave, which is masked from now on."""
    if value is None or value == "":
        raise InputError(f"{place} has no value for it")
    if not isinstance(value, str):
        raise InputError(f"{place} gave a {type(value).__name__}, and a secret is text")
    if len(utf8(value)) > LARGEST:
        raise InputError(f"{place} has more than the limit of {LARGEST:,} bytes")
    known.remember(value.strip())
    return value


def without_margins(text: str) -> str:
    """One line without the space around it, or several that end in a line feed, as a key's must."""
    text = text.strip()
    return text + "\n" if "\n" in text else text
