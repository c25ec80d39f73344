"""Following the requests that wait, without reading them all each time."""

from __future__ import annotations

from sayso._store.database import Row, Transaction

_WAITING = "FROM requests WHERE status = 'pending' AND expires > ?"


def signature(tx: Transaction) -> Row:
    """Something that changes whenever a request starts or stops waiting, or is restated.

    A new or restated request has a new expiry. It need not be the latest, since on PostgreSQL transactions
    can commit out of order, so the expiries are added up as well.
    """
    total = "sum(CAST(expires * 100000 AS BIGINT) % 1000000007)"
    return tx.rows(f"SELECT count(*), {total} {_WAITING}", tx.now)[0]


def expiries(tx: Transaction) -> dict[str, float]:
    """When each waiting request expires, by its id."""
    return dict(tx.rows(f"SELECT id, expires {_WAITING}", tx.now))
