"""The state of `after` rules, which apply once a session has made a call that matches a pattern.

A mark caches that answer for one session and pattern, so that the record is not searched twice.
"""

from __future__ import annotations

from collections.abc import Iterator

from sayso._store import calls
from sayso._store.database import Transaction


def marks(tx: Transaction, owner: str) -> dict[str, tuple[bool, int]]:
    """Map each pattern to whether a call has matched it, and the `seq` up to which that was checked."""
    rows = tx.rows("SELECT pattern, seen, seq FROM marks WHERE owner = ?", owner)
    return {pattern: (bool(seen), seq) for pattern, seen, seq in rows}


def set_mark(tx: Transaction, owner: str, pattern: str, seen: bool) -> None:
    """Save whether a call has matched `pattern`, as of the record's latest entry."""
    tx.send(
        "INSERT INTO marks (owner, pattern, seen, seq)"
        " VALUES (?, ?, ?, (SELECT coalesce(max(seq), 0) FROM entries))"
        " ON CONFLICT (owner, pattern) DO UPDATE SET seen = excluded.seen, seq = excluded.seq",
        owner,
        pattern,
        int(seen),
    )


def calls_since(tx: Transaction, scope: str, name: str, seq: int) -> Iterator[calls.RecordedCall]:
    """Yield the calls that a session or run has dispatched after the entry `seq`."""
    while found := calls.page(tx, {scope: name, "after": seq}, 200):
        yield from (call for call in found if call.status not in ("refused", "held"))
        seq = found[-1].seq
