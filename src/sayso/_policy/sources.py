"""Reading the files of a policy, and telling whether they have changed."""

from __future__ import annotations

import os

from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._text.files import read_bytes

MAX_BYTES = 8 * 2**20
PRESETS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "presets")


def read(path: str) -> bytes:
    # Opening a pipe that nobody writes to would wait for ever.
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: is not a file")
    return read_bytes(path, MAX_BYTES)


def current_digest(path: str) -> str:
    """Return the digest of a file's bytes, or "" if it can't be read."""
    try:
        return digest(read(path))
    except InputError:
        return ""


def is_blank(path: str) -> bool:
    """Whether a file holds nothing but white space and a byte order mark."""
    try:
        return not read(path).strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff")
    except InputError:
        return False


def unchanged(sources: dict[str, str]) -> bool:
    """Whether every file still has the digest that `sources` gives for it."""
    return all(current_digest(path) == known for path, known in sources.items())
