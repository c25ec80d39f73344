"""What each control remembers about a call between its stages. A control writes only its own part."""

from __future__ import annotations

from typing import Any, NamedTuple, TypedDict

from msgspec import Struct, field

from sayso._call.claims import Claim, Reservation
from sayso._metering.tally import Tally
from sayso._model.billable import Intent
from sayso._model.call import Call
from sayso._model.decision import Decision
from sayso._model.errors import BudgetExceeded
from sayso._model.event import Event
from sayso._model.usage import Counts, Spend
from sayso._policy.origins.facts import Memory
from sayso._policy.origins.judge import Requirement
from sayso._store.database import Row
from sayso._store.origins import Lesson
from sayso._store.requests import Request


class Carried(TypedDict, total=False):
    """What admission stores with an open call, so that another process can settle it.

    Calls that a release left open hold these very keys, so none can be renamed.
    """

    #: The digest by which a host's report finds the call.
    sighting: str
    #: The `key` by which the MCP proxy finds a call that a hook admitted, and its `session` and `agent`.
    handover: dict[str, Any]
    #: Whether the host's own prompt stands in for an approval.
    host_asks: bool
    #: Whether the call is left to the host's own rules, under `default = "host"`.
    left_to_host: bool
    #: The id of the step that a host's report will finish.
    step: str
    #: What a billable call buys.
    intent: dict[str, Any]
    #: The names of the limits that a person is asked to waive.
    over: list[str]
    #: The reservations of each attempt, by its number.
    holds: dict[str, list[Any]]
    #: For each meter that counts this call among those of unknown cost, its process and start.
    crowds: dict[str, list[Any]]


class ApprovalState(Struct):
    #: The request that the call waits on or uses, and who approved the call.
    request: Request | None = None
    approver: str | None = None
    #: Whether this very call has waited for an answer.
    waited: bool = False
    #: When the wait for an answer ends, on the monotonic clock.
    deadline: float | None = None


class OriginState(Struct):
    #: The values that need an origin, and where they have been seen.
    required: list[Requirement] = []
    sightings: Memory = field(default_factory=Memory)
    #: The digests that were looked up, each with its key, and the rows that the store had for them.
    sought: dict[str, str] = {}
    rows: set[Row] = set()
    #: What the result teaches.
    lessons: list[Lesson] = []


class InputCheckState(Struct):
    done: bool = False
    #: The call as it was before the checks masked its arguments.
    unmasked: Call | None = None


class Attempt(NamedTuple):
    """What one run of the tool reserved, and what it used."""

    reservations: list[Reservation]
    tally: Tally


class Plan(Struct):
    """What a call asks of the limits that cover it. It is made anew each time that the call is judged."""

    #: The broadest scope comes first, which is the order in which breaches are named.
    claims: list[Claim] = []
    #: The claims whose amount can't be worked out, each with its refusal.
    faults: list[tuple[Claim, BudgetExceeded]] = []
    #: For a call to a model, the tokens that it may come to.
    estimate: Counts | None = None
    #: The names of the limits that a person is asked to waive.
    waived: set[str] = set()
    #: Whether the call can wait for running calls of unknown cost to end.
    can_wait: bool = False


class LimitState(Struct):
    plan: Plan | None = None
    intent: Intent | None = None
    #: Whether a hook has already charged this very call to every limit.
    charged_by_hook: bool = False
    #: Why the usage of the host's own model could not be counted, if that must stop the call.
    unmetered: str | None = None
    #: When the wait for a rate ends, on the monotonic clock.
    rate_deadline: float | None = None
    #: What the tool has reported in its current attempt.
    reports: list[Spend] = []
    metered: list[Attempt] = []
    #: Limits that a transaction found near their end. Listeners are told once it has committed.
    warnings: dict[tuple[str, str], dict[str, Any]] = {}


class AttemptState(Struct):
    #: How often the tool has been started.
    started: int = 0
    #: Whether the call repeats a step that has been approved and counted already.
    repeated: bool = False
    #: Whether the call has timed out or is between two attempts. An error is then not its final outcome.
    interrupted: bool = False


class LargeResult(NamedTuple):
    """A result that is stored apart from the record. `body` is None if the call only read from it."""

    digest: str
    size: int
    body: str | None


class EventState(Struct):
    #: The call and the decision that listeners were last told of, and their masked copies.
    told: tuple[Call, Decision | None] | None = None
    masked: tuple[Call, Decision | None] | None = None
    #: In a trial, the events that listeners hear only if the call is held or refused.
    withheld: list[Event] | None = None
