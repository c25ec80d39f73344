"""The loop that takes a call from its first judgement to its admission."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from sayso._call.obstacles import JudgeAgain, Obstacle, OverLimits
from sayso._call.phases import Phase
from sayso._call.state import CallState, Next, TransactionStep
from sayso._call.store_failure import go_on_if_observing
from sayso._controls import events, privacy
from sayso._controls.approval.obtain import obtain, require_current_policy
from sayso._controls.checks.stages import check_input
from sayso._controls.limits.admission import ask_to_waive
from sayso._store import cancellation, corrections, record
from sayso._store.database import Transaction


class _RollBack(BaseException):
    """Ends a transaction without committing it. It never leaves this file."""

    def __init__(self, obstacle: Obstacle | None) -> None:
        self.obstacle = obstacle


class Admission(NamedTuple):
    """The loop, given the lists of `order.py`."""

    prepare: tuple[Callable[[CallState], Awaitable[None]], ...]
    judge: tuple[Callable[[CallState], Awaitable[None]], ...]
    steps: tuple[TransactionStep, ...]
    retry_steps: tuple[TransactionStep, ...]

    async def stage(self, state: CallState, next: Next) -> Any:
        """Admit the call, and go on to its tool."""
        await self._loop(state, self._admit)
        return await next(state)

    async def hand_over(self, state: CallState) -> None:
        """Admit a call whose tool a host will run."""
        await self._loop(state, self._admit)
        if state.phase is Phase.ADMITTED:
            state.move_to(Phase.HANDED_OVER)

    async def trial(self, state: CallState) -> None:
        """Find out whether the call would be admitted, and spend nothing."""
        await self._loop(state, self._clear)

    async def _loop(
        self, state: CallState, conclude: Callable[[CallState], Awaitable[Obstacle | None]]
    ) -> None:
        """Return once nothing is in the call's way. Every control refuses by raising."""
        state.move_to(Phase.JUDGING)
        for control in self.prepare:
            await control(state)
        while True:
            if state.phase is Phase.JUDGING:
                for control in self.judge:
                    await control(state)
                state.move_to(Phase.DECIDED)
            obstacle = await obtain(state, self._rehearse) or await require_current_policy(state)
            if obstacle is None:
                obstacle = await conclude(state)
            match obstacle:
                case None:
                    return
                case OverLimits():
                    ask_to_waive(state, obstacle)
                case JudgeAgain(wait):
                    if wait is not None:
                        state.move_to(Phase.WAITING)
                        await wait()
                    state.move_to(Phase.JUDGING)
                    await _refresh(state)

    async def _admit(self, state: CallState) -> Obstacle | None:
        with go_on_if_observing(
            state.policy, f"{state.call.tool} runs unrecorded, since the policy only observes"
        ):
            if (obstacle := await state.io.run(self._commit, state)) is not None:
                return obstacle
        if state.phase is Phase.DECIDED:
            state.move_to(Phase.UNRECORDED)
        events.tell(state, "started")
        events.tell_warnings(state)
        return None

    def _commit(self, state: CallState) -> Obstacle | None:
        obstacle = _transact(state, self.steps)
        if obstacle is None:
            # This is done in the thread that committed, so a caller that was cancelled meanwhile still
            # settles.
            state.move_to(Phase.ADMITTED)
            state.admitted_at = time.monotonic()
            state.database.recorded_policies.add(state.policy.digest)
        return obstacle

    async def _clear(self, state: CallState) -> Obstacle | None:
        # Of the admission's steps only a limit can ask a person, which is what a trial must find out.
        has_limits = state.limits.plan is not None and not state.policy.observe
        obstacle = await state.io.run(self._rehearse, state) if has_limits else None
        if obstacle is None:
            state.move_to(Phase.CLEARED)
        return obstacle

    def _rehearse(self, state: CallState) -> Obstacle | None:
        """Raise or return what the admission would, and roll it back."""
        notes, carried = dict(state.notes), state.carried.copy()
        obstacle = _transact(state, self.steps, commit=False)
        if obstacle is None:
            state.notes, state.carried = notes, carried
        return obstacle

    def readmit(self, state: CallState, entry: dict[str, Any]) -> Obstacle | None:
        """Commit the admission of a further attempt, with its `entry` in the record."""

        def note(state: CallState, tx: Transaction) -> None:
            record.append(tx, "attempt", privacy.for_entry(state, entry), call=state.id)

        return _transact(state, (*self.retry_steps, note))


def _transact(
    state: CallState, steps: tuple[TransactionStep, ...], *, commit: bool = True
) -> Obstacle | None:
    """Run steps in one transaction. If one returns an obstacle, roll back and return that."""

    def run(tx: Transaction) -> None:
        # On PostgreSQL, announcing these lets their answers travel in one round trip.
        corrections.expect_in_force(tx, state.call.scope.agent)
        tx.expect_append()
        for step in steps:
            if (obstacle := step(state, tx)) is not None:
                raise _RollBack(obstacle)
        if not commit:
            raise _RollBack(None)
        # A call that was cancelled before its admission spends nothing.
        cancellation.check()

    try:
        state.database.write(run, durable=commit and state.durable)
    except _RollBack as rolled_back:
        return rolled_back.obstacle
    return None


async def _refresh(state: CallState) -> None:
    """Forget what the last decision rested on. The policy and the caller's objects may both have changed."""
    state.policy = await state.io.run(state.settings.policy, True)
    state.replace_call(state.call.replace())
    state.approval.approver = None
    await check_input(state)
