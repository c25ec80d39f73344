"""The replay stage: serve a finished step, run one that has not run, and refuse one in doubt."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from sayso._call.journal import Progress, TakenStep
from sayso._call.phases import Phase
from sayso._call.signals import Abandoned, GoesOnElsewhere, Thrown, ToolStopped, own_error
from sayso._call.state import CallState, Next
from sayso._controls import events, privacy
from sayso._controls.origins.lookup import repeat_refusal
from sayso._controls.replay import copies, identity
from sayso._controls.replay.exact import Reviver, Unfit
from sayso._model.errors import ApprovalRequired, Denied, Halted, InDoubt, RateLimited, Refused, StoreError
from sayso._model.text import warn
from sayso._store import steps
from sayso._store.steps import Step

#: Refusals that mean "not now". If one of them cuts a tool short, that is not kept as the step's outcome.
_WAITS = (ApprovalRequired, RateLimited, InDoubt)
_INTERRUPTIONS = (Halted, *_WAITS)
#: Calls that run side by side may reach their steps in any order. A new step waits this many seconds for
#: them.
_GRACE = 0.05


async def replay(state: CallState, next: Next) -> Any:
    if not identity.is_step(state):
        return await next(state)
    taken = await identity.take(state)
    journal = taken.journal
    state.idempotency_key = taken.place.id[:32]
    idempotent = state.tool.idempotent
    if taken.progress == Progress.NEW and not idempotent and _may_be_a_changed_step(state, taken):
        await _check_new_step(state, taken)
    if taken.progress == Progress.DISPATCHED:
        step, copy = await state.io.run(state.database.read, steps.load, taken.place.id)
        if step is None:
            raise Denied(
                f"This step was removed from the run {journal.run}; restore the store from a backup."
            )
        if step.state in ("done", "erased"):
            await repeat_refusal(state)
            return await _serve(state, taken, step, copy)
        state.attempts.repeated |= state.tool.retried_outside and step.state != "unrun"
        if step.state == "started" and idempotent and step.idempotent:
            await state.io.run(state.database.write, steps.stop, step.place.id, step.call_id)
        elif step.state not in ("unrun", "failed") and not (idempotent and step.idempotent):
            await _doubt(state, step, steps.NEVER_FINISHED)
    state.durable = state.durable or not idempotent
    return await _run(state, next, taken)


async def has_started(state: CallState) -> bool:
    """Whether a framework's call is a step that has run, or may have."""
    key = state.options.step
    if key is None or not identity.is_step(state):
        return False
    if state.run.journal is None and not await state.io.run(state.database.read, steps.exist, key.own_run):
        return False
    taken = await identity.take(state)
    step, _ = await state.io.run(state.database.read, steps.load, taken.place.id)
    return step is not None and step.state not in ("unrun", "failed")


def _may_be_a_changed_step(state: CallState, taken: TakenStep) -> bool:
    journal, family, key = taken.journal, taken.place.family, state.options.step
    if journal.own or not journal.unserved[family]:
        return False
    # A framework that resumes doesn't make the calls again that its conversation holds.
    return key is None or journal.started[family] > key.same_tool_before


async def _check_new_step(state: CallState, taken: TakenStep) -> None:
    """Doubt a new step that may be a recorded one with changed arguments, such as a new timestamp."""
    unserved = taken.journal.unserved[taken.place.family]
    await state.io.sleep(_GRACE)
    step = await state.io.run(state.database.write, steps.vet_new, taken.place, state.id, unserved)
    if step is not None and step.state == "changed":
        taken.journal.contested.add(step.instead_of)
        raise _in_doubt(step, step.doubt or "")
    if step is not None:
        taken.progress = Progress.DISPATCHED


def _in_doubt(step: Step, reason: str) -> InDoubt:
    short = step.place.id[: steps.SHORT]
    return InDoubt(
        f"This call of {step.place.tool} was not run: it is in doubt. {reason}"
        f"\nDon't work around it. Once a person has run `sayso settle {short}`, make the same call again.",
        short,
    )


async def _doubt(state: CallState, step: Step, reason: str) -> NoReturn:
    if step.doubt != reason:
        await state.io.run(state.database.write, steps.cast_doubt, step, reason)
    raise _in_doubt(step, reason)


