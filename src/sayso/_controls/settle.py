"""The outermost stage: however a call ends, the record says so."""

from __future__ import annotations

import time

from sayso._call.io import BLOCKING, finished
from sayso._call.state import HandedOver, own_error
from sayso._controls import entries, offload
from sayso._model.errors import Denied, InputError, Refused, StoreError
from sayso._model.text import warn
from sayso._scan.record import mask_text
from sayso._store import record, reentry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next, Stage, Step
    from sayso._store.database import Transaction

#: The record keeps this much of a stream's text. Of a longer one it keeps only the count of items.
LONGEST_STREAM = 1024 * 1024


def settle(admission: tuple[Step, ...], settlement: tuple[Step, ...]) -> Stage:
    """The stage, given the steps of the two transactions."""

    def commit(tx: Transaction, flight: Flight) -> None:
        tx.expect_append()
        if flight.notes.get("orphan"):
            offload.keep(flight, tx)
            entries.orphan(flight, tx)
        elif record.close_call(tx, flight.id):
            for step in settlement:
                step(flight, tx)

    async def finish(flight: Flight, status: str) -> None:
        flight.ending["status"] = status
        flight.ending.setdefault("seconds", round(time.monotonic() - flight.started, 6))
        if reentry.put_off(lambda: finish_late(flight, status)):
            return
        try:
            await flight.io.run(flight.database.write, commit, flight)
        except StoreError as error:
            warn(f"{flight.call.tool} ran, but its end could not be recorded: {error}")
        else:
            flight.announce()
        finally:
            flight.tell("ended", **flight.ending)

    def finish_late(flight: Flight, status: str) -> None:
        flight.io = BLOCKING
        finished(finish(flight, status))

    async def stage(flight: Flight, next: Next) -> Any:
        flight.admission = admission
        try:
            result = await (_keep_stream(flight, next) if flight.tool.streams else next(flight))
        except HandedOver:
            raise
        except BaseException as error:
            if flight.admitted:
                cause = own_error(error)
                flight.ending.setdefault("error", entries.error_text(cause))
                await finish(flight, "failed" if isinstance(error, Exception) else "cancelled")
                raise
            if flight.ran or (refusal := await _refuse(flight, error)) is error:
                raise
        else:
            if flight.admitted:
                if not offload.is_noted(flight):
                    offload.note_result(flight, result)
                # An MCP tool's failure is a result like any other.
                await finish(flight, "failed" if "error" in flight.ending else "ok")
            return result
        # Outside the handler, or it would carry the unmasked fault as its context.
        raise refusal

    return stage


async def _refuse(flight: Flight, error: BaseException) -> BaseException:
    """Record a call that never started. A fault of any kind before the tool becomes a denial."""
    refusal = error
    if isinstance(error, StoreError):
        refusal = Denied(f"The call was not run, because it can't be recorded: {error}")
    elif isinstance(error, InputError):
        refusal = Denied(f"The call can't be judged: {error}")
    elif isinstance(error, Exception) and not isinstance(error, Refused):
        refusal = Denied(f"The call can't be judged: {entries.error_text(error)}")
    if not isinstance(error, StoreError):
        try:
            await flight.io.run(flight.database.write, entries.refusal, flight, refusal)
        except StoreError as fault:
            warn(f"{flight.call.tool} was refused, and that could not be recorded: {fault}")
    if isinstance(refusal, Refused):
        _mask_refusal(refusal, error)
    flight.tell("refused", error=refusal)
    return refusal


def _mask_refusal(refusal: Refused, error: BaseException) -> None:
    """Its text may quote the call, and its cause anything."""
    refusal.args = tuple(mask_text(part) if isinstance(part, str) else part for part in refusal.args)
    if refusal is not error:
        refusal.__cause__ = error
    if refusal.__cause__ or refusal.__context__:
        from sayso._controls.secrets.shown import shown

        hidden = refusal.__suppress_context__
        refusal.__cause__, refusal.__context__ = shown((refusal.__cause__, refusal.__context__)) or (
            None,
            None,
        )
        refusal.__suppress_context__ = hidden


async def _keep_stream(flight: Flight, next: Next) -> Any:
    """Gather what was delivered. It is masked as a whole, since a secret may span items."""
    deliver, pieces, size, count = flight.emit, [], 0, 0

    async def emit(item: Any) -> Any:
        nonlocal size, count
        count += 1
        size += len(item) + 1 if isinstance(item, str | bytes) else LONGEST_STREAM + 1
        if size <= LONGEST_STREAM:
            pieces.append(item)
        return await deliver(item)

    flight.emit = emit
    try:
        return await next(flight)
    finally:
        flight.ending["items"] = count
        whole = size <= LONGEST_STREAM and len({isinstance(piece, str) for piece in pieces}) == 1
        if whole and not offload.is_noted(flight):
            offload.note_result(flight, pieces[0][:0].join(pieces))
