"""The steps of replayable runs. Every change of a step's state is in this file.

    unrun ─→ started ─→ done ─→ erased
                └─────→ stopped        cancelled, halted, or its process died
                └─────→ failed         an engine will try it again
    changed                            a new call that may be a recorded one with other arguments

A person settles a step that has a `doubt`, to `done` or to `unrun`. A `changed` step has no shape:
once settled, it goes to the next call of its tool that matches no other step.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError
from sayso._model.times import moment
from sayso._model.value import Report
from sayso._store import calls, fences, record
from sayso._store.database import Database, Transaction

#: How much of a step's id people are shown.
SHORT = 12
NEVER_FINISHED = "It started and never finished, so it may or may not have taken effect."
_UNFINISHED = "(state = 'started' OR doubt IS NOT NULL)"


class Place(NamedTuple):
    """Where a call stands in its run."""

    id: str
    run: str
    tool: str
    family: str
    shape: str
    n: int


class Step(NamedTuple):
    place: Place
    idempotent: int
    state: str
    call_id: str
    at: float
    doubt: str | None
    instead_of: str | None


@dataclass(frozen=True, kw_only=True)
class StepInDoubt(Report):
    """A step that waits for a person. `call` is its id in the record; secrets in `args` are masked."""

    id: str
    call: str
    time: datetime
    run: str
    tool: str
    args: dict[str, Any]
    reason: str


_PLACE = ", ".join(Place._fields)
_SELECT = f"SELECT {_PLACE}, idempotent, state, call_id, at, doubt, instead_of FROM steps"


def _steps(tx: Transaction, where: str, *values: Any) -> list[Step]:
    return [Step(Place(*row[:6]), *row[6:]) for row in tx.rows(f"{_SELECT} WHERE {where}", *values)]


def hold_name(run: str) -> str:
    return f"run:{run}"


def enter(tx: Transaction, run: str, holder: str) -> list[Step]:
    """Become the run's holder, and list its steps. Those that the last holder left running have stopped."""
    fences.take_over(tx, hold_name(run), holder)
    for step in _steps(tx, "run = ? AND state = 'started'", run):
        stop(tx, step.place.id, step.call_id)
        if step.idempotent and record.close_call(tx, step.call_id):
            ending = {"status": "cancelled", "error": "Its process ended before it did"}
            record.append(tx, "end", ending, call=step.call_id)
    return _steps(tx, "run = ?", run)


def check_holder(tx: Transaction, run: str, holder: str) -> None:
    if not fences.is_holder(tx, hold_name(run), holder):
        raise Denied(f"Another process has taken over the run {run}, so this one may not go on with it.")


def _put(tx: Transaction, place: Place, idempotent: bool, state: str, call: str, replacing: str) -> bool:
    sql = (
        f"INSERT INTO steps ({_PLACE}, idempotent, state, call_id, at) VALUES ({', '.join('?' * 10)})"
        " ON CONFLICT (id) DO UPDATE SET family = excluded.family, idempotent = excluded.idempotent,"
        " state = excluded.state, call_id = excluded.call_id, at = excluded.at, doubt = NULL"
        f" WHERE {replacing}"
    )
    return tx.run(sql, *place, int(idempotent), state, call, tx.now) > 0


def start(tx: Transaction, place: Place, idempotent: bool, call: str) -> None:
    again = "steps.state = 'stopped' AND steps.idempotent = 1 AND excluded.idempotent = 1"
    if not _put(tx, place, idempotent, "started", call, f"steps.state IN ('unrun', 'failed') OR ({again})"):
        raise Denied(f"This step of the run {place.run} has been started elsewhere; enter the run again.")


def note_refused(tx: Transaction, place: Place, call: str) -> None:
    """So that a resume knows the call for one that the run has made before."""
    _put(tx, place, False, "unrun", call, "steps.state = 'unrun'")


def finish(tx: Transaction, step: str, call: str, copy: str) -> None:
    tx.run(
        "UPDATE steps SET state = 'done', doubt = NULL, copy = ?"
        " WHERE id = ? AND call_id = ? AND state IN ('started', 'stopped')",
        copy,
        step,
        call,
    )


def stop(tx: Transaction, step: str, call: str) -> None:
    tx.run(
        "UPDATE steps SET state = 'stopped', doubt = CASE idempotent WHEN 0 THEN ? END"
        " WHERE id = ? AND call_id = ? AND state = 'started'",
        NEVER_FINISHED,
        step,
        call,
    )


def fail(tx: Transaction, step: str, call: str) -> None:
    tx.run("UPDATE steps SET state = 'failed' WHERE id = ? AND call_id = ? AND state = 'started'", step, call)


def erase(tx: Transaction, call: str) -> None:
    """Drop a call's replay copy. The step stays, so that it refuses and never runs again."""
    tx.run("UPDATE steps SET state = 'erased', copy = NULL WHERE call_id = ? AND state = 'done'", call)


def fingerprint(copy: str) -> str:
    """What the record keeps of a copy, and so vouches for it with."""
    return digest(copy.encode())


def load(tx: Transaction, step: str) -> tuple[Step | None, str | None]:
    """A step, and its copy if the record vouches for it."""
    found = _steps(tx, "id = ?", step)
    if not found:
        return None, None
    copy = tx.rows("SELECT copy FROM steps WHERE id = ?", step)[0][0]
    sql = "SELECT 1 FROM entries WHERE call_id = ? AND body LIKE ?"
    return found[0], copy if copy and tx.row(sql, found[0].call_id, f"%{fingerprint(copy)}%") else None


