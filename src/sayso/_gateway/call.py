"""One submitted call, as the ways in see it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Generator
from typing import Any

from sayso._call.phases import Phase
from sayso._call.state import CallState
from sayso._controls import halt
from sayso._controls.approval import answers
from sayso._controls.checks.stages import check_side_output
from sayso._controls.secrets.fields import marks_of
from sayso._controls.secrets.stage import mask_side_output
from sayso._gateway.outcomes import Admitted, Held, Outcome, Refusal
from sayso._model.call import Call
from sayso._model.errors import ApprovalRequired, InDoubt, Refused, SaysoError
from sayso._pipeline import drivers, handover, order
from sayso._policy.policy import Policy
from sayso._store.requests import Request


async def outcome_of(state: CallState, work: Awaitable[Any]) -> Outcome:
    """Await a chain of stages, and say what became of its call."""
    try:
        result = await work
    except Refused as error:
        if state.phase.is_past_admission:
            raise
        request = state.approval.request
        if state.phase is Phase.HELD and isinstance(error, ApprovalRequired) and request is not None:
            return Held(error, request)
        return Refusal(error)
    host_asks, left_to_host = "host_asks" in state.carried, "left_to_host" in state.carried
    return Admitted(
        result, state.id, state.decision, state.approval.approver, host_asks, left_to_host, state.launch
    )


class GuardedCall:
    """Made by `Gateway.submit`. Use one of the methods under "Ways through" once; the others at any time."""

    def __init__(self, state: CallState) -> None:
        self._state = state

    # Ways through

    def run(self) -> Awaitable[Outcome]:
        """Judge the call and, if it is admitted, run its tool."""
        return outcome_of(self._state, order.whole_call(self._state))

    def stream(self) -> Generator[Any, Any, Any]:
        """`run` for a generator. A refusal is raised when the first item is asked for."""
        return drivers.stream(order.whole_call, self._state)

    def stream_async(self) -> AsyncGenerator[Any, Any]:
        """`stream` for an async generator."""
        return drivers.stream_async(order.whole_call, self._state)

    async def trial(self) -> Outcome:
        """Find out what `run` would do before the tool.

        If that is `Admitted`, nothing was spent or recorded.
        """
        # `run` follows an admission, and listeners would otherwise hear of one decision twice.
        self._state.events.withheld = []
        return await outcome_of(self._state, order.trial(self._state))

    async def has_started(self) -> bool:
        """Whether `run` would serve the call or find it in doubt, because it was started before."""
        try:
            return bool(await order.find_step(self._state))
        except InDoubt:
            return True
        except SaysoError:
            return False  # `run` meets the same fault, and records it.

    async def run_after_hook(self, *, client_approves: bool) -> Outcome:
        """`run` for an MCP call that a host's hook may have admitted already. See `handover.py`."""
        if await handover.take_over(self._state, client_approves=client_approves):
            return await outcome_of(self._state, self.run_unrecorded())
        return await self.run()

    async def run_unrecorded(self) -> Any:
        """Run the tool and check its output, for a call that was admitted and is recorded elsewhere."""
        self._state.move_to(Phase.UNRECORDED)
        return await order.second_half(self._state)

    async def refuse(self, error: Refused) -> Outcome:
        """Record a refusal that was made outside the pipeline."""
        return await outcome_of(self._state, order.refuse(self._state, error))

    async def reject(self, request: Request, by: str, reason: str) -> Outcome:
        """Record that a person has rejected the call, which had waited as `request`."""
        self._state.approval.request = request
        return await self.refuse(answers.rejection(self._state, by, reason))

    # While the call is under way

    @property
    def call(self) -> Call:
        """The call as rewrites and masks have left it."""
        return self._state.call

    @property
    def policy(self) -> Policy:
        return self._state.policy

    @property
    def approver(self) -> str | None:
        return self._state.approval.approver

    @property
    def used_a_request(self) -> bool:
        """Whether the call rests on an approval that is good for one run of its tool."""
        return self._state.approval.request is not None

    @property
    def has_marked_fields(self) -> bool:
        """Whether fields of its result will be replaced by references to secrets."""
        return bool(marks_of(self._state))

    async def wait_for_answer(self, request: Request, prompt: answers.Prompt | None = None) -> Request:
        """See `answers.wait`."""
        return await answers.wait(self._state, request.id, prompt)

    def stop_waiting(self) -> None:
        """From inside an approver function: don't wait for the queue once the function has returned."""
        self._state.approval.deadline = 0

    async def look_for_halt(self) -> None:
        """Raise Halted if a halt now covers the call."""
        await halt.look(self._state)

    async def mask_side_output(self, value: Any) -> Any:
        """Mask what the tool says besides its result, such as a log line. Raises CheckFailed."""
        return await check_side_output(self._state, mask_side_output(self._state, value))

    def mark_failed(self, error: str) -> None:
        """From inside the tool: record the call as failed, though the failure comes back as a result."""
        self._state.ending["error"] = error

    def mark_suspended(self) -> None:
        """From inside the tool: what it returns is no outcome, since the framework will start it again."""
        if self._state.step is not None:
            self._state.step.failed = True
