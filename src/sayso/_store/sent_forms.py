"""The keys of the console's forms that have been acted on. They are digests, and a prune removes old ones."""

from __future__ import annotations

from sayso._store import meters
from sayso._store.database import Transaction


def was_sent(tx: Transaction, key: str) -> bool:
    return bool(meters.recall(tx, f"form:{key}"))


def note_sent(tx: Transaction, key: str) -> None:
    meters.note(tx, f"form:{key}", True, prunable=True)
