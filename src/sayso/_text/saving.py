"""Writing files so that a reader, or a crash, finds either the old one or the new."""

from __future__ import annotations

import os
import stat

from sayso._model.errors import InputError
from sayso._model.system import make_private_folder, open_private
from sayso._text.files import read_bytes


def unwritable(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError(f"{path}: can't be written: {error.strerror or error}")


def replace_file(path: str | os.PathLike[str], saved: bytes, data: bytes) -> None:
    """Change a user's file, which was read as `saved`, through any link. It keeps its owner and mode."""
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
        _swap_in(real, data, os.stat(real) if exists else None, durable=True)
    except OSError as error:
        raise unwritable(path, error) from error


def rewrite_text(path: str | os.PathLike[str], saved: bytes, text: str) -> bytes:
    """Put `text` in place of `saved`, with its line endings. Returns what the file now holds."""
    # No byte order mark, which Codex and Gemini can't read past.
    data = text.replace("\n", "\r\n" if b"\r" in saved else "\n").encode()
    if data != saved:
        replace_file(path, saved, data)
    return data


def save_cache(path: str, data: bytes) -> None:
    """Write what can be worked out again, for its owner alone. A failure only costs time."""
    try:
        make_private_folder(os.path.dirname(path))
        _swap_in(path, data, None, durable=False)
    except OSError:
        pass


def _swap_in(path: str, data: bytes, old: os.stat_result | None, *, durable: bool) -> None:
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
