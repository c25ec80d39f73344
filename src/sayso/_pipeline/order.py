"""The way of a call. This is the only place that orders the controls."""

from __future__ import annotations

from sayso._controls import after, ceiling, entries, halt, limits, offload, recovery, secrets
from sayso._controls.admit import admit, approve, stop_short, use_approval
from sayso._controls.checks import check_beside, check_input, check_output
from sayso._controls.decide import decide
from sayso._controls.middleware import middleware
from sayso._controls.rewrite import rewrite
from sayso._controls.settle import settle
from sayso._run.tools import run_tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next, Stage, Step

#: ONE transaction, before the tool. If any step refuses, none has happened.
ADMISSION: tuple[Step, ...] = (
    recovery.check_holder,
    halt.check,
    ceiling.check,
    after.recheck,
    use_approval,
    limits.reserve,
    recovery.start_step,
    entries.start,
    after.mark,
)

#: ONE transaction, before each further attempt.
READMISSION: tuple[Step, ...] = (recovery.check_holder, halt.check, ceiling.check, limits.reserve)

#: ONE transaction, after it.
SETTLEMENT: tuple[Step, ...] = (
    offload.keep,
    limits.settle,
    recovery.end_step,
    entries.end,
)

#: From the caller to the start of the tool.
BEFORE: tuple[Stage, ...] = (
    recovery.replay,
    halt.halt,
    rewrite,
    check_input,
    limits.bill,
    decide,
    secrets.vet,
    limits.limit,
    approve,
    admit,
)

#: Around the tool, outermost first: a result passes them from the last to the first.
AROUND: tuple[Stage, ...] = (
    offload.preview,
    check_output,
    middleware,
    recovery.retry(READMISSION),
    secrets.supply,
    limits.meter,
)


def _chain(*stages: Stage) -> Next:
    def link(stage: Stage, next: Next) -> Next:
        return lambda flight: stage(flight, next)

    chain: Next = run_tool
    for stage in reversed(stages):
        chain = link(stage, chain)
    return chain


_SETTLE = settle(ADMISSION, SETTLEMENT)

whole_call = _chain(recovery.keep_run, _SETTLE, *BEFORE, *AROUND)

# When a host runs the tool, the same stages run in two halves, in two processes.
first_half = _chain(_SETTLE, *BEFORE)
second_half = _chain(_SETTLE, *AROUND)

# For a framework that must know beforehand whether to pause. Only a refusal or a hold is recorded.
trial = _chain(_SETTLE, *(stage for stage in BEFORE if stage not in (recovery.replay, admit)), stop_short)


async def refuse(flight: Flight, refusal: Exception) -> None:
    """Record and raise a refusal that was made elsewhere, such as by a person in a framework."""

    async def refused(flight: Flight) -> None:
        raise refusal

    await _SETTLE(flight, refused)


async def beside(flight: Flight, value: Any) -> Any:
    """What a tool says beside its result, such as a log line, masked as the result would be."""
    return await check_beside(flight, secrets.mask_beside(flight, value))
