"""The interface that the rest of sayso uses to reach a database.

A dialect, SQLite or PostgreSQL, implements it. All other SQL is written once, with `?` placeholders, in
the subset that both accept.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from sayso._model.errors import StoreError

T = TypeVar("T")

Row = tuple[Any, ...]
#: Some SQL and its values.
Statement = tuple[str, tuple[Any, ...]]

#: How long a call waits for a locked or unreachable store before it is refused, in seconds.
TIMEOUT = 10.0
#: A stored time this many seconds past `Transaction.now` shows that the clock has gone back. Less proves
#: nothing, because a transaction may read the clock and then wait for a lock.
CLOCK_SLACK = TIMEOUT
#: A page of rows ends with the row that brings its text to this size.
PAGE_BYTES = 4 * 1024 * 1024


def size_of(row: Row) -> int:
    return sum([len(value) for value in row if type(value) is str])


class WouldWait(BaseException):
    """Raised inside `Database.at_once` when the work would have to wait. Nothing has been committed."""


class RollBack(BaseException):
    """Raised by work that has not failed, but wants its transaction undone."""


class UnconfirmedCommit(StoreError):
    """The answer to a commit was lost, and the store can't be asked whether it happened."""


class Transaction:
    """One transaction.

    `now` is the store's clock, read once. Always use it for windows and expiry, because the clocks of
    the machines that share a store may differ.
    """

    __slots__ = ("now",)
    now: float

    def run(self, sql: str, *values: Any) -> int:
        """Run a statement, and return how many rows it changed."""
        raise NotImplementedError

    def send(self, sql: str, *values: Any) -> None:
        """Run a statement whose result isn't needed. A dialect may send it along with the next one."""
        self.run(sql, *values)

    def rows(self, sql: str, *values: Any) -> list[Row]:
        raise NotImplementedError

    def row(self, sql: str, *values: Any) -> Row | None:
        rows = self.rows(sql, *values)
        return rows[0] if rows else None

    def cached_rows(self, sql: str, *values: Any) -> list[Row]:
        """As `rows`, but the calls of a group share one answer. They may change it only by `overwrite`."""
        return self.rows(sql, *values)

    def overwrite(self, query: Statement, row: Row, sql: str, *values: Any) -> None:
        """Send a statement after which `query` finds `row`. Of a group's, only the last for a row is sent."""
        self.send(sql, *values)

    def page(self, sql: str, *values: Any, large: tuple[str, ...] = ("body",)) -> list[Row]:
        """Return a query's first rows, up to about PAGE_BYTES. `large` names the columns that can be long.

        A page can be shorter than the query's LIMIT without being the last. Only an empty one is the end.
        """
        raise NotImplementedError

    def expect(self, sql: str, *values: Any) -> None:
        """Announce a statement that `rows` or `run` will soon get, so that a dialect can save a round trip.

        It may be run at once, so announce a write only if it is sure to come.
        """

    def lock(self, *keys: str) -> None:
        """Block every other transaction that locks one of `keys`, until this one ends."""
        raise NotImplementedError

    def lock_shared(self, key: str) -> None:
        """Block a transaction that `lock`s the key, but not one that shares it, until this one ends."""
        self.lock(key)

    def shorten_waits(self) -> None:
        """From here on, fail instead of waiting more than a moment for a lock."""

    def head(self) -> Row:
        """Return the name, length and last hash of a chain that only this transaction can append to.

        A chain is a sequence of the record's entries in which each hash covers the one before.
        """
        raise NotImplementedError

    def move_head(self, chain: str, n: int, hash: str) -> None:
        """Note that the chain from `head` has grown to `n` entries, of which the last has this hash."""
        sql = "INSERT INTO chains (name, n, hash) VALUES (?, ?, ?) ON CONFLICT (name)"
        self.send(f"{sql} DO UPDATE SET n = excluded.n, hash = excluded.hash", chain, n, hash)

    def expect_append(self) -> None:
        """Announce that `head` will be called, as `expect` does for a query."""

    def announce(self) -> None:
        """On commit, wake the calls that are waiting for an approval or watching for a halt."""


class Database:
    """A store, opened on first use. Its methods block, and raise StoreError if the store fails.

    location  Its path or URL, without any password.
    files     Its files and folders on this machine, which no agent may touch.
    folder    Where caches that belong to it are kept.
    local     Whether only this machine writes to it.
    clock     Replaces the store's own clock, for tests.
    advance   Moves that clock forward, so that a test doesn't have to sleep.
    """

    location: str
    #: What `connect` takes to open this store again, password included.
    url: str
    files: tuple[str, ...]
    folder: str
    local = False
    #: Whether the store belongs to a user's test, in which case nobody is notified of its requests.
    throwaway = False
    clock: Callable[[], float] | None = None
    advance: Callable[[float], None] | None = None

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Forget all that is remembered of the store's content, which has been replaced."""
        self._key = b""
        #: The digests of policies whose text is known to be in the record.
        self.recorded_policies: set[str] = set()

    def write(self, work: Callable[..., T], *args: Any, durable: bool = False) -> T:
        """Run `work(tx, *args)` in a transaction. Commit if it returns, and roll back if it raises.

        A commit survives a killed process, and a `durable` one survives a power cut too. `work` may be
        run again after a rollback, so it must not depend on what an earlier attempt left behind.
        """
        raise NotImplementedError

    def read(self, work: Callable[..., T], *args: Any) -> T:
        """Run `work(tx, *args)` on one snapshot of the store, without blocking writers."""
        raise NotImplementedError

    def query(self, work: Callable[..., T], *args: Any) -> T:
        """As `read`, for work that runs only one query, which a dialect need not wrap in a transaction."""
        return self.read(work, *args)

    def at_once(self, work: Callable[[], T]) -> T:
        """Run `work`, which may use the store, but raise WouldWait instead of waiting for a lock.

        This lets an event loop try the store without a thread. After its first commit `work` can't be
        started again, so from then on it waits as usual.
        """
        raise WouldWait

    def exists(self) -> bool:
        """Return False if using the store would create it."""
        return True

    def subscribe(self, wake: Callable[[], object]) -> Callable[[], None]:
        """Call `wake` on each announcement, from any thread. Return a function that unsubscribes.

        Announcements may be missed, and SQLite makes none, so whoever waits must also poll.
        """
        return lambda: None

    def try_lock(self, name: str) -> Callable[[], None] | None:
        """Take a named lock that outlasts transactions, and return the function that releases it.

        Return None at once if the lock is taken, even by this process. The lock is freed if its owner
        dies. It may also expire while its owner lives, so callers guard their writes with `fences`.
        Don't call this inside a transaction.
        """
        raise NotImplementedError

    def tidy(self) -> None:
        """Delete bookkeeping rows that the dialect no longer needs."""

    def scrub(self) -> None:
        """Make deleted data unreadable in the store's files, as far as the dialect can."""

    def compact(self) -> None:
        """As `scrub`, but leave no byte of deleted data, or raise StoreError. Writers wait meanwhile."""

    def close(self) -> None:
        raise NotImplementedError

    def leave(self) -> None:
        """Leave the store whole on disk, so that the process may exit without calling `close`."""

    def key(self) -> bytes:
        """Return the store's own key for digests of arguments. Don't call this inside a transaction."""
        if not self._key:
            found = self.read(lambda tx: tx.rows("SELECT value FROM meta WHERE name = 'key'"))
            self._key = bytes.fromhex(found[0][0])
        return self._key
