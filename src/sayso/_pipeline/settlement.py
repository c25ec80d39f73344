"""The stage around all others, which sees to it that the record says how each call ended."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from sayso._call.io import BLOCKING, result_of
from sayso._call.phases import Phase
from sayso._call.signals import GoesOnElsewhere, own_error
from sayso._call.state import CallState, Next, TransactionStep
from sayso._controls import entries, events, offload, privacy
from sayso._controls.limits import metering
from sayso._model.errors import ApprovalRequired, Denied, InputError, Refused, StoreError
from sayso._model.text import warn
from sayso._scan.record import mask_text
from sayso._scan.shown import shown
from sayso._store import record, reentry
from sayso._store.database import Transaction
from sayso._store.writer import Write

#: The record keeps this much of a stream's text. Of a longer stream it keeps only the count of items.
LONGEST_STREAM = 1024 * 1024
_TO_SETTLE = (Phase.ADMITTED, Phase.ORPHANED)


class Settlement(NamedTuple):
    """The stage, given the steps of the transaction that ends a call."""

    steps: tuple[TransactionStep, ...]

    async def stage(self, state: CallState, next: Next) -> Any:
        try:
            result = await (_keep_stream(state, next) if state.tool.streams else next(state))
        except GoesOnElsewhere:
            if state.phase is Phase.ADMITTED:
                state.move_to(Phase.HANDED_OVER)
            raise
        except BaseException as error:
            if state.phase in _TO_SETTLE:
                state.ending.setdefault("error", entries.error_text(own_error(error)))
                await self._end(state, "failed" if isinstance(error, Exception) else "cancelled")
            if state.phase.is_past_admission or (refusal := await _refuse(state, error)) is error:
                raise
        else:
            if state.phase in _TO_SETTLE:
                if not offload.is_noted(state):
                    offload.note_result(state, result)
                # An MCP tool reports its failure in an ordinary result.
                await self._end(state, "failed" if "error" in state.ending else "ok")
            return result
        # This is outside the handler, where the refusal would carry the unmasked fault as its context.
        raise refusal

    async def _end(self, state: CallState, status: str) -> None:
        orphaned = state.phase is Phase.ORPHANED
        state.move_to(Phase.ENDED)
        state.ending["status"] = status
        state.ending.setdefault("seconds", round(time.monotonic() - state.admitted_at, 6))

        def write_later() -> None:
            state.io = BLOCKING
            result_of(self._write(state, orphaned))

        # The garbage collector can close a stream while this thread is inside another transaction.
        if not reentry.put_off(write_later):
            await self._write(state, orphaned)

    async def _write(self, state: CallState, orphaned: bool) -> None:
        try:
            if await state.io.finish_commit(_End(state, None if orphaned else self.steps)):
                events.tell_warnings(state)
        finally:
            events.tell(state, "ended", **privacy.for_entry(state, state.ending))


class _End(Write):
    """A call's settlement. It has no steps if the call's start is not in the record."""

    def __init__(self, state: CallState, steps: tuple[TransactionStep, ...] | None) -> None:
        super().__init__(state.database)
        self._state, self._steps = state, steps
        # On PostgreSQL, these take locks besides those of limits.
        locks_more = state.step or "step" in state.carried or state.large_results or state.origins.lessons
        self.shares = state.database.local or not (locks_more or steps is None)

    def announce(self, tx: Transaction) -> None:
        if self.shares:
            metering.expect_settle(self._state, tx)
            record.expect_close(tx, self._state.id)
        tx.expect_append()

    def apply(self, tx: Transaction) -> None:
        if self._steps is None:
            offload.keep(self._state, tx)
            entries.orphan(self._state, tx)
        elif record.close_call(tx, self._state.id):
            for step in self._steps:
                step(self._state, tx)

    def conclude(self, error: BaseException | None) -> bool:
        if isinstance(error, StoreError):
            warn(f"{self._state.call.tool} ran, but its end could not be recorded: {error}")
        elif error is not None:
            raise error
        return error is None


class _Refusal(Write):
    """The only entry of a call that never started."""

    def __init__(self, state: CallState, refusal: BaseException) -> None:
        super().__init__(state.database)
        self._state, self._refusal = state, refusal

    def apply(self, tx: Transaction) -> None:
        entries.refusal(tx, self._state, self._refusal)

    def conclude(self, error: BaseException | None) -> None:
        if isinstance(error, StoreError):
            warn(f"{self._state.call.tool} was refused, and that could not be recorded: {error}")
        elif error is not None:
            raise error


async def _refuse(state: CallState, error: BaseException) -> BaseException:
    """Record a call that never started, and return its refusal. Any fault before the tool is a denial."""
    held = state.phase is Phase.WAITING and isinstance(error, ApprovalRequired)
    state.move_to(Phase.HELD if held else Phase.REFUSED)
    refusal = error
    if isinstance(error, StoreError):
        refusal = Denied(f"The call was not run, because it can't be recorded: {error}")
    elif isinstance(error, InputError):
        refusal = Denied(f"The call can't be judged: {error}")
    elif isinstance(error, Exception) and not isinstance(error, Refused):
        refusal = Denied(f"The call can't be judged: {entries.error_text(error)}")
    if not isinstance(error, StoreError):
        await state.io.finish_commit(_Refusal(state, refusal))
    if isinstance(refusal, Refused):
        _mask_refusal(refusal, error)
    events.tell(state, "refused", error=refusal)
    return refusal


def _mask_refusal(refusal: Refused, error: BaseException) -> None:
    """Mask the refusal's text, which may quote the call, and the errors that are chained to it."""
    refusal.args = tuple(mask_text(part) if isinstance(part, str) else part for part in refusal.args)
    if refusal is not error:
        refusal.__cause__ = error
    if refusal.__cause__ or refusal.__context__:
        hidden = refusal.__suppress_context__
        chained = shown((refusal.__cause__, refusal.__context__))
        refusal.__cause__, refusal.__context__ = chained or (None, None)
        refusal.__suppress_context__ = hidden


async def _keep_stream(state: CallState, next: Next) -> Any:
    """Gather what a stream delivers, for the record.

    It is masked as a whole, since a secret may span items.
    """
    deliver, pieces, size, count = state.emit, [], 0, 0

    async def emit(item: Any) -> Any:
        nonlocal size, count
        count += 1
        size += len(item) + 1 if isinstance(item, str | bytes) else LONGEST_STREAM + 1
        if size <= LONGEST_STREAM:
            pieces.append(item)
        return await deliver(item)

    state.emit = emit
    try:
        return await next(state)
    finally:
        state.ending["items"] = count
        whole = size <= LONGEST_STREAM and len({isinstance(piece, str) for piece in pieces}) == 1
        if whole and not offload.is_noted(state):
            offload.note_result(state, pieces[0][:0].join(pieces))
