"""Writing files atomically, so that a reader or a crash never finds one half written."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from sayso._model.errors import InputError
from sayso._model.system import make_private_folder, open_private
from sayso._text.files import read_bytes


def unwritable(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError(f"{path}: can't be written: {error.strerror or error}")


def replace_file(path: str | os.PathLike[str], saved: bytes, data: bytes) -> None:
    """Replace a user's file with `data`, unless it has changed since it was read as `saved`.

    Symbolic links are followed, and the file keeps its owner and mode.
    """
    real = os.path.realpath(path)
    exists = os.path.exists(real)
    try:
        unchanged = (read_bytes(real, len(saved)) if exists else b"") == saved
    except InputError:
        unchanged = False
    if not unchanged:
        raise InputError(f"{path}: was changed by another program just now; try again")
    try:
        os.makedirs(os.path.dirname(real), exist_ok=True)
        _write_atomically(real, data, os.stat(real) if exists else None, durable=True)
    except OSError as error:
        raise unwritable(path, error) from error


def rewrite_text(path: str | os.PathLike[str], saved: bytes, text: str) -> bytes:
    """Replace the file that was read as `saved`, keeping its line endings. Return the new bytes."""
    # Write no byte order mark, because Codex and Gemini can't read a file that has one.
    data = text.replace("\n", "\r\n" if b"\r" in saved else "\n").encode()
    if data != saved:
        replace_file(path, saved, data)
    return data


def save_cache(path: str, data: bytes) -> None:
    """Write a cache file that only its owner can read. Errors are ignored, as it can be rebuilt."""
    with suppress(OSError):
        make_private_folder(os.path.dirname(path))
        _write_atomically(path, data, None, durable=False)


def save_private(path: str, data: bytes) -> None:
    """Write a file that only its owner can read, and that survives a crash. Raises OSError."""
    make_private_folder(os.path.dirname(path))
    _write_atomically(path, data, None, durable=True)


def _write_atomically(path: str, data: bytes, old: os.stat_result | None, *, durable: bool) -> None:
    """Write a temporary file, give it the owner and mode in `old`, and rename it to `path`."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{os.urandom(8).hex()}")
    descriptor = open_private(draft)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(descriptor)
        if old is not None:
            new = os.stat(draft)
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.chown(draft, old.st_uid, old.st_gid)
            os.chmod(draft, stat.S_IMODE(old.st_mode))
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
