"""One call on its way through the pipeline."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

from sayso._call.arguments import Arguments
from sayso._call.control_state import (
    ApprovalState,
    AttemptState,
    Carried,
    EventState,
    InputCheckState,
    LargeResult,
    LimitState,
    OriginState,
)
from sayso._call.io import IO
from sayso._call.journal import TakenStep
from sayso._call.obstacles import Obstacle
from sayso._call.phases import Lifecycle
from sayso._call.submission import Submission
from sayso._model.call import Call
from sayso._model.decision import Decision
from sayso._model.digest import new_id
from sayso._policy.confinement import Needs
from sayso._store.database import Transaction


class CallState(Lifecycle):
    """All that the stages know of one call: what was submitted, its phase, and each control's state."""

    #: Passes a stream's item towards the consumer, and returns what the consumer sent back. A stage that
    #: wants to see the items wraps this before it calls `next`.
    emit: Callable[[Any], Awaitable[Any]]

    def __init__(self, submission: Submission, io: IO, *, is_dry: bool = False) -> None:
        super().__init__()
        self.settings, self.tool = submission.settings, submission.tool
        self.run, self.options = submission.run, submission.options
        self.database = self.settings.database
        self.io = io
        #: The call whose tool makes this one, if any.
        self.caller: CallState | None = running.get()
        # A dry run is neither run nor recorded, so it needs no id.
        self.idempotency_key = "" if is_dry else new_id()
        self.id = self.options.id or self.idempotency_key

        # These start as submitted. Rewrites and masks replace the call, a wait reloads the policy, and
        # time-outs and secrets wrap `invoke`.
        self.replace_call(submission.call)
        self.policy = self.settings.policy(False)
        self.invoke = submission.invoke
        self.decision: Decision | None = None

        #: JSON data for the call's first entry in the record, and for its last. A stage that sets
        #: `ending["result"]` decides what the record keeps of the result.
        self.notes: dict[str, Any] = {}
        self.ending: dict[str, Any] = {}
        self.carried: Carried = {}
        #: Whether the start must survive a power cut, and when it was committed, on the monotonic clock.
        self.durable = False
        self.admitted_at = 0.0

        self.approval = ApprovalState()
        self.input_checks = InputCheckState()
        self.limits = LimitState()
        self.origins = OriginState()
        self.attempts = AttemptState(repeated=self.options.repeated)
        self.events = EventState()
        #: The `after` patterns that the decision took as already matched.
        self.after_seen: frozenset[str] = frozenset()
        #: What the call's command needs of the sandbox, if it is to be confined, and what launches it.
        self.needs: Needs | None = None
        self.launch: list[str] | None = None
        #: The call's step, in a replayable run.
        self.step: TakenStep | None = None
        #: The secret values that the tool was given or has returned. Its output must not show them.
        self.secret_values: tuple[str | bytes, ...] = ()
        self.large_results: list[LargeResult] = []

    def replace_call(self, call: Call) -> None:
        """Go on with another call. This is only for what comes before the decision."""
        self.call = call
        self.arguments = Arguments(call, self.database)


#: A stage wraps the rest of the pipeline, which it runs by awaiting `next(state)`.
Next: TypeAlias = Callable[[CallState], Awaitable[Any]]
Stage: TypeAlias = Callable[[CallState, Next], Awaitable[Any]]
#: One part of the transaction that admits or settles a call. Returning an obstacle rolls it all back.
TransactionStep: TypeAlias = Callable[[CallState, Transaction], Obstacle | None]

#: The call whose tool is running, while the tool's own code runs.
running: ContextVar[CallState | None] = ContextVar("sayso.running", default=None)
