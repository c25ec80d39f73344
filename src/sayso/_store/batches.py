"""Statements on many keys at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sayso._store.database import Row, Transaction

#: Lists are padded to one of these lengths, so that the database prepares few statements.
_SHORT, _LONG = 8, 200


def padded(items: Sequence[Any]) -> Iterator[list[Any]]:
    """Yield the items in batches. A batch is filled up by repeating its last item."""
    for start in range(0, len(items), _LONG):
        batch = list(items[start : start + _LONG])
        yield batch + batch[-1:] * ((_SHORT if len(batch) <= _SHORT else _LONG) - len(batch))


def among(tx: Transaction, sql: str, keys: Iterable[str]) -> list[Row]:
    """Return the rows of a query that ends with a column, for those whose column is one of `keys`."""
    batches = padded(sorted(keys))
    return [row for batch in batches for row in tx.rows(f"{sql} IN ({', '.join('?' * len(batch))})", *batch)]
