"""Token buckets, which enforce rate limits.

A row stores what has been taken and not yet refilled, so a full bucket needs no row.

If the clock goes back, a bucket refills from the new time on, so that a clock which ran ahead can't jam it.
It also notes the time that it had reached. A jump back to there is no time passing, and refills nothing.
"""

from __future__ import annotations

from collections.abc import Iterator

from sayso._model.amounts import ONE, divide_up, read, write
from sayso._store import meters
from sayso._store.database import CLOCK_SLACK, Row, Transaction

_REACHED = "reached "
_SELECT = (
    "SELECT id, holder, at, taken,"
    f" (SELECT state FROM counted WHERE id = '{_REACHED}' || buckets.id) FROM buckets"
)
_LOAD = f"{_SELECT} WHERE id = ?"
_SLACK = round(CLOCK_SLACK * 1_000_000)
_LATEST = 2**62
#: How many full buckets to delete for each new one. It is more than one, so that they can't pile up.
_SWEPT = 4


class Bucket:
    """One bucket inside one transaction. It regains the amount `refill` every `period` microseconds."""

    __slots__ = (
        "_at",
        "_period",
        "_reached",
        "_refill",
        "_tx",
        "holder",
        "id",
        "is_new",
        "set_back_from",
        "taken",
    )

    def __init__(self, tx: Transaction, bucket_id: str, row: Row | None, refill: int, period: int) -> None:
        self._tx, self.id, self.is_new, self._refill, self._period = (
            tx,
            bucket_id,
            row is None,
            refill,
            period,
        )
        self.holder: str | None = row[1] if row else None
        self._at = round(tx.now * 1_000_000)
        self.taken = 0
        self._reached = int(row[4] or 0) if row else 0
        #: The bucket's last time, if the clock has gone back since then.
        self.set_back_from: int | None = None
        if row:
            since, reached = row[2], self._reached
            if since > self._at + _SLACK:
                self.set_back_from, since = since, self._at
            elif since + _SLACK < reached <= self._at:
                since = reached
            self._at = max(self._at, since)
            self.taken = max(0, read(row[3]) - divide_up((self._at - since) * refill, period))

    def wait(self, burst: int) -> float:
        """Return the seconds until a token is available, rounded up to the millisecond."""
        lacking = self.taken + ONE - burst
        return divide_up(lacking * self._period, self._refill * 1000) / 1000 if lacking > 0 else 0.0

    def take(self) -> None:
        self.taken += ONE
        self.save()

    def save(self) -> None:
        if self.set_back_from is not None:
            meters.note(self._tx, _REACHED + self.id, self.set_back_from, prunable=True)
        full_at = min(self._at + divide_up(self.taken * self._period, self._refill), _LATEST)
        row = (self.id, self.holder, self._at, write(self.taken))
        self._tx.overwrite(
            (_LOAD, (self.id,)),
            (*row, self.set_back_from or self._reached),
            "INSERT INTO buckets (id, holder, at, taken, full_at) VALUES (?, ?, ?, ?, ?) ON CONFLICT (id)"
            " DO UPDATE SET at = excluded.at, taken = excluded.taken, full_at = excluded.full_at",
            *row,
            full_at,
        )


def load(tx: Transaction, bucket_id: str, refill: int, period: int) -> Bucket:
    rows = tx.cached_rows(_LOAD, bucket_id)
    return Bucket(tx, bucket_id, rows[0] if rows else None, refill, period)


def expect_load(tx: Transaction, bucket_id: str) -> None:
    tx.expect(_LOAD, bucket_id)


def of_limit(tx: Transaction, identity: str, refill: int, period: int) -> Iterator[Bucket]:
    for row in tx.rows(f"{_SELECT} WHERE id > ? AND id < ?", identity, identity + "g"):
        yield Bucket(tx, row[0], row, refill, period)


def sweep(tx: Transaction, new: int) -> None:
    """Delete a few buckets that have filled up, in proportion to the `new` ones just created."""
    now = round(tx.now * 1_000_000)
    # Test `full_at` twice: on PostgreSQL, a call may take a token between the SELECT and the DELETE.
    oldest = "SELECT id FROM buckets WHERE full_at <= ? ORDER BY full_at LIMIT ?"
    tx.run(f"DELETE FROM buckets WHERE id IN ({oldest}) AND full_at <= ?", now, _SWEPT * new, now)
