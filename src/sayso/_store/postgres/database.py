"""A PostgreSQL store, whose transactions survive a lost connection.

Work that was cut off before its commit is run again. If the reply to a commit is lost, the client must
find out whether it happened, so every commit inserts a row with a unique id, called a receipt. The
client then tries to insert the same receipt, marked void. Either it finds the real receipt, or its void
one makes sure that the lost commit can never succeed.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from sayso._model.digest import digest, new_id
from sayso._model.errors import InputError, StoreError
from sayso._model.folders import state_folder
from sayso._store import cancellation, leases, schema
from sayso._store.database import TIMEOUT, Database, Statement, Transaction, UnconfirmedCommit
from sayso._store.postgres import privileges
from sayso._store.postgres.connection import Connection, ConnectionLost, StatementRejected
from sayso._store.postgres.pool import Listener, Pool
from sayso._store.postgres.transaction import PostgresTransaction
from sayso._store.reentry import without_reentry

T = TypeVar("T")

_CONNECTIONS = 8
#: The idle time-out makes the server free the locks of a worker that has frozen or lost its network.
_SETTINGS = (
    "SELECT set_config('search_path', ?, ?), set_config('idle_in_transaction_session_timeout', '8s', ?),"
    " set_config('extra_float_digits', '1', ?)"
)
_WRITING = "BEGIN ISOLATION LEVEL READ COMMITTED"
_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_RECEIPT = "WITH old AS (DELETE FROM receipts WHERE id = ?) INSERT INTO receipts VALUES (?, 0)"
_READ_ONLY = "25006"
#: The error codes that are worth a retry: a deadlock, a serialisation failure, the server's `lock_timeout`
#: and `statement_timeout`, and a server that is read-only, as during a failover.
_TRANSIENT = ("40P01", "40001", "55P03", "57014", _READ_ONLY)
#: Connection errors that a retry won't fix.
_PERMANENT = re.compile(r"password|does not exist|pg_hba|no such|invalid|permission denied")
_FIXES = {
    "42501": "use an operator's role to operate, or for calls, grant this role what the manual lists",
    _READ_ONLY: "give the primary's address, or list every host in the URL",
    "55P03": "end what holds the lock, and try again",
    "53100": "free some space on the server",
}


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url
        self.location, self._address, self.schema, self._secrets = _read_url(url)
        self.folder = os.path.join(state_folder(), f"postgres-{digest(self.location.encode())[:16]}")
        self.files = (self.folder,)
        self._pool = Pool(self._connect, _CONNECTIONS)
        self._listener = Listener(lambda seconds: Connection(self._address, seconds))
        self._checked = False
        self._down_until = 0.0
        #: Until then, new connections pass over servers that are read-only.
        self._seek_primary_until = 0.0

    def write(self, work: Callable[..., T], *args: Any, durable: bool = False) -> T:
        self._check_format()
        return without_reentry(lambda: self._transact(work, args, _WRITING, durable))

    def read(self, work: Callable[..., T], *args: Any) -> T:
        self._check_format()
        return without_reentry(lambda: self._transact(work, args, _READING))

    def subscribe(self, wake: Callable[[], object]) -> Callable[[], None]:
        return self._listener.subscribe(wake)

    def try_lock(self, name: str) -> Callable[[], None] | None:
        return leases.take(self, name)

    def close(self) -> None:
        self._pool.close()

    def __del__(self) -> None:
        if hasattr(self, "_pool"):
            self.close()

    def _connect(self, seconds: float) -> Connection:
        connection = Connection(self._address, seconds, primary=time.monotonic() < self._seek_primary_until)
        try:
            if connection.direct:
                connection.exchange([self._settings(local=False)], seconds)
        except BaseException:
            connection.close()
            raise
        return connection

    def _settings(self, local: bool) -> Statement:
        return _SETTINGS, (f'"{self.schema}"', local, local, local)

    def _transact(
        self,
        work: Callable[..., T],
        args: tuple[Any, ...],
        begin: str,
        durable: bool = False,
        receipt: bool = True,
    ) -> T:
        """Run a transaction, retrying after deadlocks and lost connections until the time-out."""
        # Just after a time-out, try only once. Otherwise refusing one call could take several time-outs.
        deadline = time.monotonic() + (0 if time.monotonic() < self._down_until else TIMEOUT)
        delay, unconfirmed = 0.01, list[tuple[str, T]]()
        while True:
            try:
                for lost, result in unconfirmed:
                    happened: bool = self._attempt(_was_committed, (lost,), "BEGIN", True, deadline, None)
                    if happened:
                        return result
                unconfirmed.clear()
                return self._attempt(work, args, begin, durable, deadline, unconfirmed if receipt else None)
            except StatementRejected as error:
                if error.code == _READ_ONLY:
                    # One name may lead to several servers, and the idle connections to the wrong one.
                    self._seek_primary_until = deadline
                    self._pool.close()
                if error.code not in _TRANSIENT or time.monotonic() >= deadline:
                    fix = _FIXES.get(error.code, "run `sayso doctor`")
                    raise self._error(f"refused a statement ({error}); {fix}", bool(unconfirmed)) from None
            except ConnectionLost as error:
                self._pool.close()
                if time.monotonic() + delay >= deadline or _PERMANENT.search(str(error)):
                    self._down_until = time.monotonic() + 1
                    problem = f"can't be reached ({error}); check the server and the URL"
                    raise self._error(problem, bool(unconfirmed)) from None
            # A cancelled caller leaves a commit whose answer was lost unconfirmed, and so it stays spent.
            cancellation.keep_waiting()
            time.sleep(delay)
            delay = min(delay * 2, 0.25)

    def _attempt(
        self,
        work: Callable[..., T],
        args: tuple[Any, ...],
        begin: str,
        durable: bool,
        deadline: float,
        unconfirmed: list[tuple[str, T]] | None,
    ) -> T:
        """Try a transaction once.

        Its receipt and result are added to `unconfirmed` before the commit, in case the reply is lost.
        """
        seconds = max(deadline - time.monotonic(), 2)
        connection, reusable = self._pool.take(seconds), False
        try:
            opening: list[Statement] = [(begin, ())]
            if not connection.direct:
                opening.append(self._settings(local=True))
            if durable:
                opening.append(("SET LOCAL synchronous_commit = on", ()))
            tx = PostgresTransaction(connection, self.schema, opening, seconds, self.clock)
            try:
                result = work(tx, *args)
            except (ConnectionLost, StatementRejected, KeyboardInterrupt, SystemExit, InputError):
                raise
            except BaseException:
                with suppress(ConnectionLost, StatementRejected):
                    tx.rollback()
                    reusable = True
                raise
            if unconfirmed is not None and tx.wrote:
                unconfirmed.append((new_id(), result))
                tx.send(_RECEIPT, connection.receipt, unconfirmed[0][0])
                connection.receipt = unconfirmed[0][0]
            try:
                tx.flush(("COMMIT", ()))
            except StatementRejected:
                if unconfirmed:
                    unconfirmed.clear()
                raise
            reusable = True
            return result
        finally:
            self._pool.give_back(connection, reusable)

    def _error(self, problem: str, unconfirmed: bool = False) -> StoreError:
        for secret in self._secrets:
            problem = problem.replace(secret, "***")
        message = f"the store {self.location} {problem}"
        if unconfirmed:
            return UnconfirmedCommit(
                f"{message}. Its last write may have been committed, and then stays spent"
            )
        return StoreError(message)

    def _check_format(self) -> None:
        if not self._checked:
            if self._transact(self._format, (), "BEGIN", receipt=False) < schema.FORMAT:
                self._transact(self._migrate, (), "BEGIN", receipt=False)
            self._checked = True

    def _format(self, tx: Transaction) -> int:
        tables = {
            name for (name,) in tx.rows("SELECT tablename FROM pg_tables WHERE schemaname = ?", self.schema)
        }
        if tables and not {"meta", "chains"} <= tables:
            raise self._error(f"can't share the schema {self.schema} with other tables; add ?schema=NAME")
        return schema.stored_format(tx, self.location) if tables else 0

    def _migrate(self, tx: PostgresTransaction) -> None:
        tx.seconds = 3600
        tx.lock("migrate")
        found = self._format(tx)
        if found == 0:
            if not tx.row("SELECT 1 FROM pg_namespace WHERE nspname = ?", self.schema):
                tx.run(f'CREATE SCHEMA "{self.schema}"')
            tx.run("CREATE TABLE receipts (id TEXT PRIMARY KEY, void INTEGER NOT NULL)")
        before = privileges.tables(tx)
        schema.migrate(tx, found, _in_dialect)
        privileges.extend_to(tx, privileges.tables(tx) - before)

    def tidy(self) -> None:
        """Delete receipts that are over a day old. Each closed connection leaves its last one behind."""
        day_ago = f"{int((time.time() - 86400) * 1000):012x}"[:8]
        self.write(lambda tx: tx.run('DELETE FROM receipts WHERE id COLLATE "C" < ?', day_ago))


def _was_committed(tx: Transaction, receipt: str) -> bool:
    """Return whether the commit with this receipt happened. If it hasn't, it now never will."""
    tx.send("INSERT INTO receipts VALUES (?, 1) ON CONFLICT DO NOTHING", receipt)
    return tx.rows("SELECT void FROM receipts WHERE id = ?", receipt) == [(0,)]


