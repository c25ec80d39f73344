"""Group commit: the calls that are in flight together share a transaction.

Theory of operation
-------------------
A process commits one group at a time to each store. Whoever is committing has the *turn*, and the writes
that arrive meanwhile queue up to form the next group. Nothing waits for a group to fill. A sync caller that
finds the turn free commits on its own thread, and all else is committed by the writer's threads.

A group is only a quicker way to the outcomes that its members would have had one by one.

1. No member hears its outcome, not even a refusal, before the group has committed.
2. A member that is refused before it has written anything leaves the others as they are. One that is
   refused later, or fails, or is cancelled, is taken out. The transaction is rolled back, and the others
   go back to the front of the queue.
3. A group has one attempt. If the store fails it or keeps it waiting, it is rolled back and each member
   runs alone, with its own retries and time-out. A commit whose answer was lost is first confirmed.
4. A transaction that is kept waiting gives up the turn, so that unrelated calls can pass it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sayso._model.errors import Refused, StoreError
from sayso._model.system import around_fork
from sayso._store import cancellation
from sayso._store.cancellation import Cancellation
from sayso._store.database import Database, RollBack, Transaction, UnconfirmedCommit
from sayso._store.group import GroupTransaction
from sayso._store.reentry import without_reentry

if TYPE_CHECKING:
    from asyncio import Future
    from concurrent.futures import ThreadPoolExecutor

#: The most members of a group. It bounds how long other processes wait for the group's locks.
LARGEST_GROUP = 64
#: The seconds for which a group waits for the store before its members run alone.
PATIENCE = 1.0


class Write(Cancellation):
    """One call's part of a transaction. A subclass says what it writes and what follows from that."""

    #: Whether its commit must survive a power cut.
    durable = False
    #: Whether it may join a group.
    shares = True
    #: Tells the callers of these writes that they are done. Writes with equal wakers share one call.
    wake: Callable[[list[Write]], object] | None = None
    #: What an async caller awaits meanwhile.
    waiter: Future[None] | None = None
    is_done = False
    _result: Any = None
    _error: BaseException | None = None

    def __init__(self, database: Database) -> None:
        self.database = database

    def announce(self, tx: Transaction) -> None:
        """Take the locks of limits that `apply` will need, and `expect` its statements. Read nothing.

        This is skipped on a local store, which has one lock and no round trips.
        """

    def apply(self, tx: Transaction) -> None:
        """Do the work, which may be run again after a rollback. Raise Refused or RollBack to undo it."""
        raise NotImplementedError

    def conclude(self, error: BaseException | None) -> Any:
        """Return or raise the caller's outcome. `error` is None if the work has been committed.

        This runs in the thread that committed, even if the caller has gone.
        """
        raise NotImplementedError

    def alone(self) -> Any:
        """Commit in a transaction of its own, on this thread, and return the outcome."""

        def work(tx: Transaction) -> None:
            if not self.database.local:
                self.announce(tx)
            self.apply(tx)
            cancellation.check()

        try:
            self.database.write(work, durable=self.durable)
        except (Exception, RollBack) as error:
            return self.conclude(error)
        return self.conclude(None)

    def outcome(self) -> Any:
        """Return or raise the outcome of a write that is done."""
        error, self._error = self._error, None
        if error is not None:
            raise error
        return self._result

    def _keep(self, outcome: Callable[..., Any], *args: Any) -> None:
        try:
            self._result = outcome(*args)
        except BaseException as error:
            self._error = error


def _wake(writes: list[Write]) -> None:
    by_waker: dict[Callable[[list[Write]], object], list[Write]] = {}
    for write in writes:
        write.is_done = True
        if write.wake is not None:
            by_waker.setdefault(write.wake, []).append(write)
    for wake, theirs in by_waker.items():
        wake(theirs)


