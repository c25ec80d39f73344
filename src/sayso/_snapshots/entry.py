"""What a snapshot knows of one path, and what the snapshots of a workspace cover."""

from __future__ import annotations

import hashlib
import stat

import msgspec

from sayso._model.errors import StoreError


class SnapshotError(StoreError):
    """A snapshot can't be taken or read."""


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """A file, a link or a folder. `mode` has its type and its permissions, as `stat` gives them.

    content  The digest of a file's bytes or of a link's target. For a skipped file, its time of change.
    skipped  Why its bytes, or all that is inside it, are not held. Empty if they are.
    """

    mode: int
    size: int = 0
    content: bytes = b""
    skipped: str = ""


class Coverage(msgspec.Struct, frozen=True):
    """The policy's say in what is held. The archive keeps it, so that an undo needs no policy.

    own_files   Paths that are never read: the store's, and the files of the policy's secrets.
    denied      The policy's patterns for reads that it denies. An ignored file that matches is a secret.
    caches      Names of folders that are disposable wherever they lie.
    outputs     Names of folders that hold build output, if git ignores them.
    """

    max_file_bytes: int
    max_bytes: int
    own_files: tuple[str, ...]
    denied: tuple[str, ...]
    caches: tuple[str, ...]
    outputs: tuple[str, ...]


def content_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode)


def is_held_folder(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode) and not entry.skipped


def parents(path: str) -> list[str]:
    """The folders above a path of the workspace, outermost first, without the root."""
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names))]
