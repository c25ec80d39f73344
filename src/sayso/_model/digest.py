"""Digests and identifiers."""

from __future__ import annotations

import hashlib
import os
import time


def digest(data: bytes, key: bytes = b"") -> str:
    """Return the BLAKE2b-256 digest of `data`, in hex."""
    return hashlib.blake2b(data, digest_size=32, key=key).hexdigest()


def new_id() -> str:
    """Return a new UUIDv7. These sort by time, so an index on them grows at one end only."""
    head, tail = (time.time_ns() // 1_000_000).to_bytes(6).hex(), os.urandom(10).hex()
    return f"{head[:8]}-{head[8:]}-7{tail[:3]}-{'89ab'[int(tail[3], 16) & 3]}{tail[4:7]}-{tail[7:19]}"


def short_id() -> str:
    """Return a random identifier that is short enough to type."""
    return os.urandom(6).hex()