class _Turn(Cancellation):
    """The right to commit the next transaction to a store, here for a single write."""

    def __init__(self, writer: Writer, writes: list[Write]) -> None:
        self.writer, self.writes, self.database = writer, writes, writes[0].database
        for write in writes:
            write.has_started = True

    def is_requested(self) -> bool:
        return self.writes[0].requested

    def note_wait(self) -> None:
        self.has_waited = True
        for write in self.writes:
            write.has_waited = True
        self.writer.release(self)

    def commit(self) -> None:
        (write,) = self.writes
        write._keep(self.run, write.alone)


class _TakeOut(BaseException):
    """Rolls a group back because of these members, or because of the store if it names none."""

    def __init__(self, *writes: Write) -> None:
        self.writes = writes


class _Group(_Turn):
    """A turn that several writes share. After `commit`, `writes` has those that are done."""

    def __init__(self, writer: Writer, writes: list[Write]) -> None:
        super().__init__(writer, writes)
        self._patient_until = time.monotonic() + PATIENCE
        self._was_tried = self._is_committing = False

    def is_requested(self) -> bool:
        # A commit is never interrupted, since the members that weren't cancelled must learn how it ended.
        if self._is_committing:
            return False
        return time.monotonic() >= self._patient_until or any(write.requested for write in self.writes)

    def note_wait(self) -> None:
        super().note_wait()
        if self._is_committing and time.monotonic() >= self._patient_until:
            # A cancelled caller doesn't stay for an answer that is late. What it reserved may stay spent.
            leaving = [write for write in self.writes if write.requested]
            self.writes = [write for write in self.writes if write not in leaving]
            for write in leaving:
                write._keep(write.conclude, StoreError(cancellation.CANCELLED))
            _wake(leaving)

    def commit(self) -> None:
        durable = any(write.durable for write in self.writes)
        refusals: dict[Write, BaseException]
        try:
            refusals = self.run(lambda: self.database.write(self._apply, durable=durable))
        except UnconfirmedCommit as error:
            refusals = {write: StoreError(str(error)) for write in self.writes}
        except BaseException as error:
            members, self.writes = self.writes, []
            alone = (error.writes if isinstance(error, _TakeOut) else ()) or members
            self.writer.put_back([write for write in members if write not in alone])
            for write in members:
                if write in alone:
                    self.writer.start_alone(write)
            return
        for write in self.writes:
            write._keep(write.conclude, refusals.get(write))

    def _apply(self, tx: Transaction) -> dict[Write, BaseException]:
        self._is_committing = False
        if self._was_tried:
            raise _TakeOut
        self._was_tried = True
        shared, refusals = GroupTransaction(tx), dict[Write, BaseException]()
        if not self.database.local:
            for write in self.writes:
                write.announce(shared)
        shared.begin()
        for write in self.writes:
            shared.wrote = False
            try:
                write.apply(shared)
            except (Refused, RollBack) as refusal:
                if shared.wrote:
                    raise _TakeOut(write) from None
                refusals[write] = refusal
        shared.finish()
        if cancelled := [write for write in self.writes if write.requested]:
            raise _TakeOut(*cancelled)
        self._is_committing, self._patient_until = True, time.monotonic() + PATIENCE
        return refusals


