"""Which step of its run a call is, and that step's part in the call's transactions."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from sayso._call.arguments import Arguments
from sayso._call.journal import Journal, TakenStep
from sayso._call.phases import Phase
from sayso._call.state import CallState, Next, running
from sayso._call.step_key import StepKey
from sayso._controls import privacy
from sayso._controls.check_sets import masks_input
from sayso._controls.replay import copies
from sayso._model.digest import digest
from sayso._model.errors import Denied, StoreError
from sayso._store import reentry, steps
from sayso._store.database import Transaction
from sayso._store.sealing import key_file, outside_key
from sayso._text.jsontext import canonical


def is_step(state: CallState) -> bool:
    """Say whether a call runs at most once. A framework's model and read-only tools may simply run again."""
    if state.tool.takes_conversation:
        return False
    if state.options.step is None:
        return state.run.journal is not None
    # A policy that only observes must not change what the framework does, unless replay was asked for.
    if state.run.journal is None and state.policy.observe:
        return False
    return state.policy.level(state.call) not in ("none", "read_only")


async def take(state: CallState) -> TakenStep:
    """Give the call its step. `keep_run` gives it back."""
    journal, key = state.run.journal, state.options.step
    if journal is None:
        assert key is not None
        return await state.io.run(_take_in_own_journal, state, key)
    # A served step doesn't make the calls that its tool made, so those are numbered apart from the others.
    outer = running.get()
    within = outer.step.place.id if outer and outer.step and outer.step.journal is journal else None
    # A key that an earlier call has had tells nothing, so such a call is known by its arguments.
    return _take(state, journal, None if key and key.is_new else key, within)


def _take_in_own_journal(state: CallState, key: StepKey) -> TakenStep:
    journal = Journal(state.database, key.own_run, own=True, afresh=key.is_new)
    try:
        if journal.started and not key.repeats_under_new_id:
            for step in state.database.read(steps.heard_by_model, journal.run):
                journal.leave_family(step)
        return _take(state, journal, key, None)
    finally:
        journal.leave()


def _take(state: CallState, journal: Journal, key: StepKey | None, within: str | None) -> TakenStep:
    arguments = state.arguments
    if key is not None:
        # An own journal is for one tool anyway, whose name in the policy a saved state may not give.
        tool = journal.run if journal.own else state.call.tool
        arguments = Arguments(state.call.replace(tool=tool, args=key.args), state.database)
    shape = _shape(state, journal, arguments, within)
    if arguments.opaque and key is None:
        raise Denied(
            f"A replayable run can't tell one argument of type {arguments.opaque} from another."
            " Pass data instead, or name that parameter in @guard.tool(context=[...])."
        )
    family = digest(canonical([state.call.tool, within]))[:32]
    state.step = journal.take(state.call.tool, family, shape, key)
    return state.step


def _shape(state: CallState, journal: Journal, arguments: Arguments, within: str | None) -> str:
    """The call's digest. If the record masks its arguments, the key outside the store is used and named.

    What is masked can change between two entries into a run, so a recorded shape of either kind is accepted.
    """
    call, store_key = arguments.canonical(journal.run, within, state.call.scope.tenant), state.database.key()
    shape = digest(call, store_key)
    if journal.knows(shape):
        return shape
    masked = arguments.are_masked() or masks_input(state)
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
        step, key = state.step, state.options.step
        is_with_host = state.phase is Phase.HANDED_OVER and state.tool.kind == "host"
        if step is not None and key is not None and is_with_host:
            step.finished, key.close = True, partial(_close, state, step)
        # The call's own journal stays locked while the host runs it, or its step would look in doubt.
        if step is not None and not (is_with_host and step.journal.own) and step.journal.give_back(step):
            release = step.journal.release
            if not reentry.put_off(release):
                await state.io.finish(release)


def _close(state: CallState, step: TakenStep, host_is_done: bool) -> None:
    """Let go of a step that a host was to run.

    A host that is done with it has told its model the outcome. If it has reported none, the call never ran.
    """

    def close(tx: Transaction) -> None:
        steps.fail(tx, step.place.id, state.id)
        steps.leave_family(tx, step.place.id)

    if host_is_done:
        with suppress(StoreError):
            state.database.write(close)
    if step.journal.own and step.journal.give_back(step) and not reentry.put_off(step.journal.release):
        step.journal.release()


def check_lock(state: CallState, tx: Transaction) -> None:
    """At admission, refuse the call if another process has taken the run over."""
    if state.step is not None:
        steps.check_owner(tx, state.step.place.run, state.step.journal.holder)


def start(state: CallState, tx: Transaction) -> None:
    """At admission, note that the call's step has started."""
    if state.step is not None:
        steps.start(tx, state.step.place, state.tool.idempotent, state.id)
        if state.tool.kind == "host":
            state.carried["step"] = state.step.place.id


def end(state: CallState, tx: Transaction) -> None:
    """At settlement, note how the step ended. Run it before the last entry, which has the copy's digest."""
    step = state.step
    if step is None:
        if "step" in state.carried:
            _finish(
                state, tx, state.carried["step"], copies.of_report(privacy.for_entry(state, state.ending))
            )
    elif step.failed:
        steps.fail(tx, step.place.id, state.id)
    elif step.copy is None:
        steps.stop(tx, step.place.id, state.id)
    else:
        _finish(state, tx, step.place.id, step.copy)


def _finish(state: CallState, tx: Transaction, step: str, copy: str) -> None:
    steps.finish(tx, step, state.id, copy)
    state.ending["copy"] = steps.fingerprint(copy)