async def _serve(state: CallState, taken: TakenStep, step: Step, copy: str | None) -> Any:
    try:
        if copy is None:
            raise Unfit("it was erased or pruned" if step.state == "erased" else "its copy was changed")
        reviver = Reviver(state.tool.function)
        outcome = await state.io.run(copies.open_copy, copy, step.call_id, reviver, state.tool.streams)
    except Unfit as fault:
        await _doubt(state, step, f"It ran before, but its outcome can't be served: {fault}.")
    if step.doubt or step.place.id in taken.journal.contested:
        await state.io.run(state.database.write, steps.lift_doubt, step.place.id)
    taken.finished = True
    if state.tool.kind == "host":
        # A hook can answer the model only with a refusal.
        await state.io.run(state.database.write, steps.leave_family, step.place.id)
        said = outcome.error or outcome.result
        raise Denied(f"This call has run already, and was not run again. Its outcome was: {said}")
    if state.options.step is not None:
        state.options.step.notes.update(outcome.notes or {})
    state.move_to(Phase.SERVED)
    events.tell(state, "replayed", call=step.call_id)
    for item in outcome.items:
        sent = await state.emit(item)
        if type(sent) is Thrown:
            raise sent.error
    if outcome.abandoned:
        state.move_to(Phase.NEW)
        taken.finished = False
        await _doubt(state, step, "Its stream was closed early, and now more of it is wanted.")
    if isinstance(outcome.error, StopIteration) and state.tool.kind == "function":
        raise ToolStopped(outcome.error)
    if outcome.error is not None:
        raise outcome.error
    return outcome.result


async def _run(state: CallState, next: Next, taken: TakenStep) -> Any:
    draft = copies.Draft()
    if state.tool.streams:
        deliver = state.emit

        async def emit(item: Any) -> Any:
            draft.add_item(item)
            return await deliver(item)

        state.emit = emit
    try:
        result = await next(state)
    except GoesOnElsewhere:
        taken.progress = Progress.DISPATCHED
        # If the store fails, the step is in doubt from now on, which is safe.
        with suppress(StoreError):
            await state.io.run(state.database.write, steps.let_go, taken.place.id, state.id)
        raise
    except BaseException as error:
        if not state.phase.is_recorded:
            await _note_refusal(state, taken, error)
            raise
        taken.progress = Progress.DISPATCHED
        ended = isinstance(error, Exception) and not state.attempts.interrupted
        # A request that the model's provider turned away did nothing, so it may be tried again.
        turned_away = bool(state.limits.metered) and state.limits.metered[-1].tally.refused
        # Whether to try again after any other error is the choice of the engine or the framework.
        may_run_again = state.tool.retried_outside or state.options.step is not None or turned_away
        if may_run_again and ended and (isinstance(error, _WAITS) or not isinstance(error, Refused)):
            taken.failed = True
            raise
        if isinstance(error, Abandoned) and not state.tool.idempotent:
            draft.abandon()
        elif isinstance(error, Exception) and not (
            isinstance(error, _INTERRUPTIONS) or state.attempts.interrupted
        ):
            draft.fail(own_error(error))
        else:
            raise
        await state.io.run(_keep, state, taken, draft)
        raise
    if state.phase is Phase.HANDED_OVER or taken.failed:
        taken.progress = Progress.DISPATCHED
        return result
    draft.succeed(result)
    if state.options.step is not None and state.options.step.notes:
        draft.add_notes(state.options.step.notes)
    await state.io.run(_keep, state, taken, draft)
    return result


def _keep(state: CallState, taken: TakenStep, draft: copies.Draft) -> None:
    try:
        if privacy.keeps_only_metadata(state):
            raise Unfit(privacy.WHY_NOT_KEPT)
        taken.copy = draft.close(state.id, partial(privacy.masked, state))
    except Unfit as fault:
        if not taken.journal.own:
            warn(f"this call of {state.call.tool} won't replay: {fault}")
        taken.copy = copies.lost(str(fault))
    taken.finished = True


async def _note_refusal(state: CallState, taken: TakenStep, error: BaseException) -> None:
    """Note a refused step. Otherwise a resumed run would take the call for a new one, and doubt it."""
    if taken.journal.own or state.tool.idempotent:
        return
    if taken.progress == Progress.NEW and not isinstance(error, GeneratorExit):
        # The caller must hear of the refusal itself, even if the store fails.
        with suppress(StoreError):
            await state.io.finish(state.database.write, steps.note_refused, taken.place, state.id)
            taken.progress = Progress.REFUSED