class Writer:
    """The queues of one process, and the threads that commit them."""

    def __init__(self) -> None:
        self._reset()
        # What is queued belongs to the parent, and a child has none of its threads.
        around_fork(lambda: None, lambda: None, self._reset)

    def _reset(self) -> None:
        self._mutex = threading.RLock()
        self._queues: dict[Database, list[Write]] = {}
        self._turns: dict[Database, _Turn] = {}
        #: The stores whose queue a thread has been asked to commit.
        self._called: set[Database] = set()
        #: The writes that wait for a thread, to run alone.
        self._apart: set[Write] = set()
        self._threads: ThreadPoolExecutor | None = None

    def commit(self, write: Write) -> Any:
        """Commit for a sync caller, and return the outcome."""
        return without_reentry(self._commit, write) if write.shares else write.alone()

    def _commit(self, write: Write) -> Any:
        database = write.database
        turn = _Turn(self, [write])
        try:
            with self._mutex:
                is_first = database not in self._queues and self._turns.setdefault(database, turn) is turn
            if is_first:
                return turn.run(write.alone)
        finally:
            self.release(turn)
        done = threading.Event()
        write.wake = lambda _: done.set()
        try:
            self.add(write)
            self.call(database)
            # The turn may be with this very thread, if a tool is called from inside a transaction.
            is_withdrawn = not done.wait(PATIENCE) and self._withdraw(write)
            if not is_withdrawn:
                done.wait()
        except BaseException:
            # After a KeyboardInterrupt, the caller must still know whether its call was admitted.
            self.cancel(write)
            done.wait(3 * PATIENCE)
            raise
        return write.alone() if is_withdrawn else write.outcome()

    def add(self, write: Write) -> None:
        """Queue a write. `call` must follow, and `write.wake` then tells when it is done."""
        if write.shares:
            without_reentry(self._enqueue, [write], False)
        else:
            self.start_alone(write)

    def put_back(self, writes: list[Write]) -> None:
        if writes:
            self._enqueue(writes, True)

    def _enqueue(self, writes: list[Write], at_front: bool) -> None:
        with self._mutex:
            queue = self._queues.setdefault(writes[0].database, [])
            at = 0 if at_front else len(queue)
            queue[at:at] = writes

    def call(self, database: Database) -> None:
        """See to it that the store's queue gets committed."""
        if database in self._queues:
            without_reentry(self._call, database)

    def _call(self, database: Database) -> None:
        with self._mutex:
            if database in self._turns or database in self._called:
                return
            self._called.add(database)
        self._in_thread(self._take_turn, database)

    def release(self, turn: _Turn) -> None:
        """Pass the turn on, if `turn` still has it."""
        with self._mutex:
            if self._turns.get(turn.database) is turn:
                del self._turns[turn.database]
        self.call(turn.database)

    def cancel(self, write: Write) -> None:
        """Make a write give up. If it is only queued, it is done at once, and nothing was written."""
        write.requested = True
        if without_reentry(self._withdraw, write):
            write._keep(write.conclude, StoreError(cancellation.CANCELLED))
            _wake([write])

    def _withdraw(self, write: Write) -> bool:
        with self._mutex:
            if write in self._apart:
                self._apart.remove(write)
                return True
            queue = self._queues.get(write.database, [])
            if write not in queue:
                return False
            queue.remove(write)
            if not queue:
                del self._queues[write.database]
            return True

    def start_alone(self, write: Write) -> None:
        def run() -> None:
            if self._withdraw(write):
                write._keep(write.run, write.alone)
                _wake([write])

        self._apart.add(write)
        if write.requested:
            self.cancel(write)
        else:
            self._in_thread(run)

    def _take_turn(self, database: Database) -> None:
        with self._mutex:
            self._called.discard(database)
            if database in self._turns or database not in self._queues:
                return
            queue = self._queues.pop(database)
            if len(queue) > LARGEST_GROUP:
                self._queues[database] = queue[LARGEST_GROUP:]
            kind = _Group if len(queue) > 1 else _Turn
            turn = self._turns[database] = kind(self, queue[:LARGEST_GROUP])
        try:
            turn.commit()
        finally:
            self.release(turn)
            _wake(turn.writes)

    def _in_thread(self, work: Callable[..., None], *args: Any) -> None:
        with self._mutex, suppress(RuntimeError):
            if self._threads is None:
                # A hook never gets here, and this is slow to import.
                from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415

                self._threads = ThreadPoolExecutor(32, "sayso-writer")
            self._threads.submit(without_reentry, work, *args)
            return
        without_reentry(work, *args)  # The interpreter is shutting down.


WRITER = Writer()
