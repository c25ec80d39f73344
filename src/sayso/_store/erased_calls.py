"""Finding the calls that an erasure has blanked, so that the console's summaries can follow it."""

from __future__ import annotations

from bisect import bisect_left

from sayso._store import blanks
from sayso._store.database import Transaction
from sayso._text.jsontext import parse


def blanked_by(tx: Transaction, erasure: int) -> set[int]:
    """Return the `seq` of each call of which the erasure entry at this `seq` blanked the start or the end."""
    try:
        names = parse(tx.rows("SELECT body FROM entries WHERE seq = ?", erasure)[0][0])["blanks"]
        # It lists its blanks in the order of the record, and they lie close together.
        first, last = (_seq_of(tx, name, erasure) for name in (names[0], names[-1]))
    except (AttributeError, LookupError, TypeError, ValueError):
        return set()  # The entry is damaged, which `verify` reports.
    rows = tx.rows(
        "SELECT c.seq FROM entries e JOIN entries c ON c.call_id = e.call_id AND c.kind = 'call'"
        " WHERE e.seq BETWEEN ? AND ? AND e.body LIKE ?",
        first,
        last,
        blanks.text(erasure, {}).removesuffix("}") + "%",
    )
    return {row[0] for row in rows}


def _seq_of(tx: Transaction, name: str, before: int) -> int:
    """A blank is named by its chain and its number there. That has no index, but it rises with `seq`."""
    chain, number, _ = name.rsplit(" ", 2)

    def is_reached(seq: int) -> bool:
        row = tx.row(
            "SELECT n FROM entries WHERE seq <= ? AND chain = ? ORDER BY seq DESC LIMIT 1", seq, chain
        )
        return row is not None and row[0] >= int(number)

    return bisect_left(range(before), True, key=is_reached)
