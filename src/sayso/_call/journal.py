"""The steps of a replayable run, while this process has the run to itself.

A step's *shape* is a digest of its tool and arguments, and its *family* is a digest of its tool alone.
Calls of the same shape are interchangeable. So each call takes the first recorded step of its shape that
no other call has taken, and gives the step back if it ends with no outcome to keep.

A framework's call has a `StepKey`, and takes the step that was recorded under that key. It takes another
one of its shape only if the conversation has lost that step's call.
"""

from __future__ import annotations

import heapq
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from sayso._call.step_key import StepKey
from sayso._model.digest import digest, short_id
from sayso._model.errors import Denied, InDoubt
from sayso._policy.origins.facts import Memory
from sayso._store import leases, steps
from sayso._store.database import Database
from sayso._store.steps import Place

#: Seconds to wait for the run's lock: enough for a listing to let go of it, or for a killed process to end.
_PATIENCE = 0.3


class Progress(IntEnum):
    """How far a step has come, in the order in which calls take steps."""

    DISPATCHED = 0
    REFUSED = 1
    NEW = 2


@dataclass
class TakenStep:
    """A step, while one call has it."""

    journal: Journal
    place: Place
    progress: Progress
    #: Whether the step was recorded before this process entered the run.
    inherited: bool
    #: The replay copy, once there is an outcome to keep.
    copy: str | None = None
    #: Whether the step has an outcome, so that the next equal call is a new step.
    finished: bool = False
    #: Whether the step has failed in a way that lets it run again.
    failed: bool = False


class _Slot(NamedTuple):
    """A step that a call can take. Slots sort in the order in which they are taken."""

    progress: Progress
    n: int
    id: str


def _lock(database: Database, run: str, own: bool) -> Callable[[], None]:
    """Take the run's lock, and return the function that releases it.

    A program that is refused a run can try again. A model that is refused a call would make it again under
    a new id, so a framework's call outwaits the lease of a dead process, and is then in doubt.
    """
    deadline, delay = time.monotonic() + _PATIENCE + (leases.TERM if own else 0), 0.01
    while (release := database.try_lock(steps.lock_name(run))) is None:
        if time.monotonic() <= deadline:
            time.sleep(delay)
            delay = min(delay * 1.5, 0.25)
        elif own:
            raise InDoubt(
                "This call was not run: it is in doubt, because another process or task is making it."
                "\nDon't work around it. Once that has ended, make the same call again.",
                database.read(steps.started_in, run),
            )
        else:
            raise Denied(f"The run {run} is held by another process or task; try again once that has ended.")
    return release


