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
from sayso._controls.limits.admission import ask_to_waive, expect_reserve
from sayso._model.errors import InputError
from sayso._model.memo import is_large
from sayso._store import corrections, halts, record
from sayso._store.database import RollBack, Transaction
from sayso._store.writer import Write


class _Stopped(RollBack):
    """Ends an admission without committing it. It never leaves this file."""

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
            obstacle: Obstacle | None = await state.io.commit(_Start(state, self.steps))
            if obstacle is not None:
                return obstacle
        if state.phase is Phase.DECIDED:
            state.move_to(Phase.UNRECORDED)
        events.tell(state, "started")
        events.tell_warnings(state)
        return None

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
        obstacle: Obstacle | None = _Rehearsal(state, self.steps).alone()
        if obstacle is None:
            state.notes, state.carried = notes, carried
        return obstacle

    def readmit(self, state: CallState, entry: dict[str, Any]) -> Obstacle | None:
        """Commit the admission of a further attempt, with its `entry` in the record."""

        def note(state: CallState, tx: Transaction) -> None:
            record.append(tx, "attempt", privacy.for_entry(state, entry), call=state.id)

        obstacle: Obstacle | None = _Attempt(state, (*self.retry_steps, note)).alone()
        return obstacle


class _Attempt(Write):
    """Steps in one transaction. If one returns an obstacle, they are undone and that is returned."""

    def __init__(self, state: CallState, steps: tuple[TransactionStep, ...]) -> None:
        super().__init__(state.database)
        self.state, self._steps, self.durable = state, steps, state.durable
        # SQLite has one lock, so there any call can share a transaction.
        self.shares = state.database.local or _locks_only_limits(state)

    def announce(self, tx: Transaction) -> None:
        # On PostgreSQL, the answers to all of these travel in one round trip.
        if self.shares:
            expect_reserve(self.state, tx)
            halts.expect_near(tx, self.state.call.scope)
        corrections.expect_in_force(tx, self.state.call.scope.agent)
        tx.expect_append()

    def apply(self, tx: Transaction) -> None:
        for step in self._steps:
            if (obstacle := step(self.state, tx)) is not None:
                raise _Stopped(obstacle)

    def conclude(self, error: BaseException | None) -> Obstacle | None:
        if isinstance(error, _Stopped):
            return error.obstacle
        if error is not None:
            raise error
        return None


class _Start(_Attempt):
    def conclude(self, error: BaseException | None) -> Obstacle | None:
        if error is None:
            # This is done in the thread that committed, so a caller that was cancelled meanwhile still
            # settles.
            self.state.move_to(Phase.ADMITTED)
            self.state.admitted_at = time.monotonic()
            self.database.recorded_policies.add(self.state.policy.digest)
        return super().conclude(error)


class _Rehearsal(_Attempt):
    def __init__(self, state: CallState, steps: tuple[TransactionStep, ...]) -> None:
        super().__init__(state, steps)
        self.durable = False

    def apply(self, tx: Transaction) -> None:
        super().apply(tx)
        raise _Stopped(None)


def _locks_only_limits(state: CallState) -> bool:
    """Other locks have their own places in the order of locking, and each costs a round trip."""
    if state.step or state.policy.after or state.origins.rows or state.approval.request:
        return False
    try:
        return not is_large(state.arguments.encoded())
    except InputError:
        return False


async def _refresh(state: CallState) -> None:
    """Forget what the last decision rested on. The policy and the caller's objects may both have changed."""
    state.policy = await state.io.run(state.settings.policy, True)
    state.replace_call(state.call.replace())
    state.approval.approver = None
    await check_input(state)