def _in_dialect(script: str) -> str:
    """Fill in a migration's placeholders, and make text sort by its bytes as it does in SQLite."""
    script = script.replace("{serial}", "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
    return re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', script.replace("{keyed}", ""))


def _read_url(url: str) -> tuple[str, str, str, list[str]]:
    """Return the URL without its passwords, the URL for libpq, the schema, and the passwords."""
    try:
        parts = urlsplit(url)
        if "@" in parts.path or "@" in parts.fragment or parts.netloc.count("@") > 1:
            raise ValueError
        if "@" in parts.query and "@" not in parts.netloc and not parts.path:
            raise ValueError
    except ValueError:
        raise InputError(
            "the store's URL is malformed; percent-encode any @, /, ? or # in its password"
        ) from None
    fields = [(field, *(parse_qsl(field) or [("", "")])[0]) for field in parts.query.split("&") if field]
    name = next((value for _, key, value in fields if key == "schema"), "sayso")
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", name):
        raise InputError("the schema in the store's URL must be a name of lower-case letters, digits and _")
    account, at, host = parts.netloc.rpartition("@")
    user, _, password = account.partition(":")
    secrets = [password, unquote(password), *(value for _, key, value in fields if "password" in key)]

    def joined(netloc: str, kept: list[str]) -> str:
        return f"postgresql://{netloc}{parts.path}" + "?" * bool(kept) + "&".join(kept)

    shown = joined(user + at + host, [field for field, key, _ in fields if "password" not in key])
    address = joined(parts.netloc, [field for field, key, _ in fields if key != "schema"])
    return shown, address, name, [secret for secret in secrets if secret]
