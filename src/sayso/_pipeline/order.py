"""The order of the controls. No other file decides what comes before what."""

from __future__ import annotations

from typing import Any

from sayso._call.state import CallState, Next, Stage, TransactionStep
from sayso._controls import after, ceiling, deadline, entries, halt, offload, retry, undo
from sayso._controls.approval import obtain as approval
from sayso._controls.checks.stages import check_input, check_output
from sayso._controls.decide import decide
from sayso._controls.limits import admission as limits
from sayso._controls.limits import intent, metering
from sayso._controls.middleware import middleware
from sayso._controls.origins import learning, lookup
from sayso._controls.replay import identity as step
from sayso._controls.replay.serving import has_started, replay
from sayso._controls.rewrite import rewrite
from sayso._controls.secrets import stage as secrets
from sayso._pipeline.admission import Admission
from sayso._pipeline.settlement import Settlement
from sayso._run.tools import run_tool

#: Once, before the call is first judged.
PREPARE = (rewrite, check_input, intent.form)

#: Each time that the call is judged. After a wait, its input is checked again first.
JUDGE = (decide, secrets.vet, limits.make_plan)

#: ONE transaction, before the tool. If any step objects, none of them has happened.
ADMIT: tuple[TransactionStep, ...] = (
    step.check_lock,
    halt.check,
    ceiling.check,
    after.recheck,
    lookup.recheck,
    approval.use,
    limits.reserve,
    deadline.check,
    step.start,
    entries.start,
    after.mark,
)

#: ONE transaction, before each further attempt.
READMIT: tuple[TransactionStep, ...] = (step.check_lock, halt.check, ceiling.check, limits.reserve)

#: ONE transaction, after the tool.
SETTLE: tuple[TransactionStep, ...] = (offload.keep, metering.settle, learning.keep, step.end, entries.end)

admission = Admission(PREPARE, JUDGE, ADMIT, READMIT)
settlement = Settlement(SETTLE)

#: Around the tool, outermost first. A result passes through them from the last to the first.
AROUND: tuple[Stage, ...] = (
    undo.around,
    offload.preview,
    learning.from_result,
    check_output,
    middleware,
    retry.stage(admission.readmit),
    secrets.supply,
    metering.meter,
)


def _link(stage: Stage, next: Next) -> Next:
    return lambda state: stage(state, next)


def _chain(*stages: Stage, last: Next) -> Next:
    for stage in reversed(stages):
        last = _link(stage, last)
    return last


whole_call = _chain(
    step.keep_run,
    settlement.stage,
    learning.from_replay,
    replay,
    halt.watch,
    admission.stage,
    *AROUND,
    last=run_tool,
)

# When a host runs the tool, the same stages run in two halves, usually in two processes.
first_half = _chain(
    step.keep_run, settlement.stage, replay, halt.watch, undo.before_host, last=admission.hand_over
)
second_half = _chain(settlement.stage, *AROUND, last=run_tool)

# For a framework that must know beforehand whether to pause. Only a refusal or a hold is recorded.
trial = _chain(settlement.stage, halt.watch, last=admission.trial)

# For a framework that must know beforehand whether a call is one that it has made before.
find_step = _chain(step.keep_run, last=has_started)


async def refuse(state: CallState, refusal: Exception) -> None:
    """Record and raise a refusal that was made elsewhere, such as by a person in a framework."""

    async def refused(state: CallState) -> Any:
        raise refusal

    await settlement.stage(state, refused)
