"""One call on its way through the pipeline."""

from __future__ import annotations

from sayso._call.io import BLOCKING
from sayso._call.settings import NO_RUN
from sayso._model.digest import digest, new_id
from sayso._model.text import warn
from sayso._model.values import Encoder
from sayso._scan.record import mask_data
from sayso._store.sealing import outside_key
from sayso._text.jsontext import canonical

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any, TypeVar

    from sayso._call.io import IO
    from sayso._call.settings import Run, Settings, Tool
    from sayso._controls.limits.plan import Plan
    from sayso._controls.limits.tally import Spend, Tally
    from sayso._controls.replay.journal import Turn
    from sayso._model.billable import Intent
    from sayso._model.call import Call
    from sayso._model.decision import Decision
    from sayso._store.database import Transaction

    E = TypeVar("E", bound=BaseException)
    Next = Callable[["Flight"], Awaitable[Any]]
    Stage = Callable[["Flight", Next], Awaitable[Any]]
    Step = Callable[["Flight", Transaction], None]


class Rejudge(BaseException):
    """Raised before admission, when what the decision rested on may have changed."""


class HandedOver(BaseException):
    """The call is admitted, and its host will run it. It stays open until the host reports back."""


class Abandoned(BaseException):
    """The consumer of a stream has closed it."""


class ToolStopped(Exception):
    """Carries a tool's own StopIteration, which a coroutine would turn into a RuntimeError."""

    def __init__(self, error: StopIteration) -> None:
        self.error = error


def own_error(raised: E) -> E | StopIteration:
    """What the tool itself raised."""
    return raised.error if isinstance(raised, ToolStopped) else raised


class Thrown:
    """What `emit` returns when the consumer throws an error into the stream."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Flight:
    """The stages' shared state.

    notes    JSON data for the call's first entry, and `ending` for its last. A stage that sets
             `ending["result"]` decides what the record keeps of the result.
    carried  JSON data that the settle steps need. It is stored at admission, so it reaches the
             second half of a hosted call, and outlives a crash.
    emit     Hands a stream's item towards the consumer, and returns what the consumer sent. A stage
             sees the items by wrapping it before it calls `next`.
    """

    decision: Decision | None = None
    #: The `after` patterns that the decision took as seen.
    seen: frozenset[str] = frozenset()
    #: The host's or the model's own id for the call. It may repeat, so it is never a key alone.
    label: str | None = None
    #: The request that this call waits on or uses, and who approved it.
    request: str | None = None
    approver: str | None = None
    #: What else an approval must have been given for, beside the call itself.
    terms: tuple[str, ...] = ()
    #: Whether this very call has waited for an answer.
    was_held = False
    #: When a wait for approval ends, on the monotonic clock.
    deadline: float | None = None
    #: Whether an engine is repeating a step that has been approved and counted already.
    repeated = False
    #: Whether a hook has charged this very call to every limit.
    counted = False
    #: Whether the start must survive a power cut.
    durable = False
    #: Whether the start is in the record, and when it was put there, on the monotonic clock.
    admitted = False
    started = 0.0
    #: Whether what comes out is the tool's own outcome, even with no start in the record.
    ran = False
    #: Whether the input checks have run, and the call as it was before they masked it.
    screened = False
    unmasked: Call | None = None
    emit: Callable[[Any], Awaitable[Any]]
    #: The admit transaction's steps.
    admission: tuple[Step, ...] = ()
    _encoded: dict[str, Any] | None = None
    #: The call and the decision that listeners were last told of, and how each was shown to them.
    _told: tuple[Call, Decision | None, Call, Decision | None] | None = None
    #: The type of an argument that can't be written down, once `encoded` has met one.
    opaque: str | None = None
    #: What a billable call would buy, and the limits that bear on this call.
    intent: Intent | None = None
    plan: Plan | None = None
    #: Why the usage of the host's own model could not be counted, if that must stop the call.
    unmetered: str | None = None
    #: How often the tool has been started, what it reported the last time, and what each time used.
    metered = 0
    reports: list[Spend]
    tallies: tuple[Tally, ...] = ()
    #: The call's step in a replayable run, and whether it has timed out or waits to be tried again.
    step: Turn | None = None
    cut_short = False
    #: The values that the tool was given or that were taken from its result, which its output must not show.
    secrets: tuple[str | bytes, ...] = ()
    #: The digest and size of each large result that the call has returned, with its text, or has read from.
    contents: tuple[tuple[str, int, str | None], ...] = ()

    def __init__(
        self, settings: Settings, tool: Tool, call: Call, run: Run = NO_RUN, io: IO = BLOCKING
    ) -> None:
        self.id = self.idempotency_key = new_id()
        self.settings = settings
        self.database = settings.database
        self.policy = settings.policy(False)
        self.tool = tool
        self.call = call
        self.run = run
        self.io = io
        self.notes: dict[str, Any] = {}
        self.ending: dict[str, Any] = {}
        #: Limits that a transaction found near their end. Listeners are told once it has committed.
        self.warnings: dict[Any, dict[str, Any]] = {}
        self.carried: dict[str, Any] = {}

    def change(self, call: Call) -> None:
        """Go on with another call. Only for stages that come before the decision."""
        self.call, self._encoded = call, None

    def encoded(self) -> dict[str, Any]:
        """The arguments as JSON data, as they were when first asked for."""
        if self._encoded is None:
            encoder = Encoder()
            self._encoded = encoder.encode(dict(self.call.args))
            self.opaque = encoder.opaque
        return self._encoded

    def digest(self, *context: Any) -> str:
        """A keyed digest of the tool, its true arguments and `context`. Not for use inside a transaction."""
        return digest(self.spelled(*context), self.digest_key())

    def spelled(self, *context: Any) -> bytes:
        return canonical([self.call.tool, self.encoded(), *context])

    def hides_arguments(self) -> bool:
        """Whether the record masks a part of them."""
        return mask_data(self.encoded()) is not self.encoded()

    def digest_key(self) -> bytes:
        """With the store's own key, whoever has the store could test guesses at what was masked."""
        return outside_key(self.database.key()) if self.hides_arguments() else self.database.key()

    def announce(self) -> None:
        warnings, self.warnings = self.warnings, {}
        for detail in warnings.values():
            self.tell("warning", **detail)

    def tell(self, kind: str, **detail: Any) -> None:
        if not self.settings.listeners:
            return
        from sayso._controls.secrets.shown import shown, shown_call
        from sayso._model.event import Event

        if self._told is None or self._told[0] is not self.call or self._told[1] is not self.decision:
            self._told = self.call, self.decision, shown_call(self), shown(self.decision)
        if kind != "ended":
            detail = {name: shown(value) for name, value in detail.items()}
        event = Event(kind=kind, id=self.id, call=self._told[2], decision=self._told[3], detail=detail)
        for listener in self.settings.listeners:
            try:
                listener(event)
            except Exception as error:
                name = getattr(listener, "__qualname__", type(listener).__name__)
                warn(f"the listener {name} raised {type(error).__name__} on a {kind} event")