class Journal:
    """A replayable run, from when it is entered until it has been left and its last call has ended."""

    def __init__(self, database: Database, run: str, *, own: bool = False, afresh: bool = False) -> None:
        """`own` is for the journal of one framework call. For `afresh`, see `steps.enter`."""
        self.run, self.holder, self.own = run, short_id(), own
        database.key()
        release = _lock(database, run, own)
        try:
            recorded = database.write(steps.enter, run, self.holder, afresh)
        except BaseException:
            release()
            raise
        self.release = release
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._open_blocks, self._open_calls = 1, 0
        #: For each shape, a heap of the steps that no call has taken, and the highest number so far.
        self._free: dict[str, list[_Slot]] = defaultdict(list)
        self._last: dict[str, int] = defaultdict(int)
        #: The number of every step, by its id.
        self._numbers = {step.place.id: step.place.n for step in recorded}
        #: The family of each inherited step.
        self._inherited = {step.place.id: step.place.family for step in recorded}
        #: For each family, how many inherited steps have been started.
        self.started = Counter(it.place.family for it in recorded if it.state not in ("unrun", "changed"))
        #: For each family, the inherited steps that no call has taken.
        self.unserved: dict[str, set[str]] = defaultdict(set)
        #: For origins, what the run has learned since this process entered it.
        self.learned = Memory()
        #: The steps that a call with changed arguments may have been meant to repeat.
        self.contested = {step.instead_of for step in recorded}
        #: The ids of the outside keys under which recorded shapes were made.
        self.key_ids = {step.place.shape.partition(".")[2] for step in recorded} - {""}
        for step in recorded:
            place = step.place
            if place.shape:
                progress = Progress.REFUSED if step.state == "unrun" else Progress.DISPATCHED
                heapq.heappush(self._free[place.shape], _Slot(progress, place.n, place.id))
                self._last[place.shape] = max(self._last[place.shape], place.n)
            if step.state not in ("unrun", "changed") or not place.shape:
                self.unserved[place.family].add(place.id)

    def enter_again(self) -> bool:
        """Count a nested `with` block of the same run. False if the run has been left already."""
        with self._lock:
            if self._open_blocks and self._process == os.getpid():
                self._open_blocks += 1
                return True
            return False

    def leave(self) -> None:
        with self._lock:
            self._open_blocks -= 1
            # A call that outlives its `with` block keeps the lock, or others would think it in doubt.
            idle = not (self._open_blocks or self._open_calls)
        if idle:
            self.release()

    def leave_family(self, step: str) -> None:
        """Like `steps.leave_family`, for as long as this journal is open."""
        self._inherited[step] = ""

    def knows(self, shape: str) -> bool:
        return shape in self._last

    def take(self, tool: str, family: str, shape: str, key: StepKey | None = None) -> TakenStep:
        """The step that the next call of this shape is."""
        if self._process != os.getpid():
            raise Denied(f"The run {self.run} is held by the parent process; give this one a run of its own.")
        with self._lock:
            if not self._open_blocks:
                raise Denied(f"The replayable run {self.run} has been left; make its calls inside its block.")
            slot = self._next_slot(shape) if key is None else self._keyed_slot(shape, key)
            self._numbers[slot.id] = slot.n
            place = Place(slot.id, self.run, tool, family, shape, slot.n)
            step = TakenStep(self, place, slot.progress, place.id in self.unserved[family])
            self.unserved[family].discard(place.id)
            self._open_calls += 1
        return step

    def _next_slot(self, shape: str) -> _Slot:
        if self._free.get(shape):
            return heapq.heappop(self._free[shape])
        self._last[shape] += 1
        return _Slot(Progress.NEW, self._last[shape], digest(f"{shape} {self._last[shape]}".encode()))

    def _keyed_slot(self, shape: str, key: StepKey) -> _Slot:
        id, free = digest(f"{shape} {key.id}".encode()), self._free[shape]
        if id in self._numbers:
            slot = next((it for it in free if it.id == id), _Slot(Progress.DISPATCHED, self._numbers[id], id))
        elif lost := [it for it in free if self._is_lost(it, key)]:
            slot = min(lost)
        else:
            self._last[shape] += 1
            return _Slot(Progress.NEW, self._last[shape], id)
        if slot in free:
            free.remove(slot)
            heapq.heapify(free)
        return slot

    def _is_lost(self, slot: _Slot, key: StepKey) -> bool:
        """Whether the conversation knows nothing of this step, so that an equal call is a repeat of it."""
        if slot.progress != Progress.DISPATCHED or slot.id not in self._inherited:
            return False
        # Such a step leaves its family once the model has had its outcome.
        if (self.own or key.repeats_under_new_id) and self._inherited[slot.id]:
            return True
        return not self.own and slot.n > key.equal_before

    def give_back(self, step: TakenStep) -> bool:
        """End a call's use of its step. True if the caller must now `release` the run."""
        with self._lock:
            if not step.finished:
                slot = _Slot(step.progress, step.place.n, step.place.id)
                heapq.heappush(self._free[step.place.shape], slot)
                if step.inherited:
                    self.unserved[step.place.family].add(step.place.id)
            self._open_calls -= 1
            return not (self._open_blocks or self._open_calls)
