"""The outermost stage: however a call ends, the record says so."""

from __future__ import annotations

import time

from sayso._controls import entries
from sayso._controls.flight import HandedOver, ToolStopped
from sayso._model.errors import Denied, InputError, Refused, StoreError
from sayso._model.text import warn
from sayso._store import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._controls.flight import Flight, Next, Stage, Step
    from sayso._store.database import Transaction

#: The record keeps this much of a stream's text. Of a longer one it keeps only the count of items.
LONGEST_STREAM = 1024 * 1024


def settle(admission: tuple[Step, ...], settlement: tuple[Step, ...]) -> Stage:
    """The stage, given the steps of the two transactions."""

    def commit(tx: Transaction, flight: Flight) -> None:
        if flight.notes.get("orphan"):
            entries.orphan(flight, tx)
        elif record.close_call(tx, flight.id):
            for step in settlement:
                step(flight, tx)

    async def finish(flight: Flight, status: str) -> None:
        flight.ending["status"] = status
        flight.ending.setdefault("seconds", round(time.monotonic() - flight.started, 6))
        try:
            await flight.io.run(flight.database.write, commit, flight)
        except StoreError as error:
            warn(f"{flight.call.tool} ran, but its end could not be recorded: {error}")
        else:
            flight.announce()
        finally:
            flight.tell("ended", **flight.ending)

    async def stage(flight: Flight, next: Next) -> Any:
        flight.admission = admission
        try:
            result = await (_keep_stream(flight, next) if flight.tool.streams else next(flight))
        except HandedOver:
            raise
        except BaseException as error:
            if flight.admitted:
                cause = error.error if isinstance(error, ToolStopped) else error
                flight.ending.setdefault("error", entries.error_text(cause))
                await finish(flight, "failed" if isinstance(error, Exception) else "cancelled")
            elif not flight.ran:
                await _refuse(flight, error)
            raise
        if flight.admitted:
            if "result" not in flight.ending:
                flight.ending["result"] = entries.stored_form(result)
            # An MCP tool's failure is a result like any other.
            await finish(flight, "failed" if "error" in flight.ending else "ok")
        return result

    return stage


async def _refuse(flight: Flight, error: BaseException) -> None:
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
    flight.tell("refused", error=refusal)
    if refusal is not error:
        raise refusal from error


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
        if pieces and size <= LONGEST_STREAM and len({isinstance(piece, str) for piece in pieces}) == 1:
            flight.ending.setdefault("result", entries.stored_form(pieces[0][:0].join(pieces)))
