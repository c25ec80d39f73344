"""References to secrets. One is plain text, so that it survives JSON and a model can pass it on."""

from __future__ import annotations

from sayso._model.errors import InputError

OPENING = "<secret:"
BEARER = "Bearer "
#: How the name of a marked result field starts. No listed secret's name has a slash.
FIELD = "field/"
LONGEST_NAME = 100


def secret(name: str) -> str:
    """A reference to the policy's [secret.NAME]. Give it as an argument, and the tool gets the value."""
    return reference(checked_name(name))


def reference(name: str) -> str:
    return f"{OPENING}{name}>"


def is_name(name: str) -> bool:
    bare = name.replace("-", "").replace("_", "").replace(".", "")
    return len(name) <= LONGEST_NAME and bare.isascii() and bare.isalnum()


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and is_name(name)):
        # Not quoted: it may be the value, given in the wrong place.
        raise InputError(f"a secret's name is 1 to {LONGEST_NAME} of a-z, A-Z, 0-9, '_', '-' and '.'")
    return name


def name_in(text: str) -> str | None:
    """The name that `text` refers to, if all of it is a reference, or `Bearer ` and one."""
    if not text.endswith(">") or not text.startswith((OPENING, BEARER + OPENING)):
        return None
    name = text.partition(OPENING)[2][:-1]
    return name if is_name(name.removeprefix(FIELD)) else None