def cast_doubt(tx: Transaction, step: Step, reason: str) -> None:
    sql = "UPDATE steps SET doubt = ? WHERE id = ? AND state = ? AND call_id = ?"
    tx.run(sql, reason, step.place.id, step.state, step.call_id)


def lift_doubt(tx: Transaction, step: str) -> None:
    """A step that was served needs no person, and no call can be it with other arguments."""
    tx.run("UPDATE steps SET doubt = NULL WHERE id = ? AND state = 'done'", step)
    tx.run("DELETE FROM steps WHERE id = ? AND state = 'changed'", _changed(step))


def _changed(step: str) -> str:
    """The same on every resume, however the arguments change."""
    return digest(f"changed {step}".encode())


def vet_new(tx: Transaction, place: Place, call: str, unserved: Container[str]) -> Step | None:
    """For a new call of a tool that has `unserved` steps: the step that stands for it, if one must."""
    family = _steps(tx, "run = ? AND family = ? ORDER BY at, id", place.run, place.family)
    for step in family:
        if not step.place.shape and step.state != "changed":
            sql = "UPDATE steps SET id = ?, shape = ?, n = ? WHERE id = ?"
            tx.run(sql, place.id, place.shape, place.n, step.place.id)
            return step._replace(place=place)
    for step in family:
        if step.place.id in unserved and step.state != "unrun":
            changed = place._replace(id=_changed(step.place.id), shape="", n=0)
            _put(tx, changed, False, "changed", call, "steps.state = 'changed'")
            reason = (
                f"It is new, but the run's earlier call {step.call_id} of this tool has not been made"
                " again. It may be that call with other arguments."
            )
            sql = "UPDATE steps SET doubt = ?, instead_of = ? WHERE id = ?"
            tx.run(sql, reason, step.place.id, changed.id)
            return _steps(tx, "id = ?", changed.id)[0]
    return None


def unfinished_calls(tx: Transaction) -> set[str]:
    """The calls that a person may yet have to look at."""
    found = _steps(tx, _UNFINISHED)
    earlier = [old for step in found if step.instead_of for old in _steps(tx, "id = ?", step.instead_of)]
    return {step.call_id for step in (*found, *earlier)}


def is_held(database: Database, run: str) -> bool:
    release = database.hold(hold_name(run))
    if release is not None:
        release()
    return release is None


def in_doubt(database: Database) -> list[StepInDoubt]:
    """Oldest first. A step whose run is held is still running."""

    def waiting(tx: Transaction) -> list[Step]:
        return _steps(tx, f"{_UNFINISHED} AND (doubt IS NOT NULL OR idempotent = 0) ORDER BY at, id")

    before = database.read(waiting)
    runs = {step.place.run for step in before if step.doubt is None}
    free = {run for run in runs if not is_held(database, run)}
    # Read again, since a run that is free now may have just finished.
    dead = {step.call_id for step in before if step.place.run in free}
    return database.read(lambda tx: [_shown(tx, it) for it in waiting(tx) if it.doubt or it.call_id in dead])


def _shown(tx: Transaction, step: Step) -> StepInDoubt:
    found = calls.page(tx, {"id": step.call_id}, 1)
    return StepInDoubt(
        id=step.place.id[:SHORT],
        call=step.call_id,
        time=moment(step.at),
        run=step.place.run,
        tool=step.place.tool,
        args=found[0].args if found else {},
        reason=step.doubt or NEVER_FINISHED,
    )


def find(database: Database, given: str) -> StepInDoubt:
    """A step in doubt by its id, the start of that, or its call's id."""
    text = given.strip().lower()
    found = [it for it in in_doubt(database) if text == it.call or (len(text) > 3 and it.id.startswith(text))]
    if len(found) != 1:
        many = "more than one" if found else "no"
        raise InputError(f"there is {many} step {given[:40]!r} in doubt; `sayso settle` lists their ids")
    return found[0]


def settle(
    tx: Transaction, shown: StepInDoubt, copy: str | None, answer: dict[str, Any], ending: dict[str, Any]
) -> None:
    """Record a person's `answer`. With no copy, the step will run afresh. `ending` closes an open call."""
    tx.lock(hold_name(shown.run))
    found = _steps(tx, f"call_id = ? AND {_UNFINISHED}", shown.call)
    if not found:
        raise InputError(f"step {shown.id} is no longer in doubt; `sayso settle` lists those that are")
    step = found[0]
    sql = "UPDATE steps SET state = ?, copy = ?, doubt = NULL, instead_of = NULL WHERE id = ?"
    tx.run(sql, "done" if copy else "unrun", copy, step.place.id)
    if step.instead_of:
        # It is still served to its own arguments, but holds up no other call.
        tx.run("UPDATE steps SET family = '' WHERE id = ?", step.instead_of)
    body = {"step": shown.id, "run": shown.run, **answer, "copy": copy and fingerprint(copy)}
    record.append(tx, "settlement", body, call=step.call_id, tool=shown.tool)
    if record.close_call(tx, step.call_id):
        record.append(tx, "end", ending, call=step.call_id)
