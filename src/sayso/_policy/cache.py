"""Compiled policies on disk, so that a hook need not import a TOML parser.

A cache file is the digest of its key and payload, then the payload. One that is stale, damaged or open
to other users is rebuilt, and where none can be written the policy is compiled each time.
"""

from __future__ import annotations

import os
import pickle
import sys

from sayso._model.digest import digest
from sayso._policy import sources
from sayso._policy.policy import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_SEAL = 64


def load_cached(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> Policy:
    path, folder = os.fspath(path), os.fspath(folder)
    absolute = os.path.abspath(path)
    file = os.path.join(folder, f"policy-{digest(os.fsencode(absolute))[:24]}")
    key = _key(_own_files(), absolute, os.path.expanduser("~"))
    data = _read(file, key)
    stale = data is None or not sources.unchanged(data["sources"])
    if stale:
        from sayso._policy.load import compile_policy

        data = compile_policy(path)
    programs: list[Any] = []

    def load_programs() -> Any:
        if not programs:
            programs.append(_programs(os.path.join(folder, "programs")))
        return programs[0]

    # First, since it makes the values of its secrets known.
    policy = Policy(data, load_programs)
    if stale and (kept := _without_secrets(data)) is not None:
        _write(file, key, kept)
    return policy


def _without_secrets(data: dict[str, Any]) -> dict[str, Any] | None:
    """The cache lies with the store, so it is masked as the record is. None if a rule needs a secret."""
    from sayso._scan.record import mask_text

    texts = {name: mask_text(text) for name, text in data["texts"].items()}
    if texts == data["texts"]:
        return data
    rest = {**data, "texts": {}, "tests": []}
    spelled = repr(rest)
    return {**rest, "texts": texts} if mask_text(spelled) is spelled else None


def _programs(file: str) -> Any:
    from sayso._analysis.shell import catalog

    key = _key([catalog.__file__, *catalog.files()])
    programs = _read(file, key)
    if programs is None:
        programs = catalog.load()
        _write(file, key, programs)
    return programs


def _own_files() -> list[str]:
    """What a compiled policy depends on. The package's `__init__.py` holds its version."""
    here = os.path.dirname(sources.PRESETS)
    folders = (os.path.dirname(here), here, sources.PRESETS)
    names = [(folder, name) for folder in folders for name in sorted(os.listdir(folder))]
    return [folder + os.sep + name for folder, name in names if name.endswith((".py", ".toml"))]


def _key(files: Iterable[Any], *more: str) -> bytes:
    """sayso's own files go by their size and times, as Python's cache of them does."""
    stamps = [(found.st_size, found.st_mtime_ns, found.st_ctime_ns) for found in map(os.stat, files)]
    return ascii((sys.version, stamps, more)).encode()


def _read(file: str, key: bytes) -> Any:
    try:
        with open(os.open(file, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as stream:
            found = os.fstat(stream.fileno())
            if hasattr(os, "geteuid") and (found.st_uid != os.geteuid() or found.st_mode & 0o077):
                return None
            seal, payload = stream.read(_SEAL), stream.read()
        return pickle.loads(payload) if seal == digest(key + payload).encode() else None
    except (OSError, ValueError, EOFError, TypeError, pickle.UnpicklingError):
        return None


def _write(file: str, key: bytes, data: Any) -> None:
    from sayso._text.saving import save_cache

    payload = pickle.dumps(data)
    save_cache(file, digest(key + payload).encode() + payload)
