"""References to secrets, such as `<secret:api>`.

A reference is plain text, so that it survives JSON and a model can pass it on.
"""

from __future__ import annotations

from sayso._model.errors import InputError

OPENING = "<secret:"
BEARER = "Bearer "
#: The prefix of references to secret result fields. It can't clash: a secret's own name has no slash.
FIELD = "field/"
LONGEST_NAME = 100


def secret(name: str) -> str:
    """Return a reference to the policy's [secret.NAME]. A tool that is given it receives the value."""
    return reference(checked_name(name))


def reference(name: str) -> str:
    return f"{OPENING}{name}>"


def is_name(name: str) -> bool:
    bare = name.replace("-", "").replace("_", "").replace(".", "")
    return len(name) <= LONGEST_NAME and bare.isascii() and bare.isalnum()


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and is_name(name)):
        # The message leaves the name out, in case the secret's value was passed by mistake.
        raise InputError(f"a secret's name is 1 to {LONGEST_NAME} of a-z, A-Z, 0-9, '_', '-' and '.'")
    return name


def name_in(text: str) -> str | None:
    """Return the secret's name if all of `text` is a reference, with or without `Bearer ` before it."""
    if not text.endswith(">") or not text.startswith((OPENING, BEARER + OPENING)):
        return None
    name = text.partition(OPENING)[2][:-1]
    return name if is_name(name.removeprefix(FIELD)) else None
