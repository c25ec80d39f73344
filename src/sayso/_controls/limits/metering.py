"""Measuring each attempt of a tool, and settling its reservations to what it used.

What can't be measured stays charged at its estimate, since a model that failed may still have billed.
Only a request that the provider refused is known to be free.
"""

from __future__ import annotations

from typing import Any

from sayso._call.claims import Reservation
from sayso._call.control_state import Attempt
from sayso._call.signals import Abandoned
from sayso._call.state import CallState, Next, running
from sayso._controls.limits import budget, stream, unknown_cost
from sayso._controls.limits.plan import model_asked_for
from sayso._metering import estimates
from sayso._metering.responses import spends_of
from sayso._metering.tally import Tally, usage_to_record
from sayso._model.amounts import write
from sayso._model.call import MODEL
from sayso._model.errors import InputError, Refused
from sayso._model.text import warn
from sayso._model.usage import Counts, Usage
from sayso._store import meters
from sayso._store.database import Transaction


def report_usage(usage: Usage | Any) -> None:
    """From inside a guarded tool: say what it has used, as a Usage or as a model's response.

    Reports add up, and replace what sayso would have estimated or read from the result.
    """
    state = running.get()
    if state is None:
        raise InputError("report_usage is for a guarded tool's own code, and no guarded tool is running here")
    state.limits.reports.extend(spends_of(usage))


async def meter(state: CallState, next: Next) -> Any:
    """The stage next to the tool, so that it sees each attempt, and sees results before they are masked.

    It also sets `running` for the tool's own code.
    """
    attempt = _start_attempt(state)
    # The garbage collector closes a dropped stream in some unrelated context. Setting a context variable
    # there would be wrong, and can crash Python 3.11.
    outer, collected = running.get(), False
    if state.tool.streams:
        deliver = state.emit

        async def emit(item: Any) -> Any:
            # A generator shares its consumer's context, so `running` is reset while the consumer has control.
            nonlocal outer, collected
            running.set(outer)
            try:
                await stream.count_item(state, attempt, item)
                return await deliver(item)
            except GeneratorExit:
                collected = True
                raise
            finally:
                if not collected:
                    outer = running.get()
                    running.set(state)

        state.emit = emit
    running.set(state)
    try:
        result = await next(state)
        if state.tool.streams:
            attempt.tally.end_stream()
        else:
            attempt.tally.add_result(result)
        if cause := attempt.tally.why_estimated():
            warn(f"this call of {state.call.tool} counts at its estimate, because {cause}")
        return result
    except (GeneratorExit, Abandoned, Refused) as error:
        collected = collected or isinstance(error, GeneratorExit)
        attempt.tally.cut_short()
        raise
    except Exception as error:
        attempt.tally.add_error(error)
        raise
    finally:
        if not collected:
            running.set(outer)
        if state.tool.streams:
            state.emit = deliver
        attempt.tally.stop(state.ending.get("seconds"))
        state.limits.metered.append(attempt)
        if attempt.tally.lacks_a_price():
            await state.io.run(attempt.tally.find_prices)


def _start_attempt(state: CallState) -> Attempt:
    limits, args = state.limits, state.call.args
    reservations = budget.reservations_of(state, state.attempts.started)
    state.attempts.started += 1
    estimate = limits.plan.estimate if limits.plan else None
    if estimate is None and state.call.tool == MODEL:
        estimate = estimates.estimate(args)
    model = None if estimate is None else model_asked_for(state)
    limits.reports = []
    units = [reservation.unit for reservation in reservations]
    return Attempt(reservations, Tally(state.policy, args, units, limits.reports, estimate, model))


def _changes(state: CallState) -> list[tuple[Reservation, int, list[tuple[str, Counts]]]]:
    """The reservations whose meters must change, each with what was used and the tokens with no price."""
    changes, counted_as_running = [], state.carried.get("crowds", {})
    for reservations, tally in state.limits.metered:
        for reservation in reservations:
            unpriced = tally.unpriced() if reservation.unit.quantity == "usd" else []
            # Tokens of an unnamed model can never be priced, so the policy's estimate stands for them.
            owed = [(model, counts) for model, counts in unpriced if model or not reservation.amount]
            actual = tally.to_charge(reservation.unit, reservation.estimate)
            if actual != reservation.amount or owed or reservation.meter in counted_as_running:
                changes.append((reservation, actual, owed))
    return changes


def expect_settle(state: CallState, tx: Transaction) -> None:
    """Take the locks that `settle` needs, and announce its queries."""
    changing = [reservation.meter for reservation, _, _ in _changes(state)]
    meters.lock(tx, changing)
    for meter_id in changing:
        meters.expect_load(tx, meter_id)


def settle(state: CallState, tx: Transaction) -> None:
    """A settlement step. It settles every attempt's reservations, and records what the call used."""
    if not state.limits.metered:
        if "crowds" in state.carried:
            unknown_cost.stop_counting(state, tx)
        return
    state.limits.warnings = {}
    changes, counted_as_running = _changes(state), dict(state.carried.get("crowds", {}))
    meters.lock(tx, [reservation.meter for reservation, _, _ in changes])
    excess = {}
    for reservation, actual, owed in changes:
        counter = budget.open_meter(tx, reservation.meter, reservation.holder)
        if (over := budget.settle(state, tx, counter, reservation, actual)) and reservation.amount:
            excess[reservation.unit.name] = write(over)
        if reservation.meter in counted_as_running:
            process, since = counted_as_running.pop(reservation.meter)
            counter.end_unknown_cost(process, since, over)
        for model, counts in owed:
            budget.owe(counter, model, counts)
        counter.save()
    if usage := usage_to_record([attempt.tally for attempt in state.limits.metered]):
        state.ending["usage"] = usage
    if excess:
        state.ending["over_estimate"] = excess
