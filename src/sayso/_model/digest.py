"""Digests and identifiers."""

from __future__ import annotations

import os
import time

# The built-in that `hashlib` hands out, without the 3 ms that `hashlib` spends loading OpenSSL.
from _blake2 import blake2b


def digest(data: bytes, key: bytes = b"") -> str:
    """BLAKE2b-256, in hex."""
    return blake2b(data, digest_size=32, key=key).hexdigest()


def new_id() -> str:
    """A UUIDv7. They sort by time, so an index on them grows at one end only."""
    head, tail = f"{time.time_ns() // 1_000_000:012x}", os.urandom(10).hex()
    return f"{head[:8]}-{head[8:]}-7{tail[:3]}-{'89ab'[int(tail[3], 16) & 3]}{tail[4:7]}-{tail[7:19]}"


def short_id() -> str:
    """An identifier that a person can type."""
    return os.urandom(6).hex()
