"""Telling a certificate or a public key from a private key, since their files have the same endings."""

from __future__ import annotations

import re
import stat

from sayso._analysis.resolve_path import ResolvedPath
from sayso._model.errors import InputError
from sayso._text.files import read_text

_MAX_BYTES = 1 << 20
_BOUNDARY = re.compile(
    r"-----(BEGIN|END) ((RSA )?PUBLIC KEY|(TRUSTED )?CERTIFICATE( REQUEST)?|X509 CRL|DH PARAMETERS)-----"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")


def is_public_key(file: ResolvedPath) -> bool:
    """Whether a file holds PEM blocks that are public, and nothing else but comments."""
    if file.status is None or not stat.S_ISREG(file.status.st_mode):
        return False
    try:
        text = read_text(file.path, _MAX_BYTES)
    except InputError:
        return False
    lines = [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"]
    in_block = False
    for line in lines:
        if boundary := _BOUNDARY.fullmatch(line):
            in_block = boundary[1] == "BEGIN"
        elif not (in_block and _BASE64.fullmatch(line)):
            return False
    return bool(lines)
