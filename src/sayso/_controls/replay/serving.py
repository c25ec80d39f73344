"""The replay stage: serve a finished step, run one that has not run, and refuse one in doubt."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from sayso._call.state import Abandoned, Thrown, ToolStopped, own_error
from sayso._controls.replay import copies
from sayso._controls.replay.exact import Reviver, Unfit
from sayso._controls.replay.journal import DISPATCHED, NEW, REFUSED, Journal, Turn
from sayso._model.errors import ApprovalRequired, Denied, Halted, InDoubt, RateLimited, Refused, StoreError
from sayso._model.text import warn
from sayso._store import steps

if TYPE_CHECKING:
    from sayso._call.state import Flight, Next
    from sayso._store.steps import Step

#: Refusals that say "not now". One that cuts a tool short is no outcome to serve for ever.
_INTERRUPTIONS = (Halted, ApprovalRequired, RateLimited, InDoubt)
#: Calls that run side by side may reach their steps in any order; a new one gives them this long.
_GRACE = 0.05


async def serve_or_run(flight: Flight, next: Next, journal: Journal) -> Any:
    turn = flight.step = journal.take(flight)
    flight.idempotency_key = turn.place.id[:32]
    idempotent = flight.tool.idempotent
    if turn.standing == NEW and not idempotent and journal.unserved[turn.place.family]:
        await _vet(flight, turn)
    if turn.standing == DISPATCHED:
        step, copy = await flight.io.run(flight.database.read, steps.load, turn.place.id)
        if step is None:
            raise Denied(
                f"This step was removed from the run {journal.run}; restore the store from a backup."
            )
        if step.state in ("done", "erased"):
            return await _serve(flight, turn, step, copy)
        flight.repeated = flight.tool.retried_outside and step.state != "unrun"
        if step.state == "started" and idempotent and step.idempotent:
            await flight.io.run(flight.database.write, steps.stop, step.place.id, step.call_id)
        elif step.state not in ("unrun", "failed") and not (idempotent and step.idempotent):
            await _doubt(flight, step, steps.NEVER_FINISHED)
    flight.durable = flight.durable or not idempotent
    return await _run(flight, next, turn)


async def _vet(flight: Flight, turn: Turn) -> None:
    """A changed timestamp must not repeat a payment."""
    unserved = turn.journal.unserved[turn.place.family]
    await flight.io.sleep(_GRACE)
    step = await flight.io.run(flight.database.write, steps.vet_new, turn.place, flight.id, unserved)
    if step is not None and step.state == "changed":
        turn.journal.contested.add(step.instead_of)
        raise _in_doubt(step, step.doubt or "")
    if step is not None:
        turn.standing = DISPATCHED


def _in_doubt(step: Step, reason: str) -> InDoubt:
    short = step.place.id[: steps.SHORT]
    return InDoubt(
        f"This call of {step.place.tool} was not run: it is in doubt. {reason}"
        f"\nDon't work around it. Once a person has run `sayso settle {short}`, make the same call again.",
        short,
    )


async def _doubt(flight: Flight, step: Step, reason: str) -> NoReturn:
    if step.doubt != reason:
        await flight.io.run(flight.database.write, steps.cast_doubt, step, reason)
    raise _in_doubt(step, reason)


async def _serve(flight: Flight, turn: Turn, step: Step, copy: str | None) -> Any:
    try:
        if copy is None:
            raise Unfit("it was erased or pruned" if step.state == "erased" else "its copy was changed")
        reviver = Reviver(flight.tool.function)
        outcome = await flight.io.run(copies.open_copy, copy, step.call_id, reviver, flight.tool.streams)
    except Unfit as fault:
        await _doubt(flight, step, f"It ran before, but its outcome can't be served: {fault}.")
    if step.doubt or step.place.id in turn.journal.contested:
        await flight.io.run(flight.database.write, steps.lift_doubt, step.place.id)
    flight.ran = turn.finished = True
    flight.tell("replayed", call=step.call_id)
    for item in outcome.items:
        sent = await flight.emit(item)
        if type(sent) is Thrown:
            raise sent.error
    if outcome.abandoned:
        flight.ran = turn.finished = False
        await _doubt(flight, step, "Its stream was closed early, and now more of it is wanted.")
    if isinstance(outcome.error, StopIteration) and flight.tool.kind == "function":
        raise ToolStopped(outcome.error)
    if outcome.error is not None:
        raise outcome.error
    return outcome.result


async def _run(flight: Flight, next: Next, turn: Turn) -> Any:
    draft = copies.Draft()
    if flight.tool.streams:
        deliver = flight.emit

        async def emit(item: Any) -> Any:
            draft.add_item(item)
            return await deliver(item)

        flight.emit = emit
    try:
        result = await next(flight)
    except BaseException as error:
        if not flight.admitted:
            await _note_refusal(flight, turn, error)
            raise
        turn.standing = DISPATCHED
        ended = isinstance(error, Exception) and not flight.cut_short
        if flight.tool.retried_outside and ended and not isinstance(error, Refused):
            turn.failed = True
            raise
        if isinstance(error, Abandoned) and not flight.tool.idempotent:
            draft.abandon()
        elif isinstance(error, Exception) and not (isinstance(error, _INTERRUPTIONS) or flight.cut_short):
            draft.fail(own_error(error))
        else:
            raise
        await flight.io.run(_keep, flight, turn, draft)
        raise
    draft.succeed(result)
    await flight.io.run(_keep, flight, turn, draft)
    return result


def _keep(flight: Flight, turn: Turn, draft: copies.Draft) -> None:
    try:
        turn.copy = draft.close(flight.id)
    except Unfit as fault:
        warn(f"this call of {flight.call.tool} won't replay: {fault}")
        turn.copy = copies.lost(str(fault))
    turn.finished = True


async def _note_refusal(flight: Flight, turn: Turn, error: BaseException) -> None:
    """Else a resume would take the call for a new one, and doubt it."""
    if turn.standing == NEW and not flight.tool.idempotent and not isinstance(error, GeneratorExit):
        try:
            await flight.io.run(flight.database.write, steps.note_refused, turn.place, flight.id)
            turn.standing = REFUSED
        except StoreError:
            pass  # The refusal itself is what the caller must hear.
