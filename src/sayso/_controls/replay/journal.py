"""Holding a replayable run, and telling which of its steps each call is.

Equal calls are interchangeable. So a call takes the first of its shape's recorded steps that no
call has taken, and one that ends with nothing to serve gives its step back.
"""

from __future__ import annotations

import heapq
import os
import threading
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from sayso._controls.checks import masks_input
from sayso._controls.limits import running
from sayso._model.digest import digest, short_id
from sayso._model.errors import Denied
from sayso._store import steps
from sayso._store.sealing import key_file, outside_key
from sayso._store.steps import Place
from sayso._text.jsontext import canonical

if TYPE_CHECKING:
    from sayso._call.state import Flight
    from sayso._store.database import Database, Transaction

#: How a step stands, in the order in which calls take them.
DISPATCHED, REFUSED, NEW = range(3)
#: Long enough for a listing's glance at the hold, or for a killed holder to be gone.
_PATIENCE = 0.3


class Journal:
    """A run from when it is entered until it is left and its last call has ended."""

    def __init__(self, database: Database, run: str) -> None:
        self.run, self.holder = run, short_id()
        database.key()
        deadline = time.monotonic() + _PATIENCE
        while (release := database.hold(steps.hold_name(run))) is None:
            if time.monotonic() > deadline:
                raise Denied(
                    f"The run {run} is held by another process or task; try again once that has ended."
                )
            time.sleep(0.01)
        try:
            recorded = database.write(steps.enter, run, self.holder)
        except BaseException:
            release()
            raise
        self.release = release
        self._process = os.getpid()
        self._turn = threading.RLock()
        self._entries, self._calls = 1, 0
        self._free: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._last: dict[str, int] = defaultdict(int)
        #: By family, the steps from before this entry that no call has taken.
        self.unserved: dict[str, set[str]] = defaultdict(set)
        #: The steps that a `changed` step may stand for.
        self.contested = {step.instead_of for step in recorded}
        self._keys = {step.place.shape.partition(".")[2] for step in recorded} - {""}
        for step in recorded:
            place = step.place
            if place.shape:
                standing = REFUSED if step.state == "unrun" else DISPATCHED
                heapq.heappush(self._free[place.shape], (standing, place.n))
                self._last[place.shape] = max(self._last[place.shape], place.n)
            if step.state not in ("unrun", "changed") or not place.shape:
                self.unserved[place.family].add(place.id)

    def enter_again(self) -> bool:
        """For a `with` block of the same run within this one. False if the run has been left."""
        with self._turn:
            if self._entries and self._process == os.getpid():
                self._entries += 1
                return True
            return False

    def leave(self) -> None:
        with self._turn:
            self._entries -= 1
            # A call that outlives its `with` block keeps the hold, or it would be taken for one in doubt.
            idle = not (self._entries or self._calls)
        if idle:
            self.release()

    def take(self, flight: Flight) -> Turn:
        # A served step never makes the calls within it, so those are counted apart.
        outer = running.get()
        within = outer.step.place.id if outer and outer.step and outer.step.journal is self else None
        tool = flight.call.tool
        shape = self._shape(flight, flight.spelled(self.run, within, flight.call.scope.tenant))
        family = digest(canonical([tool, within]))[:32]
        if flight.opaque:
            raise Denied(
                f"A replayable run can't tell one argument of type {flight.opaque} from another."
                " Pass data instead, or name that parameter in @guard.tool(context=[...])."
            )
        if self._process != os.getpid():
            raise Denied(f"The run {self.run} is held by the parent process; give this one a run of its own.")
        with self._turn:
            if not self._entries:
                raise Denied(f"The replayable run {self.run} has been left; make its calls inside its block.")
            if self._free.get(shape):
                standing, n = heapq.heappop(self._free[shape])
            else:
                self._last[shape] += 1
                standing, n = NEW, self._last[shape]
            place = Place(digest(f"{shape} {n}".encode()), self.run, tool, family, shape, n)
            turn = Turn(self, place, standing, place.id in self.unserved[family])
            self.unserved[family].discard(place.id)
            self._calls += 1
        return turn

    def _shape(self, flight: Flight, spelled: bytes) -> str:
        """Arguments that the record masks are digested under the outside key, which the shape then names.

        What is masked can change between two entries of a run, so a recorded shape of either kind counts.
        """
        inner = flight.database.key()
        shape = digest(spelled, inner)
        if shape in self._last:
            return shape
        hidden = flight.hides_arguments() or masks_input(flight)
        if not (hidden or self._keys):
            return shape
        key = outside_key(inner)
        key_id = digest(key)[:8]
        if (outer := f"{digest(spelled, key)}.{key_id}") in self._last:
            return outer
        if hidden and self._keys - {key_id}:
            # It may be a recorded step, and would run again with a new idempotency key.
            raise Denied(
                f"The run {self.run} has steps with secret arguments, made under another key;"
                f" restore $SAYSO_KEY or {key_file()}."
            )
        return outer if hidden else shape

    def give_back(self, turn: Turn) -> bool:
        """End a call's turn. Unless it `finished`, the next equal call is the same step. True to release."""
        with self._turn:
            if not turn.finished:
                heapq.heappush(self._free[turn.place.shape], (turn.standing, turn.place.n))
                if turn.inherited:
                    self.unserved[turn.place.family].add(turn.place.id)
            self._calls -= 1
            return not (self._entries or self._calls)


class Turn:
    """One call's use of a step. `copy` is set once there is an outcome to keep."""

    copy: str | None = None
    finished = False
    failed = False

    def __init__(self, journal: Journal, place: Place, standing: int, inherited: bool) -> None:
        self.journal, self.place, self.standing, self.inherited = journal, place, standing, inherited

    def check_holder(self, tx: Transaction) -> None:
        steps.check_holder(tx, self.place.run, self.journal.holder)

    def start(self, flight: Flight, tx: Transaction) -> None:
        steps.start(tx, self.place, flight.tool.idempotent, flight.id)

    def end(self, flight: Flight, tx: Transaction) -> None:
        if self.failed:
            steps.fail(tx, self.place.id, flight.id)
        elif self.copy is None:
            steps.stop(tx, self.place.id, flight.id)
        else:
            steps.finish(tx, self.place.id, flight.id, self.copy)
            flight.ending["copy"] = steps.fingerprint(self.copy)
