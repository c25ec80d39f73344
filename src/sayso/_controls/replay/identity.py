"""Which step of its run a call is, and that step's part in the call's transactions."""

from __future__ import annotations

from typing import Any

from sayso._call.journal import Journal, TakenStep
from sayso._call.state import CallState, Next, running
from sayso._controls.check_sets import masks_input
from sayso._model.digest import digest
from sayso._model.errors import Denied
from sayso._store import reentry, steps
from sayso._store.database import Transaction
from sayso._store.sealing import key_file, outside_key
from sayso._text.jsontext import canonical


def take(state: CallState, journal: Journal) -> TakenStep:
    # A served step doesn't make the calls that its tool made, so those are numbered apart from the others.
    outer = running.get()
    within = outer.step.place.id if outer and outer.step and outer.step.journal is journal else None
    shape = _shape(state, journal, state.arguments.canonical(journal.run, within, state.call.scope.tenant))
    if state.arguments.opaque:
        raise Denied(
            f"A replayable run can't tell one argument of type {state.arguments.opaque} from another."
            " Pass data instead, or name that parameter in @guard.tool(context=[...])."
        )
    family = digest(canonical([state.call.tool, within]))[:32]
    return journal.take(state.call.tool, family, shape)


def _shape(state: CallState, journal: Journal, call: bytes) -> str:
    """The call's digest. If the record masks its arguments, the key outside the store is used and named.

    What is masked can change between two entries into a run, so a recorded shape of either kind is accepted.
    """
    store_key = state.database.key()
    shape = digest(call, store_key)
    if journal.knows(shape):
        return shape
    masked = state.arguments.are_masked() or masks_input(state)
    if not (masked or journal.key_ids):
        return shape
    key = outside_key(store_key)
    key_id = digest(key)[:8]
    if journal.knows(secret_shape := f"{digest(call, key)}.{key_id}"):
        return secret_shape
    if masked and journal.key_ids - {key_id}:
        # This may be one of those steps, and would then run again with a new idempotency key.
        raise Denied(
            f"The run {journal.run} has steps with secret arguments, made under another key;"
            f" restore $SAYSO_KEY or {key_file()}."
        )
    return secret_shape if masked else shape


async def keep_run(state: CallState, next: Next) -> Any:
    """The outermost stage. It keeps the run locked until the end of its last call has been recorded."""
    try:
        return await next(state)
    finally:
        if state.step is not None and state.step.journal.give_back(state.step):
            release = state.step.journal.release
            if not reentry.put_off(release):
                await state.io.finish(release)


def check_lock(state: CallState, tx: Transaction) -> None:
    """An admission step. It refuses the call if another process has taken the run over."""
    if state.step is not None:
        steps.check_owner(tx, state.step.place.run, state.step.journal.holder)


def start(state: CallState, tx: Transaction) -> None:
    """An admission step."""
    if state.step is not None:
        steps.start(tx, state.step.place, state.tool.idempotent, state.id)


def end(state: CallState, tx: Transaction) -> None:
    """A settlement step. It comes before the call's last entry, which holds the copy's fingerprint."""
    step = state.step
    if step is None:
        return
    if step.failed:
        steps.fail(tx, step.place.id, state.id)
    elif step.copy is None:
        steps.stop(tx, step.place.id, state.id)
    else:
        steps.finish(tx, step.place.id, state.id, step.copy)
        state.ending["copy"] = steps.fingerprint(step.copy)
