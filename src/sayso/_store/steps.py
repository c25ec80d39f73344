"""The steps of replayable runs. Every change of a step's state is in this file.

A step is one call in a run. When it finishes, a copy of its outcome is stored, and a resumed run is
served that copy instead of running the tool again.

    unrun ─→ started ─→ done ─→ erased
                └─────→ stopped        cancelled, halted, its process died, or it goes on elsewhere
                └─────→ failed         a workflow engine or a framework may try it again
    changed                            a new call that may be a recorded one with other arguments

A step is in doubt if it can be neither served nor safely run, and `doubt` says why. A person then
settles it, to `done` or to `unrun`. A `changed` step has an empty `shape`. Once it is settled, it is
given to the next call of its tool that matches no other step.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sayso._model.call import MODEL
from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError
from sayso._model.times import moment
from sayso._model.value import Report
from sayso._store import calls, fences, record
from sayso._store.database import Database, Transaction
from sayso._text.jsontext import dump

#: How many characters of a step's id are shown.
SHORT = 12
NEVER_FINISHED = "It started and never finished, so it may or may not have taken effect."
_UNFINISHED = "(state = 'started' OR doubt IS NOT NULL)"


class Place(NamedTuple):
    """Identifies a call within its run.

    `shape` is a digest of the call, and `n` counts the run's calls with that shape. All steps of one
    tool share a `family`.
    """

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


def lock_name(run: str) -> str:
    return f"run:{run}"


def exist(tx: Transaction, run: str) -> bool:
    return tx.row("SELECT 1 FROM steps WHERE run = ? LIMIT 1", run) is not None


def started_in(tx: Transaction, run: str) -> str:
    """Return the short id of a step that the run has started, or "" if it has none."""
    return next((step.place.id[:SHORT] for step in _steps(tx, "run = ? AND state = 'started'", run)), "")


def enter(tx: Transaction, run: str, owner: str, afresh: bool = False) -> list[Step]:
    """Become the run's owner and return its steps. Any that the last owner left running are stopped.

    With `afresh`, the steps belong to another run that had this name, and are moved aside.
    """
    fences.take_over(tx, lock_name(run), owner)
    for step in _steps(tx, "run = ? AND state = 'started'", run):
        stop(tx, step.place.id, step.call_id)
        if step.idempotent and record.close_call(tx, step.call_id):
            ending = {"status": "cancelled", "error": "Its process ended before it did"}
            record.append(tx, "end", ending, call=step.call_id)
    if afresh:
        tx.run("UPDATE steps SET id = call_id, run = ? WHERE run = ?", f"{run}/earlier", run)
    return _steps(tx, "run = ?", run)


def heard_by_model(tx: Transaction, run: str) -> list[str]:
    """Return the ids of the finished steps whose calls their session's model was then sent, and replied to.

    A step whose call has been pruned counts too.
    """

    def is_heard(step: Step) -> bool:
        found = calls.page(tx, {"id": step.call_id}, 1)
        if not found:
            return True
        call = found[0]
        has_label = f"%{calls.escape_like(dump(call.details.get('label', '')).lower())}%"
        later = {"tool": MODEL, "session": call.session, "after": call.seq, "body": has_label}
        return any(it.status == "ok" for it in calls.page(tx, later, 10))

    return [it.place.id for it in _steps(tx, "run = ? AND state IN ('done', 'erased')", run) if is_heard(it)]


def check_owner(tx: Transaction, run: str, owner: str) -> None:
    """Raise Denied if another process has entered the run since `owner` did."""
    if not fences.is_owner(tx, lock_name(run), owner):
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
    """Record a refused call as an unrun step, so that a resumed run doesn't take it for a new call."""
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


def let_go(tx: Transaction, step: str, call: str) -> None:
    """Stop a step whose work goes on elsewhere. It is in doubt only if it is asked for again."""
    sql = "UPDATE steps SET state = 'stopped' WHERE id = ? AND call_id = ? AND state = 'started'"
    tx.run(sql, step, call)


def leave_family(tx: Transaction, step: str) -> None:
    """Note that no new call can be a repeat of this step, though it is still served to its own call."""
    tx.run("UPDATE steps SET family = '' WHERE id = ?", step)


def erase(tx: Transaction, call: str) -> None:
    """Delete a call's replay copy. The step stays, so a replay is refused instead of running it again."""
    tx.run("UPDATE steps SET state = 'erased', copy = NULL WHERE call_id = ? AND state = 'done'", call)


