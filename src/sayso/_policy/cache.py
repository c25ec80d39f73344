"""The compiled program catalog on disk, so that a short-lived process need not parse its TOML.

The file contains the digest of its key and payload, then the payload. One that is stale, damaged or open
to other users is rebuilt, and where none can be written the catalog is compiled each time.
"""

from __future__ import annotations

import functools
import os
import pickle
import sys
from typing import Any

from sayso._analysis.shell import catalog
from sayso._model.digest import digest
from sayso._policy.compiled import CompiledPolicy
from sayso._policy.load import compile_policy
from sayso._policy.policy import Policy
from sayso._text.saving import save_cache

_DIGEST_LENGTH = 64


def load_cached(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> Policy:
    return with_cache(compile_policy(os.fspath(path)), folder)


def with_cache(compiled: CompiledPolicy, folder: str | os.PathLike[str]) -> Policy:
    """Make a policy that keeps the program catalog in `folder`."""
    file = os.path.join(folder, "programs")
    return Policy(compiled, functools.cache(lambda: _programs(file)))


def _programs(file: str) -> Any:
    key = _key()
    programs = _read(file, key)
    if programs is None:
        programs = catalog.load()
        payload = pickle.dumps(programs)
        save_cache(file, digest(key + payload).encode() + payload)
    return programs


def _key() -> bytes:
    """Return a key that changes with the catalog. Like Python's own cache, it uses file sizes and times."""
    files = map(os.stat, [catalog.__file__, *catalog.files()])
    return ascii((sys.version, [(it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in files])).encode()


def _read(file: str, key: bytes) -> Any:
    try:
        with open(os.open(file, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as stream:
            found = os.fstat(stream.fileno())
            if hasattr(os, "geteuid") and (found.st_uid != os.geteuid() or found.st_mode & 0o077):
                return None
            checksum, payload = stream.read(_DIGEST_LENGTH), stream.read()
        return pickle.loads(payload) if checksum == digest(key + payload).encode() else None
    except (OSError, ValueError, EOFError, TypeError, pickle.UnpicklingError):
        return None
