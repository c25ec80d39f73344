"""Content checks on a call's arguments and on what comes out of its tool.

screen.py runs a set of checks on one value, and streams.py on a stream. Neither is loaded for a
call that no check covers.
"""

from __future__ import annotations

from sayso._call.state import ToolStopped, own_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next
    from sayso._controls.checks.screen import Inspection


def _inspection(flight: Flight, side: str) -> Inspection | None:
    """The checks that cover the "input" or the "output" of this call."""
    policy = flight.policy
    if not (policy.sections["check"] or flight.settings.checks):
        return None
    chosen = [
        terms
        for terms in (*policy.sections["check"], *flight.settings.checks)
        if side in terms["on"] and any(policy.matches(pattern, flight.call) for pattern in terms["match"])
    ]
    if not chosen:
        return None
    from sayso._controls.checks.screen import Inspection

    return Inspection(flight, chosen, side)


async def check_input(flight: Flight, next: Next) -> Any:
    await screen_input(flight)
    return await next(flight)


async def screen_input(flight: Flight) -> None:
    """Mask the arguments, or raise CheckFailed. Done again after a wait, from the arguments as given."""
    if flight.unmasked is not None:
        flight.change(flight.unmasked.replace())
        flight.unmasked = None
    inspection = _inspection(flight, "input")
    if inspection is not None:
        given = dict(flight.call.args)
        args = await inspection.masked(given)
        # Also for a call that is blocked, whose arguments the record keeps.
        if args is not given:
            flight.unmasked = flight.call
            flight.change(flight.call.replace(args=args))
        flight.screened = True
        inspection.conclude()
    flight.screened = True


def args_to_record(flight: Flight) -> Any:
    """The arguments of a call that ended before its input checks, such as one that was halted."""
    inspection = _inspection(flight, "input")
    return flight.call.args if inspection is None else inspection.enforced.for_the_record(flight.call.args)


def masks_input(flight: Flight) -> bool:
    """Whether input checks may keep a part of the arguments out of the record."""
    inspection = _inspection(flight, "input")
    return inspection is not None and inspection.enforced.may_mask(flight.call.args)


async def check_beside(flight: Flight, value: Any) -> Any:
    """Mask what a tool says beside its result, or raise CheckFailed. Schemas are for the result alone."""
    inspection = _inspection(flight, "output")
    if inspection is not None:
        value = await inspection.masked(value, fit=False)
        inspection.conclude()
    return value


async def check_output(flight: Flight, next: Next) -> Any:
    inspection = _inspection(flight, "output")
    if inspection is None:
        return await next(flight)
    stream = error = None
    if flight.tool.streams:
        from sayso._controls.checks.streams import CheckedStream

        stream = CheckedStream(flight, inspection)
    try:
        result = await (next(flight) if stream is None else stream.run(next))
    except Exception as raised:
        if raised is inspection.failure:
            raise
        result, error = None, raised
    # Outside the handler, or what is raised here would carry the unmasked error as its context.
    if error is None:
        result = await inspection.masked(result, fit=stream is None)
        inspection.conclude()
        return result
    cause = await inspection.masked(own_error(error), fit=False)
    inspection.conclude()
    raise ToolStopped(cause) if isinstance(error, ToolStopped) else cause
