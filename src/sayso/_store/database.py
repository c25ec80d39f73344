"""What the rest of sayso needs of a database. A dialect fills in the abstract methods.

SQL is written once, with `?` placeholders, in the subset that SQLite and PostgreSQL share.
"""

from __future__ import annotations

import os

from sayso._model.errors import InputError, StoreError
from sayso._model.folders import state_folder
from sayso._model.text import install_extra

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

Row = tuple["Any", ...]

#: How long a call waits for a locked or unreachable store before it is refused, in seconds.
PATIENCE = 10.0


class WouldWait(BaseException):
    """Work that was to be done at once has met a lock. It has committed nothing."""


class Transaction:
    """`now` is the store's clock, read once. Nothing else may be used for windows and expiry."""

    __slots__ = ("now",)
    now: float

    def run(self, sql: str, *values: Any) -> int:
        """Run a statement, and count the rows that it changed."""
        raise NotImplementedError

    def send(self, sql: str, *values: Any) -> None:
        """Run a statement whose count doesn't matter. It may wait to travel with the next one."""
        self.run(sql, *values)

    def rows(self, sql: str, *values: Any) -> list[Row]:
        raise NotImplementedError

    def row(self, sql: str, *values: Any) -> Row | None:
        rows = self.rows(sql, *values)
        return rows[0] if rows else None

    def expect(self, sql: str, *values: Any) -> None:
        """Say that `rows` is about to be asked this, so that the answer can travel with an earlier one."""

    def lock(self, *keys: str) -> None:
        """Keep out every other transaction that locks one of `keys`, until this one ends."""
        raise NotImplementedError

    def head(self) -> Row:
        """The name, length and last hash of a chain that only this transaction can append to."""
        raise NotImplementedError

    def expect_append(self) -> None:
        """Say that `head` will be asked for."""

    def announce(self) -> None:
        """On commit, wake the calls that wait on a request or a halt."""


class Database:
    """A store, opened on first use. Its methods block, and raise StoreError for its own faults.

    location  Its path or URL, without any password.
    files     Its files and folders on this machine, which no agent may touch.
    folder    Where caches that belong to it are kept.
    local     Whether only this machine writes to it.
    clock     Replaces the store's own clock, for tests. `advance` moves it on, in place of a wait.
    """

    location: str
    files: tuple[str, ...]
    folder: str
    local = False
    #: Whether it belongs to a test of the user's, of whose requests nobody is to be told.
    throwaway = False
    clock: Callable[[], float] | None = None
    advance: Callable[[float], None] | None = None
    _key = b""

    def write(self, work: Callable[..., T], *args: Any, durable: bool = False) -> T:
        """Commit `work(tx, *args)`, or nothing of it if it raises.

        A commit survives a killed process; a `durable` one, a power cut too. `work` may be run
        again after a rollback, so it must not depend on what an earlier attempt left behind.
        """
        raise NotImplementedError

    def read(self, work: Callable[..., T], *args: Any) -> T:
        """Run `work(tx, *args)` on one snapshot, holding up no writer."""
        raise NotImplementedError

    def at_once(self, work: Callable[[], T]) -> T:
        """Do `work`, which may use the store, or raise WouldWait. Once it has committed, it does wait."""
        raise WouldWait

    def exists(self) -> bool:
        """False if using the store would create it."""
        return True

    def subscribe(self, wake: Callable[[], object]) -> Callable[[], None]:
        """Have `wake` called, from any thread, on announcements, until the result is called.

        Some may be missed, and SQLite has none, so a wait must poll as well.
        """
        return lambda: None

    def hold(self, name: str) -> Callable[[], None] | None:
        """Take `name` from every other user of the store, and return the function that gives it back.

        None, at once, if it is held, also by this process. A dead holder must lose it unaided, so
        unless a dialect knows better it is a lease. One that lapses early is safe, as callers
        guard their writes with `fences`. Not to be called inside a transaction.
        """
        from sayso._store import leases

        return leases.take(self, name)

    def tidy(self) -> None:
        """Drop what the dialect itself no longer needs."""

    def scrub(self) -> None:
        """Make what has been deleted unreadable in the store's files, as far as the dialect can."""

    def close(self) -> None:
        raise NotImplementedError

    def leave(self) -> None:
        """Make ready for a process that ends without closing anything."""

    def key(self) -> bytes:
        """The store's own key for digests of arguments. Not to be called inside a transaction."""
        if not self._key:
            found = self.read(lambda tx: tx.rows("SELECT value FROM meta WHERE name = 'key'"))
            self._key = bytes.fromhex(found[0][0])
        return self._key


def connect(location: str | os.PathLike[str] | None) -> Database:
    """The store at a path or URL. The default is $SAYSO_STORE, else one in the user's state folder."""
    if location is None:
        location = os.environ.get("SAYSO_STORE") or os.path.join(state_folder(), "store.db")
    location = os.fspath(location)
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from sayso._store.postgres.database import Postgres
        except ImportError as error:
            raise StoreError(f"a PostgreSQL store needs an extra; {install_extra('postgres')}") from error
        return Postgres(location)
    if "://" in location:
        raise InputError(
            f"a store is a file or a postgresql:// URL, not a {location.partition('://')[0]}:// one"
        )
    if location in ("", ":memory:"):
        raise InputError("a store is a file, so that it outlasts a crash; give a path")
    from sayso._store.sqlite import SQLite

    return SQLite(os.path.abspath(os.path.expanduser(location)))
