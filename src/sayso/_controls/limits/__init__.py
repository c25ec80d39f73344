"""Limits, as the pipeline sees them. The rest of this package is imported only for calls that need it.

plan.py       which limits bear on a call, on whose meters, and for how much
admission.py  refusing, asking or waiting; with rate.py, budget.py, crowd.py and subagents.py
tally.py      what the call really used; with stream.py, responses.py and prices.py
observed.py   usage of models that sayso doesn't call; with transcript.py
intent.py     billable calls
standing.py   where each limit stands
"""

from __future__ import annotations

from _contextvars import ContextVar

from sayso._model.call import MODEL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next
    from sayso._store.database import Transaction

#: The call whose tool is running, while its own code runs.
running: ContextVar[Flight | None] = ContextVar("sayso.running", default=None)


async def bill(flight: Flight, next: Next) -> Any:
    declared = flight.policy.tools.get(flight.call.tool)
    billable = flight.tool.billable or (declared and declared.billable)
    if billable:
        from sayso._controls.limits.intent import form

        await flight.io.run(form, flight, billable)
    return await next(flight)


async def limit(flight: Flight, next: Next) -> Any:
    if flight.counted or not flight.policy.sections["limit"]:
        flight.plan = None
        return await next(flight)
    from sayso._controls.limits.admission import within_limits

    return await within_limits(flight, next)


def reserve(flight: Flight, tx: Transaction) -> None:
    """An admit step."""
    if flight.plan is not None:
        from sayso._controls.limits.admission import take

        take(flight, flight.plan, tx)


async def meter(flight: Flight, next: Next) -> Any:
    """The stage next to the tool, so that it sees each attempt, and results before they are masked."""
    attempt, flight.metered = flight.metered, flight.metered + 1
    flight.reports = []
    tally = None
    if flight.call.tool == MODEL or "holds" in flight.carried:
        from sayso._controls.limits.tally import Tally

        tally = Tally(flight, attempt)
    # The collector closes a lost call in a stranger's context. Setting that can even crash Python 3.11.
    outer, collected = running.get(), False
    if flight.tool.streams:
        deliver = flight.emit

        async def emit(item: Any) -> Any:
            # A generator shares its consumer's context.
            nonlocal outer, collected
            running.set(outer)
            try:
                if tally is not None:
                    await tally.flow(item)
                return await deliver(item)
            except GeneratorExit:
                collected = True
                raise
            finally:
                if not collected:
                    outer = running.get()
                    running.set(flight)

        flight.emit = emit
    running.set(flight)
    try:
        result = await next(flight)
        if tally is not None:
            tally.finish(result)
        return result
    except GeneratorExit:
        collected = True
        raise
    finally:
        if not collected:
            running.set(outer)
        if flight.tool.streams:
            flight.emit = deliver
        if tally is None and flight.reports:
            from sayso._controls.limits.tally import Tally

            tally = Tally(flight, attempt)
        if tally is not None:
            tally.stop()
            flight.tallies = (*flight.tallies, tally)
            if tally.lacks_a_price():
                await flight.io.run(tally.find_prices)


def settle(flight: Flight, tx: Transaction) -> None:
    """A settle step."""
    if flight.tallies:
        # With no import, since a stream that was left open is settled as the interpreter shuts down.
        flight.tallies[-1].post(tx)
    elif "crowds" in flight.carried:
        from sayso._controls.limits.unknown_cost import leave

        leave(flight, tx)
