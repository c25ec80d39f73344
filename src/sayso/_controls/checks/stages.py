"""The places in the pipeline at which content is checked."""

from __future__ import annotations

from typing import Any

from sayso._call.signals import ToolStopped, own_error
from sayso._call.state import CallState, Next
from sayso._controls.checks.inspection import Inspection
from sayso._controls.checks.streams import CheckedStream


async def check_input(state: CallState) -> None:
    """Mask the arguments, or raise CheckFailed. After a wait it starts again from the unmasked arguments."""
    own = state.input_checks
    if own.unmasked is not None:
        state.replace_call(own.unmasked.replace())
        own.unmasked = None
    inspection = Inspection.of(state, "input")
    if inspection is not None:
        given = dict(state.call.args)
        args = await inspection.masked(given)
        # A blocked call is masked too, since the record keeps its arguments.
        if args is not given:
            own.unmasked = state.call
            state.replace_call(state.call.replace(args=args))
    own.done = True
    if inspection is not None:
        inspection.raise_if_blocked()


async def check_side_output(state: CallState, value: Any) -> Any:
    """Mask what a tool says besides its result, or raise CheckFailed. Schemas don't apply to it."""
    inspection = Inspection.of(state, "output")
    if inspection is not None:
        value = await inspection.masked(value, schemas=False)
        inspection.raise_if_blocked()
    return value


async def check_output(state: CallState, next: Next) -> Any:
    """The stage that masks or blocks the tool's result, its stream, or its error."""
    inspection = Inspection.of(state, "output")
    if inspection is None:
        return await next(state)
    stream = CheckedStream(state, inspection) if state.tool.streams else None
    error = None
    try:
        result = await (next(state) if stream is None else stream.run(next))
    except Exception as raised:
        if raised is inspection.failure:
            raise
        result, error = None, raised
    # This is outside the handler, since anything raised inside would carry the unmasked error as its context.
    if error is None:
        result = await inspection.masked(result, schemas=stream is None)
        inspection.raise_if_blocked()
        return result
    cause = await inspection.masked(own_error(error), schemas=False)
    inspection.raise_if_blocked()
    raise ToolStopped(cause) if isinstance(error, ToolStopped) else cause
