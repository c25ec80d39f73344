"""Trying a tool again. The attempts are one call in the record, but each is admitted by itself."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from sayso._call.obstacles import JudgeAgain, Obstacle
from sayso._call.signals import own_error
from sayso._call.state import CallState, Next, Stage, running
from sayso._call.store_failure import go_on_if_observing
from sayso._controls import entries, events, halt
from sayso._controls.decide import judge
from sayso._controls.timeouts import timed
from sayso._model.decision import STRICTNESS
from sayso._model.digest import digest
from sayso._model.errors import ApprovalRequired, Denied, InputError, Refused, StoreError

# Pickles and replay copies of the first release look for Retry in this module.
from sayso._model.retry import Retry
from sayso._model.text import warn
from sayso._text.jsontext import canonical

#: Commits the admission of a further attempt, together with this entry for the record.
Readmit = Callable[[CallState, dict[str, Any]], Obstacle | None]


def idempotency_key() -> str:
    """From inside a guarded tool: a key for this call, the same in each attempt and after a resume."""
    state = running.get()
    if state is None:
        raise InputError("idempotency_key is for a guarded tool's own code, and none is running here")
    return state.idempotency_key


def stage(readmit: Readmit) -> Stage:
    """The stage that applies the tool's time-out and its retries."""

    async def retry(state: CallState, next: Next) -> Any:
        if state.tool.timeout is not None:
            state.invoke = timed(state, state.tool.timeout)
        if state.tool.retry is None:
            return await next(state)
        return await _attempts(state, next, state.tool.retry, readmit)

    return retry


def wait_before(retry: Retry, run: str | None, step: str, attempt: int) -> float:
    """The seconds to wait after attempt number `attempt` has failed. The first is number 1."""
    try:
        whole = min(retry.delay * float(retry.factor) ** (attempt - 1), retry.max_delay)
    except OverflowError:
        whole = retry.max_delay if retry.delay else 0
    share = int(digest(canonical([run, step, attempt]))[:12], 16) / 16**12
    return whole * (1 + share) / 2 if retry.jitter else whole


async def _attempts(state: CallState, next: Next, retry: Retry, readmit: Readmit) -> Any:
    delivered, attempt, invoke = False, 1, state.invoke
    if state.tool.streams:
        deliver = state.emit

    async def emit(item: Any) -> Any:
        nonlocal delivered
        delivered = True
        return await deliver(item)

    while True:
        # The inner stages may have wrapped these during the last attempt.
        state.invoke = invoke
        if state.tool.streams:
            state.emit = emit
        try:
            return await next(state)
        except Exception as raised:
            error = own_error(raised)
            if delivered or attempt > retry.retries or not await _is_worth_retrying(state, retry, error):
                raise
            run = state.step.place.run if state.step else state.call.scope.run
            delay = wait_before(retry, run, state.idempotency_key, attempt)
            attempt += 1
            events.tell(state, "retry", attempt=attempt, delay=delay, error=error)
            state.attempts.interrupted = True
            await halt.sleep(state, delay)
            await _admit_again(state, readmit, {"attempt": attempt, "after": entries.error_text(error)})
            state.attempts.interrupted = False
            state.ending["attempts"] = attempt


async def _is_worth_retrying(state: CallState, retry: Retry, error: Exception) -> bool:
    if isinstance(error, ApprovalRequired):
        return False
    if retry.when is not None:
        try:
            answer = await state.io.call(retry.when, error)
        except Exception as fault:
            warn(f"{state.call.tool} is not retried, since `when` raised {type(fault).__name__}")
            return False
        if answer is not None:
            return bool(answer)
    return not isinstance(error, (Refused, *retry.never)) and getattr(error, "retryable", True) is not False


async def _admit_again(state: CallState, readmit: Readmit, entry: dict[str, Any]) -> None:
    """Nobody is asked between two attempts, so the only obstacle is the wait for a rate."""
    state.limits.rate_deadline = None
    warning = f"{state.call.tool} is tried again unrecorded, as the policy only observes"
    while True:
        await _refuse_if_now_stricter(state)
        obstacle = None
        try:
            with go_on_if_observing(state.policy, warning):
                obstacle = await state.io.run(readmit, state, entry)
                if obstacle is None:
                    events.tell_warnings(state)
        except StoreError as fault:
            raise Denied(f"The call was not tried again, because it can't be recorded: {fault}") from fault
        if obstacle is None:
            return
        assert isinstance(obstacle, JudgeAgain) and obstacle.wait is not None
        await obstacle.wait()


async def _refuse_if_now_stricter(state: CallState) -> None:
    """Stop retrying if the policy has been edited so that it would no longer have let the call run."""
    policy = await state.io.run(state.settings.policy, True)
    if policy.digest == state.policy.digest:
        return
    # The call keeps the policy and the approver that admitted it, so a copy is judged.
    trial = copy.copy(state)
    trial.policy, trial.approval = policy, copy.copy(state.approval)
    decision, fault = await judge(trial)
    assert state.decision is not None
    if STRICTNESS[decision.effect] > STRICTNESS[state.decision.effect]:
        message = f"The call was not tried again, because the policy has changed. {decision.reason}"
        raise Denied(message, decision) from fault
