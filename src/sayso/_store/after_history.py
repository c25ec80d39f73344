"""What `after` rules know of each session."""

from __future__ import annotations

from sayso._store import calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from sayso._store.database import Transaction


def marks(tx: Transaction, owner: str) -> dict[str, tuple[bool, int]]:
    """For each pattern: whether it was seen, and the last entry that was looked at."""
    rows = tx.rows("SELECT pattern, seen, seq FROM marks WHERE owner = ?", owner)
    return {pattern: (bool(seen), seq) for pattern, seen, seq in rows}


def set_mark(tx: Transaction, owner: str, pattern: str, seen: bool) -> None:
    """Note the answer as of the latest entry."""
    tx.send(
        "INSERT INTO marks (owner, pattern, seen, seq)"
        " VALUES (?, ?, ?, (SELECT coalesce(max(seq), 0) FROM entries))"
        " ON CONFLICT (owner, pattern) DO UPDATE SET seen = excluded.seen, seq = excluded.seq",
        owner,
        pattern,
        int(seen),
    )


def calls_since(tx: Transaction, scope: str, name: str, seq: int) -> Iterator[calls.RecordedCall]:
    """The calls that a session or run has dispatched since an entry."""
    while found := calls.page(tx, {scope: name, "after": seq}, 200):
        yield from (call for call in found if call.status not in ("refused", "held"))
        seq = found[-1].seq