def fingerprint(copy: str) -> str:
    """Return the digest of a copy. The record keeps it, so that a changed copy is detected."""
    return digest(copy.encode())


def load(tx: Transaction, step: str) -> tuple[Step | None, str | None]:
    """Return a step and its copy. The copy is None unless its fingerprint is in the record."""
    found = _steps(tx, "id = ?", step)
    if not found:
        return None, None
    copy = tx.rows("SELECT copy FROM steps WHERE id = ?", step)[0][0]
    sql = "SELECT 1 FROM entries WHERE call_id = ? AND body LIKE ?"
    return found[0], copy if copy and tx.row(sql, found[0].call_id, f"%{fingerprint(copy)}%") else None


def cast_doubt(tx: Transaction, step: Step, reason: str) -> None:
    """Put a step in doubt, unless it has changed since it was read."""
    sql = "UPDATE steps SET doubt = ? WHERE id = ? AND state = ? AND call_id = ?"
    tx.run(sql, reason, step.place.id, step.state, step.call_id)


def lift_doubt(tx: Transaction, step: str) -> None:
    """Clear the doubt on a step that has now been served, and delete its `changed` step, if any."""
    tx.run("UPDATE steps SET doubt = NULL WHERE id = ? AND state = 'done'", step)
    tx.run("DELETE FROM steps WHERE id = ? AND state = 'changed'", _changed(step))


def _changed(step: str) -> str:
    """Return the id of the `changed` step for `step`. It doesn't depend on the new arguments."""
    return digest(f"changed {step}".encode())


def vet_new(tx: Transaction, place: Place, call: str, unserved: Container[str]) -> Step | None:
    """Check a call that matches no step, while steps of the same tool are still `unserved`.

    The call may be one of those steps with changed arguments, so running it could repeat an effect.
    Return a `changed` step that a person has settled, or else a new one that is in doubt. Return None
    if the call can safely run as a new step.
    """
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
    """Return the ids of the calls that a person may still need to see to settle a step."""
    found = _steps(tx, _UNFINISHED)
    earlier = [old for step in found if step.instead_of for old in _steps(tx, "id = ?", step.instead_of)]
    return {step.call_id for step in (*found, *earlier)}


def is_running(database: Database, run: str) -> bool:
    """Return whether a process has the run's lock."""
    release = database.try_lock(lock_name(run))
    if release is not None:
        release()
    return release is None


def in_doubt(database: Database) -> list[StepInDoubt]:
    """Return the steps in doubt, oldest first. A started step is in doubt only if its run has stopped."""

    def waiting(tx: Transaction) -> list[Step]:
        return _steps(tx, f"{_UNFINISHED} AND (doubt IS NOT NULL OR idempotent = 0) ORDER BY at, id")

    before = database.read(waiting)
    runs = {step.place.run for step in before if step.doubt is None}
    free = {run for run in runs if not is_running(database, run)}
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
    """Return a step in doubt by its id, the start of its id, or its call's id."""
    text = given.strip().lower()
    found = [it for it in in_doubt(database) if text == it.call or (len(text) > 3 and it.id.startswith(text))]
    if len(found) != 1:
        many = "more than one" if found else "no"
        raise InputError(f"there is {many} step {given[:40]!r} in doubt; `sayso settle` lists their ids")
    return found[0]


def settle(
    tx: Transaction, shown: StepInDoubt, copy: str | None, answer: dict[str, Any], ending: dict[str, Any]
) -> None:
    """Record a person's `answer` for a step in doubt.

    With a `copy`, a replay serves it. With none, the step will run again. If the step's call is still
    open, `ending` is recorded as its end.
    """
    tx.lock(lock_name(shown.run))
    found = _steps(tx, f"call_id = ? AND {_UNFINISHED}", shown.call)
    if not found:
        raise InputError(f"step {shown.id} is no longer in doubt; `sayso settle` lists those that are")
    step = found[0]
    sql = "UPDATE steps SET state = ?, copy = ?, doubt = NULL, instead_of = NULL WHERE id = ?"
    tx.run(sql, "done" if copy else "unrun", copy, step.place.id)
    if step.instead_of:
        leave_family(tx, step.instead_of)
    body = {"step": shown.id, "run": shown.run, **answer, "copy": copy and fingerprint(copy)}
    record.append(tx, "settlement", body, call=step.call_id, tool=shown.tool)
    if record.close_call(tx, step.call_id):
        record.append(tx, "end", ending, call=step.call_id)
